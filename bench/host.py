#!/usr/bin/env python3
"""Races `headrace bench`, at its default settings, against fio on host memory.

Each case first finds fio's best settings and, for both, the best number of requests to submit at
once. Then it runs the two in turn several times and prints the median of the ratios.
It writes only to files and loop devices that it makes.
"""

import argparse
import contextlib
import ctypes
import errno
import itertools
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Choice = TypeVar("Choice")

FILE_BYTES = 1 << 30
FIO_TUNING = {"io_uring": ["--fixedbufs=1", "--registerfiles=1"], "libaio": []}


@dataclass(frozen=True)
class Case:
    medium: str
    path: Path
    op: str
    size: str
    depth: int
    threads: int = 1
    cached: bool = False

    def __str__(self) -> str:
        return f"{self.medium} {self.op} {self.size} x{self.depth}"


@dataclass(frozen=True)
class Sample:
    bytes_per_second: float
    cpu_per_byte: float


def fastest(choices: Sequence[Choice], run: Callable[[Choice], Sample]) -> Choice:
    if len(choices) == 1:
        return choices[0]
    return max(choices, key=lambda each: sum(run(each).bytes_per_second for _ in range(2)))


def batch_sizes(depth: int) -> list[int]:
    return sorted({1, max(depth // 4, 1), max(depth // 2, 1)})


def forbid_io_uring() -> None:
    """Makes io_uring_setup fail with EPERM, as Docker's default seccomp profile does."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow, fail_with = 0x7FFF0000, 0x00050000
    rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
    call = seccomp.seccomp_syscall_resolve_name(b"io_uring_setup")
    seccomp.seccomp_rule_add(rules, fail_with | errno.EPERM, call, 0)
    if seccomp.seccomp_load(rules) != 0:
        raise OSError("cannot install a seccomp filter")


@dataclass(frozen=True)
class Race:
    headrace: Path
    seconds: float
    pairs: int

    def ours(self, case: Case, transport: str, batch: int) -> Sample:
        scheme = "block://" if case.path.is_block_device() else "file://"
        command = [str(self.headrace), "bench", f"{scheme}{case.path}", "--json", "--overwrite"]
        command += ["--op", case.op, "--size", case.size, "--depth", str(case.depth)]
        command += ["--seconds", str(self.seconds), "--threads", str(case.threads)]
        command += ["--batch", str(batch), "--cache", "auto" if case.cached else "bypass"]
        forbid = forbid_io_uring if transport == "aio" else None
        result = json.loads(subprocess.check_output(command, preexec_fn=forbid))
        if result["transport"] != transport:
            raise RuntimeError(f"{case} ran on {result['transport']}, not on {transport}")
        return Sample(result["bytes_per_second"], result["cpu_seconds"] / result["bytes"])

    def fio(self, case: Case, settings: Sequence[str]) -> Sample:
        name = str(case.path).replace(":", r"\:")
        command = ["fio", "--name=peer", f"--filename={name}", "--output-format=json", *settings]
        command += [f"--rw=rand{case.op}", f"--bs={case.size}", f"--iodepth={case.depth}"]
        command += ["--time_based", f"--runtime={round(self.seconds * 1000)}ms"]
        command += ["--ramp_time=200ms", "--norandommap", "--gtod_reduce=1", "--invalidate=0"]
        command += [f"--numjobs={case.threads}", "--group_reporting"]
        command += [f"--direct={int(not case.cached)}"]
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
        job = json.loads(output[output.index("{") :])["jobs"][0]
        rate = job[case.op]["bw_bytes"]
        return Sample(rate, (job["usr_cpu"] + job["sys_cpu"]) / 100 * case.threads / rate)

    def run(self, case: Case, transport: str, choices: list[list[str]], target: float) -> None:
        best = fastest(choices, lambda each: self.fio(case, each))
        batch = fastest(batch_sizes(case.depth), lambda each: self.ours(case, transport, each))
        pairs = [
            (self.ours(case, transport, batch), self.fio(case, best)) for _ in range(self.pairs)
        ]
        ratios = [ours.bytes_per_second / fio.bytes_per_second for ours, fio in pairs]
        speed = statistics.median(ratios)
        cpu = statistics.median(ours.cpu_per_byte / fio.cpu_per_byte for ours, fio in pairs)
        rate = statistics.median(ours.bytes_per_second for ours, _ in pairs)
        cpu_counts = transport == "uring" and case.depth > 1 and not case.cached
        met = speed >= target and (cpu <= 1.25 or not cpu_counts)
        print(
            f"{transport:5} {case!s:22} {rate / 1e9:6.2f} GB/s  {speed:.2f} x fio"
            f" ({min(ratios):.2f} to {max(ratios):.2f})  CPU {cpu:.2f} x"
            f"  {'met  ' if met else 'SHORT'}  batch {batch}; fio {' '.join(best)}",
            flush=True,
        )


def direct_choices(engine: str, depth: int) -> list[list[str]]:
    return [
        [
            f"--ioengine={engine}",
            *FIO_TUNING[engine],
            f"--iodepth_batch_submit={batch}",
            f"--iodepth_batch_complete_max={batch}",
        ]
        for batch in batch_sizes(depth)
    ]


@contextlib.contextmanager
def filled_file(folder: Path) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(dir=folder, prefix="headrace-bench-") as file:
        block = os.urandom(1 << 20)
        for _ in range(FILE_BYTES // len(block)):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        yield Path(file.name)


@contextlib.contextmanager
def loop_device() -> Iterator[Path]:
    with filled_file(Path("/dev/shm")) as image:
        device = subprocess.check_output(["losetup", "--find", "--show", image], text=True).strip()
        try:
            yield Path(device)
        finally:
            subprocess.run(["losetup", "--detach", device], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headrace", type=Path, default=Path("build/release/bin/headrace"))
    parser.add_argument("--dir", type=Path, default=Path("/var/tmp"), help="a folder on the disk")
    parser.add_argument("--seconds", type=float, default=0.3)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--only", default="", help="words that a case must have: 'aio loop 4k'")
    arguments = parser.parse_args()
    race = Race(arguments.headrace, arguments.seconds, arguments.pairs)

    def wanted(transport: str, case: Case) -> bool:
        return set(arguments.only.split()) <= {transport, *str(case).split()}

    with contextlib.ExitStack() as stack:
        media = {"disk": stack.enter_context(filled_file(arguments.dir))}
        if os.geteuid() == 0:
            media["loop"] = stack.enter_context(loop_device())
        else:
            print("The loop device is left out, because making one needs root.")

        for (transport, engine, target), medium, op, size, depth in itertools.product(
            [("uring", "io_uring", 0.95), ("aio", "libaio", 0.9)],
            media,
            ["read", "write"],
            ["4k", "64k", "1M"],
            [1, 64],
        ):
            case = Case(medium, media[medium], op, size, depth)
            if wanted(transport, case):
                race.run(case, transport, direct_choices(engine, depth), target)

        cores = len(os.sched_getaffinity(0))
        case = Case("cached", media["disk"], "read", "4k", 64, threads=cores, cached=True)
        if wanted("uring", case):
            media["disk"].read_bytes()
            for engines in (["psync", "io_uring"], ["mmap"]):
                race.run(case, "uring", [[f"--ioengine={engine}"] for engine in engines], 1)


if __name__ == "__main__":
    main()
