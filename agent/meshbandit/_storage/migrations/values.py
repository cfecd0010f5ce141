"""Stored records as plain dicts, lists and bytes."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

read = msgspec.msgpack.decode
write = msgspec.msgpack.encode

Record = dict[Any, Any]


def rewritten(value: Any, change: Callable[[Record], Any]) -> Any:
    """A value with every record in it changed, the innermost first.

    >>> rewritten([{"a": {"b": 1}}], lambda record: {**record, "new": 0})
    [{'a': {'b': 1, 'new': 0}, 'new': 0}]
    """
    if isinstance(value, list):
        return [rewritten(each, change) for each in value]
    if isinstance(value, dict):
        return change({key: rewritten(each, change) for key, each in value.items()})
    return value


def numbers_in(array: Record) -> list[Any]:
    """The numbers of a stored array."""
    dtype, _, data = array[b"array"]
    numbers: list[Any] = np.frombuffer(data, dtype).tolist()
    return numbers


def as_array(numbers: list[Any]) -> Record:
    return {b"array": ["<f8", [len(numbers)], np.array(numbers, "<f8").tobytes()]}


def only(record: Record, *names: str) -> Record:
    return {name: record[name] for name in names}


def with_imputed(record: Record) -> Record:
    """Counts of rewards in format 1, where every default reward was the worst value."""
    return {"imputed": record["defaulted"], **record} if "defaulted" in record else record


def with_relative_weights(record: Record) -> Record:
    """An experiment's settings in format 2."""
    return {"relative_weights" if name == "paces" else name: each for name, each in record.items()}
