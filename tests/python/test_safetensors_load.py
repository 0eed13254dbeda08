import json
import random
import sys

import pytest

from checkpoints import (
    assert_same,
    every_kind,
    on_each_device,
    random_tensor,
    reference,
    torch,
    write_raw,
)
from headrace import Error
from headrace.safetensors import Header, Slice, Split, TensorInfo, load_file, read_header, save_file
from support import fails

numpy = pytest.importorskip("numpy")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "модель.safetensors"


@pytest.fixture
def saved(file):
    tensors = {name: random_tensor((8, 6, 4), seed=seed) for seed, name in enumerate("abc")}
    reference.save_file(tensors, file, {"format": "pt"})
    return tensors


@pytest.mark.parametrize("cache", ["auto", "bypass"])
@on_each_device
def test_every_kind_of_tensor_that_the_reference_saves_is_loaded(file, device, cache):
    tensors = every_kind()
    reference.save_file(tensors, file)
    loaded = load_file(file, device, cache=cache)
    assert_same(loaded, tensors)
    assert {tensor.device.type for tensor in loaded.values()} == {device}


@on_each_device
def test_thousands_of_tensors_each_own_exactly_their_memory(file, device, engine):
    tensors = {str(i): random_tensor((i % 5, 33), torch.int8, i) for i in range(3000)}
    reference.save_file(tensors, file)
    loaded = load_file(str(file), device, engine=engine)
    file.write_bytes(b"")
    assert_same(loaded, tensors)
    assert all(each.untyped_storage().nbytes() == each.nbytes for each in loaded.values())


@on_each_device
def test_large_tensors_that_may_be_neighbours_in_memory_survive_a_round_trip(file, device):
    tensors = {str(i): random_tensor((3 << 20,), seed=i) for i in range(6)}
    reference.save_file(tensors, file)
    loaded = load_file(file, device)
    assert_same(loaded, tensors)
    save_file({"odd": torch.ones(3, device=device)} | dict(reversed(loaded.items())), file)
    assert_same(reference.load_file(file), {"odd": torch.ones(3)} | tensors)
    file.unlink()


def test_a_default_device_does_not_redirect_a_load(file, saved):
    with torch.device("meta"):
        loaded = load_file(file)
    assert_same(loaded, saved)


def test_numpy_gets_writable_arrays_of_every_type_that_it_can_hold(file):
    pytest.importorskip("ml_dtypes")
    tensors = {name: each for name, each in every_kind().items() if "float4" not in name}
    reference.save_file(tensors, file)
    arrays = load_file(file, framework="numpy")
    assert arrays.keys() == tensors.keys()
    for name, tensor in tensors.items():
        array = arrays[name]
        assert (f"torch.{array.dtype}", array.shape) == (str(tensor.dtype), tuple(tensor.shape))
        assert array.flags.writeable and array.flags.owndata
        if array.size:
            assert array.tobytes() == tensor.reshape(-1).view(torch.uint8).numpy().tobytes()


@on_each_device
def test_chosen_tensors_and_slices_match_indexing(file, saved, device):
    slices = {"a": Slice(dim=1, start=1, stop=4), "b": Slice(0, 3, 3), "c": Slice(0, 0, 1)}
    loaded = load_file(file, device, names=iter("ab"), slices=slices)
    assert_same(loaded, {"a": saved["a"][:, 1:4], "b": saved["b"][3:3]})
    assert load_file(file, device, names=[]) == {}


@pytest.mark.parametrize("dim", [0, 1, -1])
@on_each_device
def test_each_rank_gets_its_chunk_and_all_of_the_other_tensors(file, saved, device, dim):
    for rank in range(2):
        loaded = load_file(file, device, slices={"b": Split(dim, rank, ranks=2)})
        assert_same(loaded, saved | {"b": saved["b"].chunk(2, dim)[rank]})


@on_each_device
def test_shards_load_by_their_index_or_its_folder(tmp_path, device):
    tensors = {name: random_tensor((4, 4), seed=seed) for seed, name in enumerate("aéb")}
    shards = {name: f"model-0000{i}-of-00003.safetensors" for i, name in enumerate(tensors, 1)}
    for name, shard in shards.items():
        reference.save_file({name: tensors[name]}, tmp_path / shard)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": shards}), encoding="utf-8-sig")
    assert_same(load_file(index, device), tensors)
    loaded = load_file(tmp_path, device, names=["é"], slices={"é": Split(1, 1, 2)})
    assert_same(loaded, {"é": tensors["é"][:, 2:]})


