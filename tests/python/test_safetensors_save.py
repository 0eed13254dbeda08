import asyncio
import os
import signal
import subprocess
import threading

import pytest

from checkpoints import (
    assert_same,
    every_kind,
    needs_gpu,
    on_each_device,
    random_tensor,
    reference,
    torch,
)
from headrace import Engine
from headrace.safetensors import load_file, read_header, save_file, save_file_in_background
from support import fails, passes_in_a_process

numpy = pytest.importorskip("numpy")
safetensors = pytest.importorskip("safetensors")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "модель.safetensors"


@pytest.fixture(params=["blocking", "background"])
def save(request):
    if request.param == "blocking":
        return save_file
    return lambda *arguments, **options: save_file_in_background(*arguments, **options).wait()


@pytest.fixture
def loop_device(tmp_path):
    image = tmp_path / "image"
    image.write_bytes(bytes(16 << 20))
    made = subprocess.run(["losetup", "--find", "--show", image], capture_output=True, text=True)
    if made.returncode != 0:
        pytest.skip(f"cannot make a loop device: {made.stderr}")
    yield made.stdout.strip()
    subprocess.run(["losetup", "--detach", made.stdout.strip()], check=True)


@on_each_device
def test_the_reference_loads_every_kind_of_tensor_and_the_metadata(file, save, device):
    tensors = every_kind()
    # Half of them stay on the host.
    mixed = {n: t.to(device) if i % 3 else t for i, (n, t) in enumerate(tensors.items())}
    metadata = {"format": "pt", 'é"\n\0': "0042", "": ""}
    save(mixed, file, metadata)
    assert_same(reference.load_file(file), tensors)
    assert safetensors.safe_open(file, "pt").metadata() == metadata == read_header(file).metadata


@on_each_device
def test_views_ties_and_parameters_are_saved_by_value(file, save, device):
    weight = torch.nn.Parameter(torch.arange(24.0, device=device).reshape(4, 6))
    number = torch.tensor([1 + 2j], device=device)
    tensors = {
        "weight": weight,
        "tied": weight,
        "rows": weight[1:3],
        "transposed": weight.T,
        "strided": weight[:, ::2],
        "expanded": weight[0, 1].expand(3, 3),
        "channels last": weight.reshape(1, 2, 3, 4).to(memory_format=torch.channels_last),
        "conjugate": number.conj(),
        "negative": number.conj().imag,
    }
    save(tensors, file)
    loaded = reference.load_file(file)
    assert {n: t.tolist() for n, t in loaded.items()} == {n: t.tolist() for n, t in tensors.items()}


def test_numpy_arrays_are_saved_by_value_in_any_order_of_bytes_or_axes(file, save):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    grid = numpy.arange(12).reshape(3, 4)
    arrays = {
        "fortran": grid.T,
        "big endian": grid.astype(">f4"),
        "bfloat16": grid.astype(bfloat16)[::-1],
        "immutable": numpy.frombuffer(b"ab", "u1"),
        "scalar": numpy.float32(1.5),
        "no dimensions": numpy.array(True),
        "empty": numpy.empty((0, 2)),
    }
    save(arrays, file)
    loaded = reference.load_file(file)
    assert {n: t.tolist() for n, t in loaded.items()} == {n: a.tolist() for n, a in arrays.items()}
    assert (loaded["bfloat16"].dtype, loaded["empty"].shape) == (torch.bfloat16, (0, 2))


@pytest.mark.parametrize("library", ["jax.numpy", pytest.param("cupy", marks=needs_gpu)])
def test_arrays_of_other_libraries_are_saved(file, save, library):
    save({"a": pytest.importorskip(library).arange(6, dtype="int32").reshape(2, 3) + 1}, file)
    expected = torch.arange(1, 7, dtype=torch.int32).reshape(2, 3)
    assert_same(reference.load_file(file), {"a": expected})


def test_no_tensors_make_a_valid_file(file, save):
    save({}, file)
    assert reference.load_file(file) == {} == load_file(file)


