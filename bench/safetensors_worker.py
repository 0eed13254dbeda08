"""A process for each contender, so that one that crashes or hangs takes no other with it."""

import functools
import gc
import importlib
import multiprocessing
import os
import re
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

torch: Any = importlib.import_module("torch")
Tensors = dict[str, Any]

PATIENCE_SECONDS = 25


class Failed(Exception):
    """A contender gave no result."""


class Worker:
    """Make all of them before this process uses CUDA or starts a thread."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            self._pipe.send((function, arguments))
            if not self._pipe.poll(PATIENCE_SECONDS):
                self.stop()
                raise Failed(f"no answer in {PATIENCE_SECONDS} s")
            result = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise Failed("its process has ended") from error
        if isinstance(result, Failed):
            raise result
        return result

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection) -> None:
    while True:
        function, arguments = pipe.recv()
        try:
            result = function(*arguments)
        except Exception as error:
            result = Failed(f"{type(error).__name__}: {error}"[:300])
        # As after a fresh start, PyTorch then has no spare GPU memory for the next load.
        torch.cuda.empty_cache()
        pipe.send(result)


@functools.cache
def model(size: int, device: str) -> Tensors:
    """Random bfloat16 tensors of `size` bytes in a Llama's shapes. Size 0 is 20,000 of 4 KiB."""
    layer = {"q": (2048, 2048), "k": (512, 2048), "v": (512, 2048), "o": (2048, 2048)}
    layer |= {"gate": (8192, 2048), "up": (8192, 2048), "down": (2048, 8192)}
    layer |= {"input_norm": (1, 2048), "attention_norm": (1, 2048)}
    layers = size // sum(2 * rows * columns for rows, columns in layer.values())
    shapes = {f"layers.{i}.{name}.weight": layer[name] for i in range(layers) for name in layer}
    shapes["embeddings"] = ((size // 2 - sum(r * c for r, c in shapes.values())) // 2048, 2048)
    if size == 0:
        shapes = {f"layers.{i // 250}.experts.{i % 250}.weight": (32, 64) for i in range(20_000)}

    seeded = torch.Generator(device).manual_seed(1)
    return {
        name: torch.empty(rows, columns // 4, dtype=torch.int64, device=device)
        .random_(generator=seeded)
        .view(torch.bfloat16)
        for name, (rows, columns) in shapes.items()
    }


def settle(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize()


def verify(tensors: Tensors, size: int, device: str) -> None:
    """Spoils the tensors, so that memory which is used again cannot pass for a later load."""
    expected = model(size, device)
    if tensors.keys() != expected.keys():
        raise ValueError("it gave other tensors")
    names = list(expected)
    for group in [names] if size == 0 else [[name] for name in names]:
        ours, theirs = (torch.stack([each[n] for n in group]) for each in (tensors, expected))
        if not torch.equal(ours.view(torch.int16), theirs.view(torch.int16)):
            raise ValueError(f"it gave wrong bytes for {group[0]}")
    torch._foreach_zero_(list(tensors.values()))


def timed(action: Callable[[], Any], size: int, device: str) -> tuple[float, Any]:
    model(size, device)
    gc.freeze()
    settle(device)
    start = time.perf_counter()
    result = action()
    settle(device)
    return time.perf_counter() - start, result


def time_load(load: Callable[[str, str], Tensors], path: str, size: int, device: str) -> float:
    seconds, tensors = timed(lambda: load(path, device), size, device)
    verify(tensors, size, device)
    return seconds


def time_save(save: Callable[[Tensors, str], None], path: str, size: int, device: str) -> float:
    Path(path).unlink(missing_ok=True)
    os.sync()
    return timed(lambda: save(model(size, device), path), size, device)[0]


def resident_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def extra_memory(
    load: Callable[[str, str], Tensors], path: str, size: int, device: str
) -> tuple[int, int]:
    """The peak on the host, and what stays on the GPU, beyond the tensors themselves."""

    def outside_pytorch() -> int:
        if device == "cpu":
            return 0
        free, total = torch.cuda.mem_get_info()
        return int(total - free - torch.cuda.memory_reserved())

    gpu = outside_pytorch()
    Path("/proc/self/clear_refs").write_text("5")
    host = resident_bytes("VmRSS")
    tensors = load(path, device)
    host = resident_bytes("VmHWM") - host - (size if device == "cpu" else 0)
    gpu = outside_pytorch() - gpu
    verify(tensors, size, device)
    return host, gpu
