#!/usr/bin/env python3
"""Measures what the Python layer costs: `readv` against C++, and one small read against os.preadv.

The two sides of each case take turns, and it prints the median of the ratios. It needs an installed
headrace, and adds cases for NumPy and PyTorch if they are there. It writes only to its own files.
"""

import argparse
import array
import importlib
import importlib.util
import os
import random
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import headrace

FILE_BYTES = 1 << 30
PIECES = 100_000
PAGE = 4096
CALLS = 5_000


def race(ours: Callable[[], float], theirs: Callable[[], float], pairs: int) -> list[float]:
    """The median seconds of each, and the median of ours over theirs."""
    ours(), theirs()
    samples = [(ours(), theirs()) for _ in range(pairs)]
    return [
        statistics.median(row) for row in zip(*((a, b, a / b) for a, b in samples), strict=True)
    ]


def race_readv(
    engine: headrace.Engine,
    path: Path,
    cache: Literal["auto", "bypass"],
    length: int,
    cpp: Path,
    pairs: int,
) -> None:
    file = engine.open(path, cache=cache)
    if cache == "auto":  # Caches it again, should any have been evicted.
        engine.open(path, cache="use").read(headrace.empty(FILE_BYTES)).wait()
    rng = random.Random(1)
    offsets = array.array("q", rng.sample(range(0, FILE_BYTES, length), PIECES))
    places = array.array("q", rng.sample(range(0, PIECES * length, length), PIECES))
    pieces = path.with_name("pieces")
    pieces.write_bytes(offsets + places)
    pool = headrace.empty(PIECES * length)

    def in_python() -> float:
        start = time.perf_counter()
        file.readv(pool, offsets, length, places).wait()
        return time.perf_counter() - start

    command = [str(cpp), str(path), cache, str(length), str(pieces)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as peer:

        def in_cpp() -> float:
            assert peer.stdin and peer.stdout
            peer.stdin.write(b"\n")
            return float(peer.stdout.readline())

        ours, theirs, ratio = race(in_python, in_cpp, pairs)
    cached = headrace.format_size(file.info().cached_bytes or 0)
    print(
        f"readv of {PIECES:,} x {length} B, cache={cache}, {cached} cached: "
        f"Python {ours * 1e3:.1f} ms, "
        f"C++ {theirs * 1e3:.1f} ms: {1 / ratio:.2f} of its speed (target: at least 0.9)"
    )


def race_small_read(file: headrace.Segment, path: Path, pairs: int) -> None:
    buffers: dict[str, object] = {"bytearray": bytearray(PAGE), "empty": headrace.empty(PAGE)}
    for name in filter(importlib.util.find_spec, ["numpy", "torch"]):
        library = importlib.import_module(name)
        buffers[name] = library.zeros(PAGE, dtype=library.uint8)
    with path.open("rb") as plain:
        for name, buffer in buffers.items():
            names = {"file": file, "buffer": buffer, "os": os, "fd": plain.fileno()}
            names["plain"] = bytearray(PAGE)
            read = timeit.Timer("file.read(buffer, offset=8192).wait()", globals=names)
            preadv = timeit.Timer("os.preadv(fd, [plain], 8192)", globals=names)
            ours, theirs, ratio = race(
                partial(read.timeit, CALLS), partial(preadv.timeit, CALLS), pairs
            )
            print(
                f"cached 4 KiB read into {name}: {ours / CALLS * 1e6:.2f} us, os.preadv "
                f"{theirs / CALLS * 1e6:.2f} us: {ratio:.2f} times (target: at most 3)"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpp", type=Path, default="build/release/bin/bench_readv")
    parser.add_argument("--directory", type=Path, default=".", help="where to make a 1 GiB file")
    parser.add_argument("--pairs", type=int, default=15)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.directory) as folder, headrace.Engine() as engine:
        path = Path(folder, "data")
        with path.open("wb") as file:
            for _ in range(FILE_BYTES >> 20):
                file.write(os.urandom(1 << 20))
            file.flush()
            os.fsync(file.fileno())
        race_small_read(engine.open(path), path, options.pairs * 3)
        race_readv(engine, path, "auto", 64, options.cpp, options.pairs)
        race_readv(engine, path, "auto", PAGE, options.cpp, options.pairs)
        race_readv(engine, path, "bypass", PAGE, options.cpp, options.pairs)


if __name__ == "__main__":
    main()
