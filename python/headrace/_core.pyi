import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, Final, Literal, SupportsIndex, TypeAlias, TypedDict, overload

from typing_extensions import Self, Unpack

from headrace._errors import Error
from headrace._requests import Read, Write

# A PyTorch tensor, or anything with the buffer protocol, the CUDA array interface or DLPack. No
# type covers them all: NumPy's stubs declare the buffer protocol only from Python 3.12 on.
_Buffer: TypeAlias = object
# A stream of PyTorch, CuPy or cuda.core, or its handle.
_Stream: TypeAlias = object
_Size: TypeAlias = SupportsIndex | str
_Name: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_Integers: TypeAlias = Iterable[SupportsIndex] | SupportsIndex

class _BatchOptions(TypedDict, total=False):
    priority: Literal["high", "normal", "low"]
    deadline: float | None
    stream: _Stream | None
    checksum: bool

__version__: str

class Engine:
    def __init__(
        self,
        *,
        transports: Iterable[str] | None = None,
        routes: Sequence[Mapping[str, object]] | str | None = None,
        staging: _Size | None = None,
        threads: int | None = None,
        metrics: bool | None = None,
        log: Literal["off", "warning", "info"] | None = None,
        trace: _Name | None = None,
        config: _Name | None = None,
    ) -> None: ...
    def open(
        self,
        name: _Name,
        mode: Literal["r", "r+", "w"] = "r",
        *,
        size: _Size | None = None,
        overwrite: bool = False,
        strict_alignment: bool = False,
        cache: Literal["auto", "bypass", "use"] = "auto",
    ) -> Segment: ...
    def submit(
        self, requests: Iterable[Read | Write], **options: Unpack[_BatchOptions]
    ) -> Batch: ...
    def explain(self, request: Read | Write) -> Explanation: ...
    @overload
    def metrics(self, format: Literal["dict"] = "dict") -> dict[str, Any]: ...
    @overload
    def metrics(self, format: Literal["json", "prometheus"]) -> str: ...
    def register(self, buffer: _Buffer) -> None: ...
    def unregister(self, buffer: _Buffer) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *args: object) -> None: ...

class Segment:
    @property
    def name(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def alignment(self) -> int: ...
    def info(self) -> SegmentInfo: ...
    def overlaps(self, other: Segment) -> bool: ...
    def read(
        self, buffer: _Buffer, offset: _Size = 0, **options: Unpack[_BatchOptions]
    ) -> Batch: ...
    def write(
        self, buffer: _Buffer, offset: _Size = 0, **options: Unpack[_BatchOptions]
    ) -> Batch: ...
    def readv(
        self,
        buffer: _Buffer,
        offsets: _Integers,
        lengths: _Integers,
        buffer_offsets: _Integers,
        **options: Unpack[_BatchOptions],
    ) -> Batch: ...
    def writev(
        self,
        buffer: _Buffer,
        offsets: _Integers,
        lengths: _Integers,
        buffer_offsets: _Integers,
        **options: Unpack[_BatchOptions],
    ) -> Batch: ...
    def flush(self) -> None: ...
    def resize(self, size: _Size) -> None: ...
    def discard(self, offset: _Size, length: _Size) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *args: object) -> None: ...

class Batch:
    @property
    def size(self) -> int: ...
    def wait(self, timeout: float | None = None, *, stream: _Stream | None = None) -> None: ...
    def done(self) -> bool: ...
    def cancel(self) -> None: ...
    def results(self) -> list[Result]: ...
    def result(self, index: SupportsIndex) -> Result: ...
    def fileno(self) -> int: ...
    def on_done(self, callback: Callable[[Batch], object]) -> None: ...
    def __await__(self) -> Generator[Any]: ...

class Result:
    @property
    def ok(self) -> bool: ...
    @property
    def bytes(self) -> int: ...
    @property
    def transport(self) -> str: ...
    @property
    def buffering(self) -> str: ...
    @property
    def crc32c(self) -> int | None: ...
    @property
    def error(self) -> Error | None: ...

class SegmentInfo:
    name: Final[str]
    kind: Final[str]
    size: Final[int]
    alignment: Final[int]
    memory_alignment: Final[int]
    direct_io: Final[bool]
    users: Final[list[str]]
    signatures: Final[list[str]]
    holders: Final[list[str]]
    model: Final[str]
    serial: Final[str]
    stable_id: Final[str]
    nvme_transport: Final[str]
    nvme_subsystem: Final[str]
    nvme_paths: Final[list[str]]
    numa_node: Final[int | None]
    discard_zeroes: Final[bool]
    cached_bytes: Final[int | None]
    transport: Final[str]
    route: Final[list[RouteChoice]]
    stripe: Final[int]
    members: Final[list[SegmentInfo]]

class RouteChoice:
    transport: Final[str]
    passed_over_because: Final[str]
    mode: Final[str]

class Explanation:
    segment: Final[str]
    memory: Final[str]
    rule: Final[str]
    transport: Final[str]
    staged: Final[bool]
    buffering: Final[str]
    route: Final[list[RouteChoice]]

class Diagnosis:
    kind: Final[str]
    name: Final[str]
    usable: Final[bool]
    detail: Final[str]
    remedy: Final[str]

class HostMemory: ...

class Mailbox:
    def __init__(self) -> None: ...
    def fileno(self) -> int: ...
    def watch(self, batch: Batch, token: int) -> None: ...
    def take(self) -> list[int]: ...

def empty(nbytes: _Size) -> memoryview: ...
def create_volume(
    descriptor: _Name, members: Iterable[_Name], *, stripe: _Size = 0, overwrite: bool = False
) -> str: ...
def crc32c(buffer: _Buffer, before: int = 0) -> int: ...
def crc32c_combine(first: int, second: int, second_length: int) -> int: ...
def parse_size(text: str) -> int: ...
def format_size(nbytes: int) -> str: ...
def diagnose() -> list[Diagnosis]: ...
def run_command(arguments: list[str]) -> int: ...

# For headrace.safetensors.

class _Checkpoint:
    def __init__(
        self, engine: Engine, name: object, names: Iterable[str] | None, cache: str
    ) -> None: ...
    def tensors(self) -> dict[str, tuple[str, tuple[int, ...], int]]: ...
    def metadata(self) -> dict[str, str]: ...
    def load(
        self, cuts: object, empty: object, empty_like: object, address: object
    ) -> dict[str, Any]: ...

class _Snapshot:
    def __init__(
        self, engine: Engine, name: object, entries: object, metadata: object, overwrite: bool
    ) -> None: ...
    def save(self) -> None: ...

def _save_tensors(
    engine: Engine, name: object, entries: object, metadata: object, overwrite: bool
) -> None: ...
