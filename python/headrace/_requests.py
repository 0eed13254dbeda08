from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, SupportsIndex

if TYPE_CHECKING:
    from headrace._core import Segment


@dataclass(slots=True, eq=False)
class _Request:
    segment: Segment
    buffer: object = field(repr=False)
    offset: SupportsIndex | str = 0
    checksum: bool = field(default=False, kw_only=True)


class Read(_Request):
    """For Engine.submit: fills all of `buffer` from `offset` in `segment` on."""

    __slots__ = ()


class Write(_Request):
    """For Engine.submit: writes all of `buffer` at `offset` in `segment`."""

    __slots__ = ()
