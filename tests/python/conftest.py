import os

import pytest

import headrace
from support import SIZE, StalledMemory, random_bytes

# JAX otherwise takes three quarters of the GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def engine():
    with headrace.Engine() as engine:
        yield engine


@pytest.fixture(scope="session")
def data():
    return random_bytes(SIZE, seed=0)


@pytest.fixture
def path(tmp_path, data):
    """A file that holds `data`."""
    path = tmp_path / "data.bin"
    path.write_bytes(data)
    yield path
    path.unlink(missing_ok=True)


@pytest.fixture
def disk(engine, path):
    return engine.open(path, "r+")


@pytest.fixture
def cached(engine, path):
    """The same file through the page cache, which `stalled` needs."""
    return engine.open(path, "r+", cache="use")


@pytest.fixture
def stalled(engine):
    """It depends on the engine so as to resume before that closes."""
    try:
        memory = StalledMemory()
    except OSError as error:
        pytest.skip(f"holding up a transfer needs userfaultfd, and so root: {error}")
    yield memory
    memory.resume()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["as installed", "without the C exchange API"])
def of_any_age(request, torch, monkeypatch):
    """Older releases of PyTorch describe their tensors only in Python."""
    if request.param != "as installed":
        monkeypatch.delattr(torch.Tensor, "__dlpack_c_exchange_api__", raising=False)


@pytest.fixture
def cuda(torch):
    """PyTorch, with a GPU."""
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU that PyTorch can use")
    return torch
