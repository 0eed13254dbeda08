import array
import ctypes
import mmap

import numpy as np
import pytest

import headrace
from support import fails

BYTES = 4096


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OldDLPack:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()
        self.__dlpack_device__ = array.__dlpack_device__


class CudaArray:
    """Stands in for a GPU array with host memory, which the engine tells by its address."""

    def __init__(self, array, **more):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__ | more


def round_trip(disk, path, data, buffer, contents):
    """Reads into the buffer, and writes it elsewhere. `contents` gives its bytes."""
    size = len(contents())
    assert disk.read(buffer, 100).result(0).bytes == size
    assert contents() == data[100 : 100 + size]
    disk.write(buffer, 1 << 20).wait()
    assert path.read_bytes() == data[: 1 << 20] + contents() + data[(1 << 20) + size :]


def tensor_bytes(torch, tensor):
    return tensor.detach().reshape(-1).view(torch.uint8).numpy().tobytes()


BUFFERS = {
    "bytearray": lambda: bytearray(BYTES),
    "no bytes": bytearray,
    "memoryview": lambda: memoryview(bytearray(BYTES))[3:-5],
    "mmap": lambda: mmap.mmap(-1, BYTES),
    "array": lambda: array.array("d", bytes(BYTES)),
    "ctypes": lambda: (ctypes.c_int32 * 77)(),
    "empty": lambda: headrace.empty(BYTES),
    "empty of nothing": lambda: headrace.empty(0),
    "matrix": lambda: np.zeros((9, 7, 3), np.float16),
    "rows": lambda: np.zeros((9, 7))[2:5],
    "scalar": lambda: np.zeros((), np.int64),
    "record": lambda: np.zeros(5, [("Odd", "u1"), ("O", ">f4")]),
}


@pytest.mark.parametrize("kind", BUFFERS)
def test_a_buffer_is_filled_in_place(disk, path, data, kind):
    buffer = BUFFERS[kind]()
    round_trip(disk, path, data, buffer, lambda: memoryview(buffer).tobytes())


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "datetime64[s]"])
def test_a_numpy_type_with_no_buffer_format_works(disk, path, data, dtype):
    pytest.importorskip("ml_dtypes")
    buffer = np.zeros((8, 33), dtype)
    round_trip(disk, path, data, buffer, buffer.tobytes)
    with fails("invalid_argument", "not contiguous"):
        disk.write(buffer.T)
    buffer.flags.writeable = False
    with fails("invalid_argument", "immutable"):
        disk.read(buffer)


@pytest.mark.parametrize("wrap", [OnlyDLPack, OldDLPack, CudaArray])
def test_an_array_protocol_is_enough(disk, path, data, wrap):
    whole = np.zeros((8, 1, 33), np.int32)
    round_trip(disk, path, data, wrap(whole[2:5]), whole[2:5].tobytes)
    assert not whole[:2].any() and not whole[5:].any()
    with fails("invalid_argument", "not contiguous"):
        disk.write(wrap(whole[::2]))
    whole.flags.writeable = False
    with fails("invalid_argument"):
        disk.read(wrap(whole))


@pytest.mark.parametrize(
    "facts", [{"shape": (-1,)}, {"shape": (2**62, 8)}, {"strides": (8, 8)}, {"typestr": "?"}]
)
def test_a_wrong_array_interface_is_refused(disk, facts):
    with fails("invalid_argument", "describes its memory wrongly"):
        disk.read(CudaArray(np.zeros(8), **facts))


def test_an_immutable_buffer_is_written_but_never_read_into(disk, path, data):
    frozen = np.zeros(16, np.uint8)
    frozen.flags.writeable = False
    view = memoryview(bytearray(16)).toreadonly()
    for buffer in (bytes(16), view, frozen, mmap.mmap(-1, 16, prot=mmap.PROT_READ)):
        with fails("invalid_argument", path.name, "immutable"):
            disk.read(buffer, 16)
        assert bytes(buffer) == bytes(16)
        disk.write(buffer).wait()
    assert path.read_bytes() == bytes(16) + data[16:]


