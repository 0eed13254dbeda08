#!/usr/bin/env python3
"""Races headrace.safetensors, at its defaults, against other loaders and against the disk.

Each rival first gets its best settings. Then all run in turn several times, and each target is
printed with the median of the ratios. Every load is compared with the tensors that were saved.
A peer that is missing or fails is skipped with the reason. It writes only in a folder of its own.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import safetensors_contenders as contenders
from safetensors_worker import (
    Failed,
    Worker,
    extra_memory,
    model,
    time_load,
    time_save,
    torch,
)

import headrace

PEERS = ["fastsafetensors", "InstantTensor", "Run:ai"]
Trial = Callable[[], float]
Times = dict[str, list[float]]


def best_of(name: str, settings: Sequence[Any], run: Callable[[Any], float], tries: int) -> Any:
    """None if no setting works."""
    times = {}
    for index, setting in enumerate(settings):
        label = getattr(setting, "keywords", "" if callable(setting) else setting)
        try:
            samples = [run(setting) for _ in range(tries)]
        except Failed as error:
            print(f"    skipped {name} {label}: {error}")
            continue
        print(f"    tried {name} {label}: " + ", then ".join(f"{each:.3f} s" for each in samples))
        times[index] = min(samples)
    return settings[min(times, key=times.__getitem__)] if times else None


def race(trials: dict[str, Trial], rounds: int, size: int) -> Times:
    times: Times = {name: [] for name in trials}
    for number in range(rounds):
        for name in list(times)[:: -1 if number % 2 else 1]:
            try:
                times[name].append(trials[name]())
            except Failed as error:
                if name not in PEERS:
                    raise
                print(f"    skipped {name}: {error}")
                del times[name]
    for name, samples in times.items():
        median = statistics.median(samples)
        print(
            f"  {name:22} {size / median / 1e9:6.2f} GB/s {median:7.3f} s"
            f" ({min(samples):.3f} to {max(samples):.3f})"
        )
    return times


def judge(times: Times, rival: str, target: float, ours: str = "headrace") -> None:
    if rival not in times:
        print(f"  {ours} / {rival}: not measured")
        return
    ratio = statistics.median(b / a for a, b in zip(times[ours], times[rival], strict=True))
    verdict = "met" if ratio >= target else "MISSED"
    print(f"  {ours} / {rival}: {ratio:.2f}, target {target}: {verdict}")


def evict(path: str) -> None:
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with headrace.Engine() as engine:
        cached = engine.open(path).info().cached_bytes
    if cached is None:
        print("    the kernel does not confirm that the file left the page cache")
    elif cached > 0:
        raise Failed(f"{cached} bytes of {path} stay in the page cache")


@dataclass
class Bench:
    device: str
    size: int
    rounds: int
    folder: str
    workers: dict[str, Worker]

    def checkpoint(self, size: int, name: str = "model") -> str:
        """The reference library writes it, so its data is not aligned in our favour."""
        path = f"{self.folder}/{name}-{size}.safetensors"
        if not os.path.exists(path):
            self.workers["safetensors"].call(
                time_save, contenders.save_reference, path, size, self.device
            )
        return path

    def load(self, name: str, size: int, how: contenders.Load) -> float:
        return float(
            self.workers[name].call(time_load, how, self.checkpoint(size), size, self.device)
        )

    def race_loads(self, names: list[str], size: int) -> Times:
        with open(self.checkpoint(size), "rb") as file:
            while file.read(1 << 24):
                pass
        trials: dict[str, Trial] = {}
        for name in names:
            run = partial(self.load, name, size)
            if best := best_of(name, contenders.CACHED_LOADS[name], run, tries=2):
                trials[name] = partial(run, best)
            elif name not in PEERS:
                raise Failed(f"{name} cannot load")
        return race(trials, 2 * self.rounds + 1, os.path.getsize(self.checkpoint(size)))

    def disk(self, path: str, size: int, write: bool) -> Trial:
        def run(setting: dict[str, int]) -> float:
            return contenders.time_disk(path, size, write, **setting)

        return partial(run, best_of("disk", contenders.DISK_SETTINGS, run, tries=1))

    def cached(self) -> None:
        """Load from the page cache"""
        times = self.race_loads(list(contenders.CACHED_LOADS), self.size)
        for ours in ("headrace", "headrace, new engine"):
            judge(times, "safetensors", 4, ours)
            for peer in PEERS:
                judge(times, peer, 1, ours)
        if peers := [peer for peer in PEERS if peer in times]:
            print("  The aim, against the best peer:")
            judge(times, min(peers, key=lambda peer: statistics.median(times[peer])), 2)

    def small(self) -> None:
        """Load 20,000 tensors of 4 KiB from the page cache"""
        judge(self.race_loads(["headrace", "safetensors"], 0), "safetensors", 2)

    def cold(self) -> None:
        """Load from the disk"""
        # A file of its own: pages that a peer still has mapped cannot be evicted.
        path = self.checkpoint(self.size, "cold")

        def ours() -> float:
            evict(path)
            worker = self.workers["headrace"]
            return float(
                worker.call(time_load, contenders.load_headrace, path, self.size, self.device)
            )

        evict(path)
        disk = self.disk(path, self.size, write=False)
        judge(race({"headrace": ours, "disk": disk}, self.rounds, self.size), "disk", 0.95)

    def save(self) -> None:
        """Save a quarter of the size, flush included; either target suffices"""
        size, path = self.size // 4, f"{self.folder}/saved.safetensors"
        worker = self.workers["headrace"]
        reference = self.workers["safetensors"]

        def check() -> None:
            reference.call(
                time_load, contenders.CACHED_LOADS["safetensors"][0], path, size, self.device
            )

        ours = partial(
            worker.call, time_save, headrace.safetensors.save_file, path, size, self.device
        )
        theirs = partial(
            reference.call, time_save, contenders.save_reference, path, size, self.device
        )
        trials: dict[str, Trial] = {"safetensors": theirs, "headrace": ours}
        trials["disk"] = self.disk(path, size, write=True)
        ours()
        check()
        times = race(trials, self.rounds, size)
        judge(times, "safetensors", 2)
        judge(times, "disk", 0.9)
        stalls = [worker.call(snapshot, path, size, self.device) for _ in range(2)]
        check()
        for stall in stalls:
            print(f"  in the background: returns in {stall:.3f} s, {size / stall / 1e9:.1f} GB/s")

    def memory(self) -> None:
        """Extra memory for a process's first load"""
        path = self.checkpoint(self.size)
        host, gpu = self.workers["memory"].call(
            extra_memory, contenders.load_headrace, path, self.size, self.device
        )
        verdict = "met" if host + gpu <= 256 << 20 else "MISSED"
        print(f"  host {host >> 20} MiB, GPU {gpu >> 20} MiB; the pool may be 256 MiB: {verdict}")


