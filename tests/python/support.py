import contextlib
import ctypes
import fcntl
import mmap
import os
import platform
import random
import struct
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import headrace

SIZE = 4 << 20
PATIENCE = 30


def random_bytes(size, seed):
    return random.Random(seed).randbytes(size)


@contextlib.contextmanager
def fails(code, *words):
    try:
        yield
    except headrace.Error as error:
        assert error.code == code, str(error)
        assert all(word in str(error) for word in words), str(error)
    else:
        raise AssertionError(f"did not fail with {code}")


def eventually(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.005)


def run_script(source, *arguments):
    """Runs Python source in a new process, which can import this module."""
    head = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
    command = [sys.executable, "-X", "dev", "-c", head + textwrap.dedent(source), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE)


def passes_in_a_process(source, *arguments):
    process = run_script(source, *arguments)
    assert (process.returncode, process.stderr) == (0, ""), process.stderr
    return process.stdout


class StalledMemory:
    """Zeroed memory whose first touch blocks, in the kernel too, until `resume`.

    A transfer on it through the page cache stays in flight for as long as a test wants.
    """

    def __init__(self, size=SIZE):
        userfaultfd = {"x86_64": 323, "aarch64": 282}[platform.machine()]
        uffdio_api, uffdio_register, missing_pages = 0xC018AA3F, 0xC020AA00, 1
        self._fd = ctypes.CDLL(None, use_errno=True).syscall(userfaultfd, os.O_CLOEXEC)
        if self._fd < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self.buffer = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(self.buffer))
        fcntl.ioctl(self._fd, uffdio_api, struct.pack("3Q", 0xAA, 0, 0))
        fcntl.ioctl(self._fd, uffdio_register, struct.pack("4Q", address, size, missing_pages, 0))

    def resume(self):
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)
