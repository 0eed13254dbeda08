"""Loads and saves checkpoints in the safetensors format, on files and on devices.

tensors = headrace.safetensors.load_file("model.safetensors", device="cuda")
headrace.safetensors.save_file(model.state_dict(), "model.safetensors")
"""

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from headrace import _core, _frameworks
from headrace._core import Engine
from headrace._errors import Error
from headrace._pending_save import PendingSave

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

__all__ = [
    "Header",
    "PendingSave",
    "Slice",
    "Split",
    "TensorInfo",
    "load_file",
    "read_header",
    "save_file",
    "save_file_in_background",
]


@dataclass(frozen=True)
class Slice:
    """The indices from `start` up to `stop` along the dimension `dim`."""

    dim: int
    start: int
    stop: int


@dataclass(frozen=True)
class Split:
    """The share of `rank` when the dimension `dim` is cut into `ranks` equal ones."""

    dim: int
    rank: int
    ranks: int


@dataclass(frozen=True)
class TensorInfo:
    """A stored tensor. `dtype` is as the format spells it, such as 'BF16'."""

    dtype: str
    shape: tuple[int, ...]
    nbytes: int


@dataclass(frozen=True)
class Header:
    """What a checkpoint holds."""

    tensors: dict[str, TensorInfo]
    metadata: dict[str, str]


def load_file(
    filename: "StrOrBytesPath",
    device: Any = "cpu",
    *,
    framework: Literal["torch", "pt", "numpy", "np"] = "torch",
    names: Iterable[str] | None = None,
    slices: Mapping[str, Slice | Split] | None = None,
    cache: Literal["auto", "bypass", "use"] = "auto",
    engine: Engine | None = None,
) -> dict[str, Any]:
    """Reads a checkpoint straight into new tensors, each with memory of its own.

    `filename` is a file, the index file of shards, a folder with one of those, or a segment such as
    'block:///dev/nvme1n1'. `device` is as for PyTorch. `names` chooses tensors, and `slices` says
    what part to load of some of them. `cache` is as for `Engine.open`.
    """
    allocator = _frameworks.allocator(framework, device)
    chosen = None if names is None else _name_set(names)
    cuts = {
        name: _cut(name, cut)
        for name, cut in (slices or {}).items()
        if chosen is None or name in chosen
    }
    checkpoint = _core._Checkpoint(_engine(engine), filename, chosen, cache)
    return checkpoint.load(cuts, *allocator)


def read_header(filename: "StrOrBytesPath", *, engine: Engine | None = None) -> Header:
    """Checks a checkpoint as `load_file` does, and lists its tensors without reading them."""
    checkpoint = _core._Checkpoint(_engine(engine), filename, None, "auto")
    tensors = {name: TensorInfo(*facts) for name, facts in checkpoint.tensors().items()}
    return Header(tensors, checkpoint.metadata())


def save_file(
    tensors: Mapping[str, Any],
    filename: "StrOrBytesPath",
    metadata: Mapping[str, str] | None = None,
    *,
    overwrite: bool = False,
    engine: Engine | None = None,
) -> None:
    """Saves tensors and arrays from any mix of host and GPU memory, durably.

    An existing file is replaced atomically. `overwrite` allows saving on a device that has a file
    system or another signature. Tensors that share memory are each stored in full.
    """
    entries = _frameworks.entries(tensors)
    _core._save_tensors(_engine(engine), filename, entries, metadata, overwrite)


def save_file_in_background(
    tensors: Mapping[str, Any],
    filename: "StrOrBytesPath",
    metadata: Mapping[str, str] | None = None,
    *,
    overwrite: bool = False,
    engine: Engine | None = None,
) -> PendingSave:
    """As `save_file`, but returns once it has a snapshot, so that the tensors may change again.

    The snapshot takes host memory of the tensors' total size, until the save has ended. The process
    does not exit before that, and a later save to the same name waits for it. If you pass an
    `engine`, wait before you close it.
    """
    entries = _frameworks.entries(tensors)
    snapshot = _core._Snapshot(_engine(engine), filename, entries, metadata, overwrite)
    return PendingSave(snapshot.save, os.fsdecode(filename))


@functools.cache
def _default_engine() -> Engine:
    return Engine()


os.register_at_fork(after_in_child=_default_engine.cache_clear)


def _engine(given: Engine | None) -> Engine:
    return _default_engine() if given is None else given


def _name_set(names: Iterable[str]) -> dict[str, None]:
    if isinstance(names, str):
        raise Error("invalid_argument", f"names must be a collection, such as [{names!r}]")
    return dict.fromkeys(names)


def _cut(name: str, cut: object) -> tuple[bool, int, int, int]:
    if isinstance(cut, Slice):
        return False, cut.dim, cut.start, cut.stop
    if isinstance(cut, Split):
        return True, cut.dim, cut.rank, cut.ranks
    raise Error("invalid_argument", f"slices[{name!r}] must be a Slice or a Split, not {cut!r}")