@pytest.mark.parametrize(
    ("tensors", "metadata", "words"),
    [
        (torch.nn.ReLU(), None, "is a ReLU"),
        ({"state": {}}, None, "'state': it is a dict"),
        ({1: torch.ones(1)}, None, "name must be a str"),
        ({"\udc80": torch.ones(1)}, None, "UTF-8"),
        ({"a": torch.ones(1, dtype=torch.complex128)}, None, "complex128"),
        ({"a": numpy.array(["text"])}, None, "no type"),
        ({"a": torch.ones(2).to_sparse()}, None, "sparse"),
        ({"a": torch.ones(1, device="meta")}, None, "meta"),
        ({}, {"step": 3}, "metadata['step'] must be a str"),
        ({}, "text", "metadata must be a dict"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(file, save, tensors, metadata, words):
    file.write_bytes(b"old")
    with fails("invalid_argument", words):
        save(tensors, file, metadata)
    assert [each.read_bytes() for each in file.parent.iterdir()] == [b"old"]


def test_tensors_that_the_reference_has_mapped_can_replace_their_own_file(file, save):
    tensors = {"a": random_tensor((1 << 20,))}
    reference.save_file(tensors, file)
    save(reference.load_file(file), file, {"round": "2"})
    assert_same(load_file(file), tensors)


@on_each_device
def test_a_device_takes_one_checkpoint_after_another_but_guards_a_file_system(
    loop_device, save, device
):
    name = f"block://{loop_device}"
    subprocess.run(["mkfs.ext4", "-q", loop_device], check=True)
    with fails("has_data", "ext4"):
        save({}, name)
    for seed in range(2):
        tensors = {"a": random_tensor((999, 333), seed=seed).to(device)}
        save(tensors, name, overwrite=seed == 0)
        assert_same(load_file(name, device), tensors)


@on_each_device
def test_training_goes_on_without_tearing_and_the_last_save_wins(tmp_path, device):
    weight = torch.zeros(5 << 20, device=device)
    saves = []
    for step in range(4):
        saves.append(save_file_in_background({"w": weight}, tmp_path / f"{step % 2}"))
        weight += 1

    async def finish():
        await asyncio.gather(*saves)

    asyncio.run(finish())
    assert all(each.done() for each in saves)
    assert [load_file(tmp_path / name)["w"].unique().tolist() for name in "01"] == [[2], [3]]


def test_a_background_failure_is_raised_and_logged_and_a_wait_can_time_out(
    file, monkeypatch, caplog
):
    held = []
    monkeypatch.setattr(threading.Thread, "start", lambda thread: held.append(thread))
    with Engine() as engine:
        pending = save_file_in_background({"a": torch.ones(1)}, file, engine=engine)
    with pytest.raises(TimeoutError):
        pending.wait(timeout=0.01)
    assert not pending.done()
    held[0].run()
    with fails("invalid_argument", "closed"):
        pending.wait()
    assert "a background save failed" in caplog.text
    assert not file.exists()


def test_ctrl_c_interrupts_a_save_that_waits_its_turn(file, monkeypatch):
    held = []
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", lambda thread: held.append(thread))
        save_file_in_background({"first": torch.ones(1)}, file)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        save_file({"second": torch.ones(1)}, file)
    held[0].run()
    assert list(load_file(file)) == ["first"]


def test_exit_finishes_a_background_save_and_a_forked_child_gets_its_own_engine(tmp_path):
    source = """
        import os, warnings, numpy, headrace
        from headrace.safetensors import load_file, save_file, save_file_in_background
        warnings.simplefilter("ignore", DeprecationWarning)
        os.chdir(sys.argv[1])
        save_file_in_background({"a": numpy.arange(4 << 20)}, "during")
        if os.fork() == 0:
            save_file({"b": numpy.arange(3)}, "child")
            print(load_file("child", framework="numpy")["b"])
            sys.exit()
        assert os.wait()[1] == 0
        save_file_in_background({"a": numpy.arange(4 << 20)}, "at exit")
        os.chdir("/")
        assert "torch" not in sys.modules
    """
    assert passes_in_a_process(source, tmp_path) == "[0 1 2]\n"
    for name in ("during", "at exit"):
        assert_same(reference.load_file(tmp_path / name), {"a": torch.arange(4 << 20)})


def test_a_save_follows_the_current_stream(file, save, cuda):
    weight = cuda.zeros(2048, 2048, device="cuda")
    save({"warm": weight.fill_(0).T}, file)
    cuda.cuda.synchronize()
    with cuda.cuda.stream(cuda.cuda.Stream()):
        cuda.cuda._sleep(300_000_000)
        weight.fill_(7)
        save({"weight": weight, "half": weight[:, :1024]}, file)
    assert [each.unique().tolist() for each in reference.load_file(file).values()] == [[7], [7]]


def test_a_header_may_come_up_to_100_mb_and_no_further(file):
    note = "x" * (100_000_000 - 4096)
    save_file({"a": torch.ones(1)}, file, {"note": note})
    with fails("invalid_argument", "limit of 100 MB"):
        save_file({"a": torch.zeros(1)}, file, {"note": note + "x" * 4096})
    assert load_file(file)["a"].tolist() == [1]
    file.unlink()
