"""Turns the state of pure objects into bytes for a journal, and back."""

from functools import cache
from typing import Any

import msgpack
import msgspec
import numpy as np

_ARRAYS = (np.ndarray, np.generic)
_PLAIN = (*_ARRAYS, int, float, str, bytes, list, tuple, dict, type(None))


class Changes(msgspec.Struct):
    """One transaction. It must be stored before anything that came with it is sent."""

    parts: dict[str, bytes] = {}  # Each replaces its namesake.
    events: list[bytes] = []  # Appended to the log.
    clears_events: bool = False  # The parts now cover all earlier events.

    def __bool__(self) -> bool:
        return bool(self.parts or self.events)


class Stored(msgspec.Struct):
    """All that a journal holds."""

    parts: dict[str, bytes] = {}
    events: list[bytes] = []
    # How many of its last writes the journal has lost, to a damaged log or an old backup. It is
    # said at each opening until the next write. After a power cut it may be too low.
    lost_writes: int = 0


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