def snapshot(path: str, size: int, device: str) -> float:
    return contenders.time_snapshot(model(size, device), path)


def main() -> None:
    cases = ["cached", "memory", "small", "cold", "save"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0" if torch.cuda.device_count() else "cpu")
    parser.add_argument("--size", default="4GiB", type=headrace.parse_size, help="of 16 MiB steps")
    parser.add_argument("--rounds", default=3, type=int, help="loads from the cache get 2N+1")
    parser.add_argument("--dir", default="/var/tmp", help="a folder on the disk to measure")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    options = parser.parse_args()
    if options.size <= 0 or options.size % (16 << 20) or options.rounds < 1:
        parser.error("--size must be a multiple of 16 MiB, and --rounds at least 1")

    workers = {name: Worker() for name in [*contenders.CACHED_LOADS, "memory"]}
    print(f"{headrace.format_size(options.size)} on {options.device}, PyTorch {torch.__version__}")
    failed = []
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        bench = Bench(options.device, options.size, options.rounds, folder, workers)
        try:
            for case in options.cases:
                start = time.monotonic()
                print(getattr(bench, case).__doc__)
                try:
                    getattr(bench, case)()
                except (Failed, OSError) as error:
                    print(f"  FAILED: {error}")
                    failed.append(case)
                print(f"  (took {time.monotonic() - start:.0f} s)", flush=True)
        finally:
            for worker in workers.values():
                worker.stop()
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
