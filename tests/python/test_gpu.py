"""GPU memory and streams. Each ordering test holds a stream up with a kernel that only spins."""

import asyncio

import numpy as np
import pytest

import headrace
from support import SIZE, fails, passes_in_a_process

SPIN_CYCLES = 400_000_000  # About a quarter of a second.


def contents(tensor):
    import torch

    return tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().tobytes()


@pytest.fixture
def tensor(cuda, disk, path, data):
    """Zeros on the GPU. All that is slow or that synchronizes the first time has run once."""
    tensor = cuda.zeros(SIZE, dtype=cuda.uint8, device="cuda")
    disk.read(tensor).wait()
    disk.write(tensor).wait()
    tensor.clone()
    tensor.fill_(0)
    cuda.cuda._sleep(1)
    cuda.cuda.synchronize()
    yield tensor
    cuda.cuda.synchronize()


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


def fill_slowly(torch, tensor, value):
    torch.cuda._sleep(SPIN_CYCLES)
    tensor.fill_(value)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "bfloat16", "float8_e4m3fn"])
def test_a_cuda_tensor_is_filled_in_place_and_written(cuda, disk, path, data, dtype):
    whole = cuda.zeros(8, 4004, dtype=cuda.uint8, device="cuda")
    rows = whole[2:5].view(getattr(cuda, dtype))
    disk.read(rows, 101).wait()
    assert contents(whole) == bytes(2 * 4004) + data[101 : 101 + 3 * 4004] + bytes(3 * 4004)
    disk.write(rows, 7).wait()
    assert path.read_bytes()[7 : 7 + 3 * 4004] == data[101 : 101 + 3 * 4004]