def test_what_is_not_plain_contiguous_data_is_refused(disk, path, data):
    released = memoryview(b"x")
    released.release()
    for buffer, why in [
        (np.zeros((4, 4)).T, "not contiguous"),
        (np.zeros(8)[::-1], "not contiguous"),
        (memoryview(bytearray(8))[::2], "not contiguous"),
        (np.array([None, 1]), "Python objects"),
        (np.zeros(2, [("when", "M8[s]"), ("what", "O")]), "Python objects"),
        ((ctypes.py_object * 2)(), "Python objects"),
        (released, "released"),
        ("text", "neither a buffer nor a tensor"),
        ([1, 2], "neither a buffer nor a tensor"),
        (None, "neither a buffer nor a tensor"),
    ]:
        for transfer in (disk.read, disk.write):
            with fails("invalid_argument", why):
                transfer(buffer)
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    "dtype", ["uint8", "int64", "float32", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"]
)
def test_a_tensor_is_filled_in_place(torch, of_any_age, disk, path, data, dtype):
    whole = torch.zeros(8, 33, dtype=getattr(torch, dtype))
    round_trip(disk, path, data, whole[2:5], lambda: tensor_bytes(torch, whole[2:5]))
    assert not any(tensor_bytes(torch, whole[:2]) + tensor_bytes(torch, whole[5:]))
    assert disk.read(whole[:0]).result(0).bytes == 0


def test_a_parameter_is_loaded_and_autograd_notices(torch, disk, path, data):
    weight = torch.nn.Parameter(torch.ones(64))
    loss = (weight * weight).sum()
    round_trip(disk, path, data, weight, lambda: tensor_bytes(torch, weight))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensor_from_inference_mode_works(torch, disk, path, data):
    with torch.inference_mode():
        tensor = torch.zeros(64)
        round_trip(disk, path, data, tensor, lambda: tensor_bytes(torch, tensor))


def test_a_tensor_whose_bytes_are_not_its_values_is_refused(torch, of_any_age, disk, path, data):
    freed = torch.zeros(64)
    tail = freed[8:]
    freed.untyped_storage().resize_(0)
    for tensor, why in [
        (torch.zeros(4, 4).T, "not contiguous"),
        (torch.zeros(1).expand(8), "not contiguous"),
        (torch.ones(4, dtype=torch.complex64).conj(), "conjugated or negated"),
        (torch.ones(1, dtype=torch.complex64).conj().imag, "conjugated or negated"),
        (torch.zeros(4, device="meta"), "meta"),
        (torch.eye(4).to_sparse(), "Tensor"),
        (freed, "no memory"),
        (tail, "no memory"),
    ]:
        for transfer in (disk.read, disk.write):
            with fails("invalid_argument", why):
                transfer(tensor)
    assert path.read_bytes() == data


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn"])
def test_a_jax_array_is_written_but_never_read_into(disk, path, dtype):
    jnp = pytest.importorskip("jax.numpy")
    values = (jnp.arange(60).reshape(6, 10) + 1).astype(dtype)
    expected = np.asarray(values).tobytes()
    with fails("invalid_argument", "immutable"):
        disk.read(values)
    disk.write(values).wait()
    assert path.read_bytes()[: len(expected)] == expected


def test_empty_is_aligned_and_outlives_the_name_it_was_viewed_by(torch, disk, data):
    memory = headrace.empty("2MiB")
    array, tensor = np.frombuffer(memory, np.uint8), torch.frombuffer(memory, dtype=torch.uint8)
    assert len(memory) == 2 << 20
    assert array.ctypes.data == tensor.data_ptr() and tensor.data_ptr() % 4096 == 0
    disk.read(memory).wait()
    del memory, array
    assert tensor.numpy().tobytes() == data[: 2 << 20]


@pytest.mark.parametrize(
    ("nbytes", "code"), [(-1, "invalid_argument"), (2**62, "no_space"), (2**64 - 1, "no_space")]
)
def test_empty_refuses_an_impossible_size(nbytes, code):
    with fails(code):
        headrace.empty(nbytes)
