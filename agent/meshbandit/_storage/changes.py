"""Turns the state of pure objects into bytes for a journal, and back."""

from functools import cache
from typing import Any

import msgpack
import msgspec
import numpy as np

from meshbandit._storage.rows import MemoryRows, Rows

_ARRAYS = (np.ndarray, np.generic)
_PLAIN = (*_ARRAYS, int, float, str, bytes, list, tuple, dict, type(None))


class Changes(msgspec.Struct):
    """One transaction. It must be stored before anything that came with it is sent.

    What it removes goes first, and then what it writes.
    """

    parts: dict[str, bytes] = {}  # Each replaces its namesake.
    removed_parts: list[str] = []
    logs: dict[int, bytes] = {}  # Each is appended to the log of that number.
    cleared_logs: list[int] = []
    rows: dict[bytes, bytes | None] = {}  # None deletes the row.
    removed_rows: list[tuple[bytes, bytes]] = []  # Each from its first key up to its second.

    def put(self, name: str, body: bytes | None) -> None:
        """Write a part or, with None, remove it."""
        if body is None:
            self.removed_parts.append(name)
        else:
            self.parts[name] = body

    def has_only_logs(self) -> bool:
        removes = self.removed_parts or self.cleared_logs or self.removed_rows
        return not (removes or self.parts or self.rows)

    def __bool__(self) -> bool:
        return bool(self.logs) or not self.has_only_logs()


class Stored(msgspec.Struct):
    """All that a journal holds. Rows are read when needed, and the rest at the start."""

    parts: dict[str, bytes] = {}
    logs: dict[int, list[bytes]] = {}  # One for each experiment's live choices.
    rows: Rows = msgspec.field(default_factory=MemoryRows)
    # How many of its last writes the journal has lost, to a damaged log or an old backup. It is
    # said at each opening until the next write. After a power cut it may be too low.
    lost_writes: int = 0

    def in_memory(self) -> "Stored":
        """A copy that outlives its journal."""
        rows = MemoryRows(self.rows.scan(b"", b"\xff" * 8))
        logs = {number: list(log) for number, log in self.logs.items()}
        return Stored(dict(self.parts), logs, rows, self.lost_writes)

    def apply(self, changes: Changes) -> None:
        """Do in memory what a journal does on disk."""
        assert isinstance(self.rows, MemoryRows)
        self.apply_but_rows(changes)
        for start, end in changes.removed_rows:
            self.rows.drop(start, end)
        for key, value in changes.rows.items():
            self.rows.put(key, value)

    def apply_but_rows(self, changes: Changes) -> None:
        for name in changes.removed_parts:
            self.parts.pop(name, None)
        for number in changes.cleared_logs:
            self.logs.pop(number, None)
        for number, body in changes.logs.items():
            self.logs.setdefault(number, []).append(body)
        self.parts.update(changes.parts)


def attributes(holder: object) -> dict[str, Any]:
    """The attributes of a policy or planner that are data."""
    return {name: value for name, value in vars(holder).items() if isinstance(value, _PLAIN)}


def dumps(state: Any) -> bytes:
    return _ENCODER.encode(state)


def loads(data: bytes) -> Any:
    return msgpack.unpackb(data, object_hook=_to_array, strict_map_key=False)


@cache
def _type_name(dtype: np.dtype[Any]) -> str:
    if dtype.hasobject:
        raise TypeError("an array of objects cannot be journalled")
    return dtype.str


def _from_array(value: Any) -> Any:
    if not isinstance(value, _ARRAYS):
        raise TypeError(f"a {type(value).__name__} cannot be journalled")
    return {b"array": (_type_name(value.dtype), value.shape, value.tobytes())}


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_from_array)


def _to_array(value: dict[Any, Any]) -> Any:
    if b"array" not in value:
        return value
    dtype, shape, data = value[b"array"]
    return np.frombuffer(data, dtype).reshape(shape).copy()[()]