def test_a_cuda_parameter_is_loaded_and_awaited(cuda, disk, data):
    weight = cuda.nn.Parameter(cuda.zeros(SIZE // 4, device="cuda"))

    async def load():
        await disk.read(weight)

    asyncio.run(load())
    assert contents(weight) == data


def test_pieces_are_scattered_into_a_cuda_tensor(disk, tensor, data):
    order = np.random.default_rng(1).permutation(SIZE // 512)
    disk.readv(tensor, order * 512, 512, np.arange(0, SIZE, 512)).wait()
    assert contents(tensor) == np.frombuffer(data, np.uint8).reshape(-1, 512)[order].tobytes()


def test_what_the_host_cannot_use_on_the_gpu_is_refused(cuda, disk, tensor):
    with fails("invalid_argument", "not contiguous"):
        disk.write(tensor[::2])
    with fails("invalid_argument", "host memory"):
        disk.readv(tensor, cuda.zeros(1, dtype=cuda.int64, device="cuda"), 1, [0])
    with fails("invalid_argument", "checksum=True"):
        headrace.crc32c(tensor)


@pytest.mark.parametrize("side", [False, True])
def test_a_write_follows_the_current_stream(cuda, of_any_age, disk, path, tensor, side):
    with cuda.cuda.stream(cuda.cuda.Stream() if side else cuda.cuda.default_stream()):
        fill_slowly(cuda, tensor, 7)
        batch = disk.write(tensor)
    assert not batch.done()
    batch.wait()
    assert path.read_bytes() == bytes([7]) * SIZE


def test_a_read_follows_the_current_stream(cuda, engine, disk, tensor, data):
    with cuda.cuda.stream(cuda.cuda.Stream()):
        fill_slowly(cuda, tensor, 7)
        engine.submit([headrace.Read(disk, tensor)]).wait()
    cuda.cuda.synchronize()
    assert contents(tensor) == data


@pytest.mark.parametrize("spell", [lambda stream: stream, lambda stream: stream.cuda_stream])
def test_a_named_stream_is_followed_for_host_memory_too(cuda, disk, path, tensor, spell):
    host = cuda.frombuffer(headrace.empty(SIZE), dtype=cuda.uint8)
    assert host.is_pinned()
    stream = cuda.cuda.Stream()
    with cuda.cuda.stream(stream):
        fill_slowly(cuda, tensor, 7)
        host.copy_(tensor, non_blocking=True)
    disk.write(host, stream=spell(stream)).wait()
    assert path.read_bytes() == bytes([7]) * SIZE


def test_a_named_stream_replaces_the_current_one(cuda, disk, path, tensor):
    idle, busy = cuda.cuda.Stream(), cuda.cuda.Stream()
    with cuda.cuda.stream(busy):
        cuda.cuda._sleep(4 * SPIN_CYCLES)
        disk.write(tensor, stream=idle).wait()
    assert not busy.query()
    assert path.read_bytes() == bytes(SIZE)


def test_work_after_a_wait_on_a_stream_sees_the_data(cuda, disk, tensor, data):
    stream = cuda.cuda.Stream()
    disk.read(tensor).wait(stream=stream)
    with cuda.cuda.stream(stream):
        seen = tensor.clone()
    stream.synchronize()
    assert contents(seen) == data


def test_a_dropped_batch_keeps_its_tensor_from_the_allocator(cuda, disk, path, tensor):
    temporary = cuda.empty_like(tensor)
    fill_slowly(cuda, temporary, 7)
    disk.write(temporary)
    del temporary
    cuda.empty_like(tensor).fill_(9)
    disk.flush()
    assert path.read_bytes() == bytes([7]) * SIZE


def test_a_cupy_array_is_filled_in_place(cupy, disk, data):
    array = cupy.zeros((8, 1000), cupy.float32)
    disk.read(array[2:4], 5).wait()
    assert array.get().tobytes() == bytes(8000) + data[5:8005] + bytes(16000)
    with fails("invalid_argument", "not contiguous"):
        disk.read(array.T)


@pytest.mark.parametrize("slow", ["cupy", "torch"])
def test_one_batch_follows_the_current_streams_of_two_libraries(
    cuda, cupy, engine, disk, path, tensor, slow
):
    half = SIZE // 2
    first, second = tensor[:half], tensor[half:]
    array = cupy.from_dlpack(second)
    of_torch, of_cupy = cuda.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
    with cuda.cuda.stream(of_torch if slow == "torch" else cuda.cuda.ExternalStream(of_cupy.ptr)):
        fill_slowly(cuda, tensor, 7)
    with cuda.cuda.stream(of_torch), of_cupy:
        engine.submit([headrace.Write(disk, first), headrace.Write(disk, array, half)]).wait()
    assert path.read_bytes() == bytes([7]) * SIZE
    disk.write(array, stream=of_cupy).wait(stream=of_cupy)


def test_a_dlpack_producer_orders_the_transfer_behind_its_work(cuda, disk, path, tensor):
    class OnlyDLPack:
        __dlpack__ = staticmethod(tensor.__dlpack__)
        __dlpack_device__ = staticmethod(tensor.__dlpack_device__)

    for value, stream in [(7, None), (8, cuda.cuda.Stream())]:
        with cuda.cuda.stream(cuda.cuda.Stream()):
            fill_slowly(cuda, tensor, value)
            disk.write(OnlyDLPack(), stream=stream).wait()
        assert path.read_bytes() == bytes([value]) * SIZE


@pytest.mark.parametrize("named", [False, True])
def test_a_jax_array_on_the_gpu_is_written_once_it_is_computed(cuda, disk, path, named):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no GPU support")
    count = jax.jit(lambda ones: jax.lax.fori_loop(0, 2000, lambda _, x: x @ ones / 1024, ones) + 1)
    values = count(jax.numpy.ones((1024, 1024), "bfloat16"))
    disk.write(values, stream=cuda.cuda.Stream() if named else None).wait()
    assert path.read_bytes()[: values.nbytes] == b"\x00\x40" * values.size
    with fails("invalid_argument", "immutable"):
        disk.read(values)


def test_a_deadline_ends_a_batch_behind_a_busy_stream(cuda, disk, path, tensor, data):
    cuda.cuda._sleep(8 * SPIN_CYCLES)
    with fails("timed_out", "deadline"):
        disk.write(tensor, deadline=0.01).wait()
    assert not cuda.cuda.current_stream().query()
    assert path.read_bytes() == data


def test_exit_finishes_gpu_work_and_a_forked_child_can_use_host_memory(cuda, path):
    script = f"""
        import os, warnings, torch, headrace
        warnings.simplefilter("ignore")
        disk = headrace.Engine().open(sys.argv[1], "r+")
        tensor = torch.zeros({SIZE}, dtype=torch.uint8, device="cuda")
        pinned = headrace.empty(4096)
        disk.write(tensor).wait()
        if os.fork() == 0:
            del pinned
            back = headrace.empty({SIZE})
            back[0] = 1
            headrace.Engine().open(sys.argv[1]).read(back).wait()
            os._exit(bytes(back) != bytes({SIZE}))
        assert os.wait()[1] == 0
        torch.cuda._sleep({SPIN_CYCLES})
        disk.write(tensor.fill_(7))
    """
    passes_in_a_process(script, path)
    assert path.read_bytes() == bytes([7]) * SIZE
