"""Moves bytes between GPU or host memory and files or raw NVMe devices.

with headrace.Engine() as engine:
    disk = engine.open("kv.bin", "w", size="1GiB")
    disk.write(tensor, offset=0).wait()
    disk.flush()
"""

from headrace import safetensors
from headrace._core import (
    Batch,
    Diagnosis,
    Engine,
    Explanation,
    Result,
    RouteChoice,
    Segment,
    SegmentInfo,
    __version__,
    crc32c,
    crc32c_combine,
    create_volume,
    diagnose,
    empty,
    format_size,
    parse_size,
)
from headrace._errors import Error, TimedOut
from headrace._requests import Read, Write

__all__ = [
    "Batch",
    "Diagnosis",
    "Engine",
    "Error",
    "Explanation",
    "Read",
    "Result",
    "RouteChoice",
    "Segment",
    "SegmentInfo",
    "TimedOut",
    "Write",
    "__version__",
    "crc32c",
    "crc32c_combine",
    "create_volume",
    "diagnose",
    "empty",
    "format_size",
    "parse_size",
    "safetensors",
]
