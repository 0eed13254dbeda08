import ast
import importlib.metadata
import inspect
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import headrace
from headrace import _core
from support import PATIENCE, eventually, passes_in_a_process

PACKAGE = Path(headrace.__file__).parent
COMMAND = [sys.executable, "-m", "headrace"]
# The newest symbol versions of Ubuntu 22.04.
OLDEST_SYSTEM = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)}

in_a_wheel = pytest.mark.skipif(not (PACKAGE / "lib").exists(), reason="this is a build tree")
with_binutils = pytest.mark.skipif(not shutil.which("objdump"), reason="objdump is missing")


def numbers(version):
    return tuple(map(int, version.split(".")))


def headers(library):
    return subprocess.check_output(["objdump", "-p", library], text=True)


def test_importing_and_using_it_loads_no_framework(path):
    script = """
        import headrace
        headrace.Engine().open(sys.argv[1]).readv(headrace.empty(8), [0], 8, [0]).wait()
        print({"numpy", "torch", "jax", "cupy", "asyncio"} & set(sys.modules))
    """
    assert passes_in_a_process(script, path) == "set()\n"


def test_the_command_copies_and_gives_its_exit_statuses(path, data, tmp_path):
    def run(*arguments):
        return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)

    target = os.fsencode(tmp_path) + b"/\xff copy"
    assert run("copy", "--json", path, target).returncode == 0
    assert Path(os.fsdecode(target)).read_bytes() == data
    assert json.loads(run("info", "--json", path).stdout)["size"] == len(data)
    assert run("info", tmp_path / "missing").returncode == 1
    assert run("no-such-command").returncode == 2


def test_ctrl_c_ends_the_command(path):
    default = ["env", "--default-signal=INT"]  # A shell ignores it for its background jobs.
    process = subprocess.Popen([*default, *COMMAND, "bench", path, "--seconds", "100"])
    try:
        eventually(lambda: len(os.listdir(f"/proc/{process.pid}/task")) > 1)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == -signal.SIGINT
    finally:
        process.kill()


def declared(body):
    return {getattr(node, "name", None) or node.target.id: node for node in body if is_name(node)}


def is_name(node):
    return isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AnnAssign)


def check_against_stub(owner, body, options):
    stub = declared(body)
    public = {name for name in vars(owner) if not name.startswith("_")}
    assert public == {name for name in stub if not name.startswith("_")}
    for name in public:
        thing, node = getattr(owner, name), stub[name]
        if inspect.isclass(thing):
            assert thing.__doc__
            check_against_stub(thing, node.body, options)
        elif isinstance(thing, property):
            assert thing.__doc__, name
        elif hasattr(thing, "__nb_signature__"):
            signature, doc, _ = thing.__nb_signature__[0]
            wanted = [each.arg for each in node.args.args + node.args.kwonlyargs]
            wanted += options if node.args.kwarg else []
            assert re.findall(r"(?:\(|, )(\w+)(?=:|\)|,)", signature.split(" ->")[0]) == wanted
            assert doc, name


def test_the_stub_and_the_docstrings_cover_the_extension():
    body = ast.parse((PACKAGE / "_core.pyi").read_text()).body
    check_against_stub(_core, body, list(declared(declared(body)["_BatchOptions"].body)))
    assert (PACKAGE / "py.typed").exists()


@in_a_wheel
def test_the_wheel_has_the_librarys_version():
    assert importlib.metadata.version("headrace") == headrace.__version__


@in_a_wheel
@with_binutils
def test_the_wheel_carries_every_library_but_the_systems_and_names_it():
    carried = {library.name for library in (PACKAGE / "lib").iterdir()}
    for library in PACKAGE.rglob("*.so*"):
        for name in set(re.findall(r"NEEDED +(\S+)", headers(library))) - carried:
            assert re.match(r"ld-linux|lib(c|m|stdc\+\+|gcc_s)\.so", name)
    notice = (PACKAGE / "licenses" / "NOTICE").read_text().lower().replace("-", "")
    for name in carried:
        assert name.removeprefix("libheadrace-").split(".")[0] in notice


@in_a_wheel
@with_binutils
@pytest.mark.skipif(
    numbers(platform.libc_ver()[1]) > (2, 36), reason="a wheel that is built here needs this glibc"
)
def test_the_wheel_needs_nothing_newer_than_ubuntu_22_04():
    for library in PACKAGE.rglob("*.so*"):
        needed = re.findall(r" (GLIBC|GLIBCXX|CXXABI|GCC)_([\d.]+)$", headers(library), re.M)
        assert needed
        for family, version in needed:
            assert numbers(version) <= OLDEST_SYSTEM[family], library
        assert "GLIBC_ABI_" not in headers(library)
