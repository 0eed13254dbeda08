#!/usr/bin/env python3
"""Races volumes against their members, as the median of interleaved pairs. Needs root.

A stripe over four loop devices, each throttled to one rate by a cgroup, races one of them. A
volume of one device that is not throttled races that device. It writes only to its own devices.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from host import loop_device

MEMBER_RATE = 200_000_000


@contextlib.contextmanager
def throttled(devices: Sequence[Path]) -> Iterator[Path]:
    """Gives a new cgroup in which each device moves MEMBER_RATE in each direction."""
    version1 = Path("/sys/fs/cgroup/blkio")
    group = (version1 if version1.exists() else version1.parent) / f"headrace-{os.getpid()}"
    group.mkdir()
    try:
        for device in devices:
            number = f"{os.major(device.stat().st_rdev)}:{os.minor(device.stat().st_rdev)}"
            for op in ("read", "write"):
                if version1.exists():
                    (group / f"blkio.throttle.{op}_bps_device").write_text(
                        f"{number} {MEMBER_RATE}"
                    )
                else:
                    (group / "io.max").write_text(f"{number} {op[0]}bps={MEMBER_RATE}")
        yield group
    finally:
        group.rmdir()


@dataclass(frozen=True)
class Race:
    headrace: Path
    seconds: float
    pairs: int
    group: Path | None = None

    def rate(self, segment: str, settings: Sequence[str]) -> float:
        def join_group() -> None:
            if self.group:
                (self.group / "cgroup.procs").write_text(str(os.getpid()))

        command = [str(self.headrace), "bench", segment, "--json", "--overwrite", *settings]
        output = subprocess.check_output(
            [*command, "--seconds", str(self.seconds)], preexec_fn=join_group
        )
        return float(json.loads(output)["bytes_per_second"])

    def run(
        self, devices: Sequence[Path], stripe: str, shapes: list[tuple[str, int]], target: float
    ) -> None:
        members = [f"block://{device}" for device in devices]
        with tempfile.TemporaryDirectory() as folder:
            create = [str(self.headrace), "volume", "create", f"{folder}/volume.json", *members]
            subprocess.run([*create, "--stripe", stripe], check=True, stdout=subprocess.DEVNULL)
            for op in ("read", "write"):
                for size, depth in shapes:
                    settings = ["--op", op, "--size", size, "--depth", str(depth)]
                    pairs = [
                        (
                            self.rate(f"volume://{folder}/volume.json", settings),
                            self.rate(members[0], settings),
                        )
                        for _ in range(self.pairs)
                    ]
                    ratios = [volume / member for volume, member in pairs]
                    ratio = statistics.median(ratios)
                    print(
                        f"{len(devices)} x {stripe} stripes, {op:5} {size:>3} x{depth:<3}"
                        f" {statistics.median(volume for volume, _ in pairs) / 1e9:5.2f} GB/s"
                        f"  {ratio:.2f} x one member ({min(ratios):.2f} to {max(ratios):.2f})"
                        f"  target {target}: {'met' if ratio >= target else 'SHORT'}",
                        flush=True,
                    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headrace", type=Path, default=Path("build/release/bin/headrace"))
    parser.add_argument("--pairs", type=int, default=9)
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        devices = [stack.enter_context(loop_device()) for _ in range(4)]
        shapes = [("4k", 1), ("4k", 64), ("64k", 64), ("4M", 8)]
        Race(arguments.headrace, 0.3, arguments.pairs).run(devices[:1], "1M", shapes, 0.97)
        race = Race(arguments.headrace, 1, 3, stack.enter_context(throttled(devices)))
        race.run(devices, "1M", [("16M", 4), ("256k", 256)], 3.6)


if __name__ == "__main__":
    main()
