"""Each way to load or save a checkpoint, with the settings among which its best is sought."""

import mmap
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

from safetensors_worker import Tensors

import headrace

Load = Callable[[str, str], Tensors]


def load_headrace(path: str, device: str) -> Tensors:
    return headrace.safetensors.load_file(path, device)


def load_with_new_engine(path: str, device: str) -> Tensors:
    with headrace.Engine() as engine:
        return headrace.safetensors.load_file(path, device, engine=engine)


def load_reference(path: str, device: str, backend: str) -> Tensors:
    tensors: Tensors = import_module("safetensors.torch").load_file(path, device, backend=backend)
    if device == "cpu" and backend == "mmap":
        # So far it has read nothing: these are views of the file.
        return {name: tensor.clone() for name, tensor in tensors.items()}
    return tensors


def load_fastsafetensors(path: str, device: str, bounce_mib: int, threads: int) -> Tensors:
    os.environ["FASTSAFETENSORS_ODIRECT"] = "0"
    loader = import_module("fastsafetensors").SafeTensorsFileLoader(
        None, device, bbuf_size_kb=1024 * bounce_mib, max_threads=threads, nogds=True
    )
    loader.add_filenames({0: [path]})
    buffers = loader.copy_files_to_device(max_copy_block_size=64 << 20)
    tensors = {name: buffers.get_tensor(name) for name in loader.get_keys()}
    buffers.close()
    loader.close()
    return tensors


def load_instanttensor(path: str, device: str, backend: str, **settings: int) -> Tensors:
    peer = import_module("instanttensor")
    with peer.safe_open(path, "pt", device, backend=peer.Backend[backend], **settings) as file:
        return dict(file.tensors())


def load_runai(path: str, device: str, strategy: str, threads: int) -> Tensors:
    os.environ["RUNAI_STREAMER_FS_STRATEGY"] = strategy
    os.environ["RUNAI_STREAMER_CONCURRENCY"] = str(threads)
    with import_module("runai_model_streamer").SafetensorsStreamer() as streamer:
        streamer.stream_file(path, device=device)
        return {name: tensor.to(device) for name, tensor in streamer.get_tensors()}


# The three peers read directly by default, and so past the page cache. These settings use it.
CACHED_LOADS: dict[str, list[Load]] = {
    "headrace": [load_headrace],
    "headrace, new engine": [load_with_new_engine],
    "safetensors": [partial(load_reference, backend=each) for each in ("mmap", "pread")],
    "fastsafetensors": [
        partial(load_fastsafetensors, bounce_mib=bounce, threads=threads)
        for bounce, threads in ((16, 16), (64, 16), (32, 8))
    ],
    "InstantTensor": [
        partial(load_instanttensor, backend="MMAP"),
        partial(load_instanttensor, backend="URING_BUFFERED"),
        partial(load_instanttensor, backend="URING_BUFFERED", chunk_size=2 << 20, io_depth=32),
    ],
    "Run:ai": [
        partial(load_runai, strategy=strategy, threads=threads)
        for strategy, threads in (
            ("sync_buffered", 8),
            ("sync_buffered", 16),
            ("io_uring_buffered", 16),
        )
    ],
}


def save_reference(tensors: Tensors, path: str) -> None:
    import_module("safetensors.torch").save_file(tensors, path)
    for name in (path, os.path.dirname(path)):
        fd = os.open(name, os.O_RDONLY)
        os.fsync(fd)
        os.close(fd)


def time_snapshot(tensors: Tensors, path: str) -> float:
    """How long a save in the background holds its caller up."""
    start = time.perf_counter()
    pending = headrace.safetensors.save_file_in_background(tensors, path)
    seconds = time.perf_counter() - start
    pending.wait()
    return seconds


def time_disk(path: str, size: int, write: bool, threads: int, block_mib: int) -> float:
    """Direct I/O in the file's order with no copy, and for a write a flush: the disk's own rate."""
    block = block_mib << 20
    buffers = [mmap.mmap(-1, block, flags=mmap.MAP_PRIVATE) for _ in range(threads)]
    noise = os.urandom(block)
    for buffer in buffers:
        buffer.madvise(mmap.MADV_HUGEPAGE)
        buffer.write(noise)
    offsets = iter(range(0, size, block))

    def work(buffer: Any) -> int:
        return sum((os.pwritev if write else os.preadv)(fd, [buffer], at) for at in offsets)

    if write:
        if os.path.exists(path):
            os.unlink(path)
        os.sync()
    start = time.perf_counter()
    fd = os.open(path, os.O_DIRECT | (os.O_WRONLY | os.O_CREAT if write else os.O_RDONLY), 0o600)
    if write:
        os.posix_fallocate(fd, 0, size)
    with ThreadPoolExecutor(threads) as pool:
        moved = sum(pool.map(work, buffers))
    if write:
        os.fsync(fd)
    os.close(fd)
    if moved != size:
        raise OSError(f"{path}: moved {moved} bytes of {size}")
    return time.perf_counter() - start


DISK_SETTINGS = [{"threads": 8, "block_mib": 4}, {"threads": 32, "block_mib": 2}]
