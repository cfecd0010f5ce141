"""An ordered table of bytes, for state that is too large to hold in memory or to rewrite whole."""

from bisect import bisect_left, insort
from typing import Protocol

Row = tuple[bytes, bytes]
"""A key and its value."""


class Rows(Protocol):
    """Reads what has been committed. Writes go through ``Changes``, with all other state."""

    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, start: bytes, end: bytes, most: int | None = None) -> list[Row]:
        """The first rows with ``start <= key < end``, in the order of their keys."""


class MemoryRows:
    """``Rows`` with no disk, for simulations."""

    def __init__(self, rows: list[Row] | None = None) -> None:
        self._values = dict(rows or ())
        self._keys = sorted(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MemoryRows) and self._values == other._values

    def __len__(self) -> int:
        return len(self._keys)

    def get(self, key: bytes) -> bytes | None:
        return self._values.get(key)

    def scan(self, start: bytes, end: bytes, most: int | None = None) -> list[Row]:
        first, last = bisect_left(self._keys, start), bisect_left(self._keys, end)
        keys = self._keys[first : last if most is None else min(last, first + most)]
        return [(key, self._values[key]) for key in keys]

    def put(self, key: bytes, value: bytes | None) -> None:
        """None deletes the row."""
        if value is None:
            self.drop(key, key + b"\0")
            return
        if key not in self._values:
            insort(self._keys, key)
        self._values[key] = value

    def drop(self, start: bytes, end: bytes) -> None:
        span = slice(bisect_left(self._keys, start), bisect_left(self._keys, end))
        for key in self._keys[span]:
            del self._values[key]
        del self._keys[span]
