#!/usr/bin/env python3
"""Counts the instructions in user space for each 4 KiB read, with metrics on and off.

It needs valgrind, under which a clock is read by a system call and not in user space. So this
adds what each read of the clock would take, and counts the reads from callgrind's own record.
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

# The vDSO's clock_gettime on x86-64, with the time-stamp counter.
CLOCK_INSTRUCTIONS = 50


def instructions(command: list[str], settings: dict[str, str], folder: Path) -> int:
    record = folder / "callgrind.out"
    tool = ["valgrind", "--log-file=/dev/null", "--tool=callgrind", "--compress-strings=no"]
    subprocess.run(
        [*tool, f"--callgrind-out-file={record}", *command], env=os.environ | settings, check=True
    )
    text = record.read_text()
    clock_reads = re.findall(r"^cfn=std::chrono::.*steady_clock::now\(\)\ncalls=(\d+)", text, re.M)
    [total] = re.findall(r"^summary: (\d+)", text, re.M)
    return int(total) + CLOCK_INSTRUCTIONS * sum(map(int, clock_reads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/release/bin/bench_requests")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        for place, cache in [("/dev/shm", "auto"), (name, "bypass")]:
            with tempfile.NamedTemporaryFile(dir=place) as file:
                file.write(os.urandom(8 << 20))
                file.flush()
                os.fsync(file.fileno())
                for batch in (1, 32, 1024):
                    rounds = max(4096 // batch, 32)
                    command = [arguments.program, file.name, cache, str(batch)]
                    each = {}
                    for metrics in ("off", "on"):
                        # Valgrind runs one thread at a time, and would let io_uring block it.
                        settings = {"HEADRACE_METRICS": metrics, "HEADRACE_TRANSPORTS": "aio,posix"}
                        # How often a waiter polls varies, and only ever adds.
                        few, many = (
                            min(
                                instructions([*command, str(count)], settings, folder)
                                for _ in range(3)
                            )
                            for count in (rounds, 4 * rounds)
                        )
                        each[metrics] = (many - few) / (3 * rounds * batch)
                    extra = each["on"] / each["off"] - 1
                    print(
                        f"{'cached' if cache == 'auto' else 'direct'}, {batch:4} in a batch:"
                        f" {each['off']:5.0f} -> {each['on']:5.0f}, {extra:+.1%}"
                        f"  target 3%: {'met' if extra <= 0.03 else 'SHORT'}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
