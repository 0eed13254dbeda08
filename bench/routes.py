#!/usr/bin/env python3
"""Races the default route against each forced one, with `headrace bench`, from 4 KiB to 64 MiB.

It prints the median of interleaved rounds. It only reads, from a temporary file by default.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
from pathlib import Path

from host import filled_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("segment", nargs="?", help="at least 512 MiB")
    parser.add_argument("--headrace", default="build/release/bin/headrace")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    def rate(segment: str, size: int, depth: int, transport: str) -> float:
        command = [arguments.headrace, "bench", segment, "--json", "--seconds", "0.25"]
        command += ["--size", str(size), "--depth", str(depth)]
        command += ["--transport", transport] if transport else []
        return float(json.loads(subprocess.check_output(command))["bytes_per_second"])

    with contextlib.ExitStack() as stack:
        segment = arguments.segment or str(stack.enter_context(filled_file(Path("/var/tmp"))))
        for size in (4 << 10, 64 << 10, 1 << 20, 8 << 20, 64 << 20):
            for depth in (1, min(64, (256 << 20) // size)):
                rounds = [
                    {way: rate(segment, size, depth, way) for way in ("", "aio", "posix", "uring")}
                    for _ in range(arguments.rounds)
                ]
                ratio, best = min(
                    (statistics.median(each[""] / each[way] for each in rounds), way)
                    for way in ("aio", "posix", "uring")
                )
                print(
                    f"{size >> 10:6} KiB x{depth:<2}: {ratio:.2f} x the best forced route, {best}"
                    f"  target 0.9: {'met' if ratio >= 0.9 else 'SHORT'}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
