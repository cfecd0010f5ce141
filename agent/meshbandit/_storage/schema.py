"""Stored state with a declared schema, which may hold numpy arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np

from meshbandit._base import MeshbanditError, RunError, blame
from meshbandit._storage.changes import Stored

_S = TypeVar("_S")
_ENCODED = (bytes, msgspec.Raw)
_UNREADABLE = "the journal holds state that this release cannot read"


class Schema(msgspec.Struct, forbid_unknown_fields=True):
    """Base of all stored state. Its field names are the format, so they must never change.

    Write one with ``dumps``. A field that is added later needs a default.
    """


@contextmanager
def resuming() -> Iterator[None]:
    """Around all that rebuilds a process, or a piece of its state, from its journal.

    Each part may fit its schema and yet contradict another, which can raise anything.
    """
    try:
        yield
    except (MeshbanditError, MemoryError):
        raise
    except Exception as error:
        raise RunError(f"{_UNREADABLE}: {blame(error)}") from error


def read_schema(stored: Any, schema: type[_S]) -> _S:
    """State from its bytes, or from the plain values that a field of type ``Any`` was read as.

    >>> from meshbandit._stats import Floats
    >>> from meshbandit._storage import dumps
    >>> class Sums(Schema):
    ...     sums: Floats
    >>> read_schema(dumps(Sums(np.ones(2))), Sums)
    Sums(sums=array([1., 1.]))
    """
    try:
        if isinstance(stored, _ENCODED):
            return _decoder(schema).decode(stored)  # type: ignore[arg-type,no-any-return]
        return msgspec.convert(stored, schema, dec_hook=_to_array)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RunError(f"{_UNREADABLE}: {error}") from None


@cache
def _decoder(schema: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(schema, dec_hook=_to_array)


def read_part(stored: Stored, name: str, schema: Any) -> Any:
    """A part whose types also travel in messages, where an unknown field is ignored.

    In a journal it is an error: what was stored under that name would be lost in silence.
    """
    body = stored.parts[name]
    value = read_schema(body, schema)
    understood = msgspec.msgpack.decode(msgspec.msgpack.encode(value))
    if field := _unknown_field(msgspec.msgpack.decode(body), understood):
        raise RunError(f"{_UNREADABLE}: its part {name!r} has the unknown field {field!r}")
    return value


def _unknown_field(stored: Any, understood: Any) -> str | None:
    if isinstance(stored, dict) and isinstance(understood, dict):
        if unknown := stored.keys() - understood.keys():
            return str(unknown.pop())
        pairs = [(value, understood[key]) for key, value in stored.items()]
    elif isinstance(stored, list) and isinstance(understood, list):
        pairs = list(zip(stored, understood, strict=False))
    else:
        return None
    return next(filter(None, (_unknown_field(*pair) for pair in pairs)), None)


def _to_array(declared: Any, value: Any) -> Any:
    """msgspec reports a ValueError or TypeError from here as invalid data, and names the field."""
    if not isinstance(value, np.ndarray | np.generic):
        if not (isinstance(value, dict) and value.keys() == {b"array"}):
            raise TypeError("expected an array")
        dtype, shape, data = value[b"array"]
        value = np.frombuffer(data, dtype).reshape(shape)
    (expected,) = get_args(get_args(declared)[1])
    if value.dtype != expected:
        raise TypeError(f"expected an array of {np.dtype(expected)}, got {value.dtype}")
    return np.array(value)