def test_the_header_lists_tensors_and_metadata(file, saved):
    info = TensorInfo("F32", (8, 6, 4), 768)
    assert read_header(file) == Header(dict.fromkeys(saved, info), {"format": "pt"})


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ({"names": ["a", "typo"]}, "not_found", "typo"),
        ({"names": "a"}, "invalid_argument", "['a']"),
        ({"names": [1]}, "invalid_argument", "must be a str"),
        ({"slices": {"typo": Split(0, 0, 2)}}, "not_found", "typo"),
        ({"slices": {"a": slice(1, 2)}}, "invalid_argument", "Slice or a Split"),
        ({"slices": {"a": Slice(0, -1, 2)}}, "invalid_argument", "start must not be negative"),
        ({"slices": {"a": Slice(0, 0, 9)}}, "out_of_range", "0:9"),
        ({"slices": {"a": Split(0, 0, 3)}}, "invalid_argument", "do not divide"),
        ({"framework": "jax"}, "invalid_argument", "no framework"),
        ({"framework": "numpy", "device": "cuda"}, "invalid_argument", "NumPy"),
        ({"device": "gpu"}, "invalid_argument", "no device"),
        ({"device": "meta"}, "unsupported", "meta"),
        ({"device": "cuda:99"}, "unsupported", "GPUs"),
        ({"engine": 1}, "invalid_argument", "Engine"),
    ],
)
def test_a_bad_argument_is_named(file, saved, arguments, code, words):
    with fails(code, words):
        load_file(file, **arguments)


@pytest.mark.parametrize("framework", ["torch", "numpy"])
@pytest.mark.parametrize(
    ("dtype", "shape", "size"), [("F6_E2M3", [4], 3), ("F4", [2, 1], 1), ("U8", [0, 2**63], 0)]
)
def test_a_tensor_that_the_framework_cannot_hold_is_named(file, framework, dtype, shape, size):
    entry = {"dtype": dtype, "shape": shape, "data_offsets": [0, size]}
    write_raw(file, {"odd": entry}, bytes(size))
    with fails("unsupported", "'odd'"):
        load_file(file, framework=framework)


def test_a_missing_library_is_named(file, monkeypatch):
    reference.save_file({"a": random_tensor((1,), torch.bfloat16)}, file)
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    monkeypatch.setitem(sys.modules, "torch", None)
    with fails("unsupported", "pip install ml-dtypes"):
        load_file(file, framework="numpy")
    with fails("unsupported", "framework='numpy'"):
        load_file(file)


def test_damaged_headers_get_the_verdict_of_the_reference(file):
    safetensors = pytest.importorskip("safetensors")
    header = (
        b'{"__metadata__":{"k":"v"},"a":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]},'
        b'"bb":{"dtype":"U8","shape":[0],"x":[1e1,{}],"data_offsets":[4,4]},'
        b'"ccc":{"dtype":"F4","shape":[2],"data_offsets":[4,5]}}  '
    )
    words = [
        b"",
        b"null",
        b"\\u0041",
        b"\xc3\xa9",
        b"\xff",
        *map(bytes, zip(b'\0\n "\\,:[]{}-.014e')),
    ]
    generator = random.Random(1)
    verdicts = []
    for _ in range(2500):
        at = generator.randrange(len(header))
        damaged = header[:at] + generator.choice(words) + header[at + generator.randrange(3) :]
        write_raw(file, damaged, bytes(5))
        try:
            found = safetensors.deserialize(file.read_bytes())
            theirs = {name: (each["dtype"], tuple(each["shape"])) for name, each in found}
        except safetensors.SafetensorError:
            theirs = "corrupt"
        try:
            ours = {name: (t.dtype, t.shape) for name, t in read_header(file).tensors.items()}
        except Error as error:
            ours = error.code
        assert ours == theirs, damaged
        verdicts.append(ours == "corrupt")
    assert min(verdicts.count(True), verdicts.count(False)) > 100


def test_memory_that_a_running_kernel_still_uses_is_not_loaded_into_early(file, cuda):
    tensors = {"a": random_tensor((1 << 20,))}
    reference.save_file(tensors, file)
    load_file(file, "cuda")
    with cuda.cuda.stream(cuda.cuda.Stream()):
        scratch = cuda.zeros(1 << 20, device="cuda")
        address = scratch.data_ptr()
        cuda.cuda._sleep(300_000_000)
        scratch.zero_()
        del scratch
        loaded = load_file(file, 0)
    cuda.cuda.synchronize()
    assert loaded["a"].data_ptr() == address
    assert_same(loaded, tensors)
