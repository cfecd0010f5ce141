"""Values that each have a part of the journal, which is written only when they change."""

from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from msgspec import msgpack

from meshbandit._storage.schema import read_schema

Key = TypeVar("Key")
Value = TypeVar("Value")


class StoredDict(Mapping[Key, Value], Generic[Key, Value]):
    """A dict of immutable values. However many it holds, a step writes only those it has put."""

    def __init__(self, prefix: str, key_type: Any, value_type: type[Value]) -> None:
        self._prefix = prefix + " "
        self._entry_type = tuple[key_type, value_type]  # type: ignore[valid-type]
        self._values: dict[Key, Value] = {}
        self._changed: set[Key] = set()

    def __getitem__(self, key: Key) -> Value:
        return self._values[key]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def put(self, key: Key, value: Value | None) -> None:
        """None deletes the key."""
        if value is self._values.get(key):
            return
        self._changed.add(key)
        if value is None:
            del self._values[key]
        else:
            self._values[key] = value

    def clear(self) -> None:
        self._changed.update(self._values)
        self._values.clear()

    def changes(self) -> dict[str, bytes | None]:
        """The parts to write since the last call, with None for one to delete."""
        changed, self._changed, values = self._changed, set(), self._values
        return {
            self._prefix + msgpack.encode(key).hex(): (
                msgpack.encode((key, values[key])) if key in values else None
            )
            for key in changed
        }

    def restore(self, parts: Mapping[str, bytes | None]) -> None:
        self._values = dict(
            read_schema(data, self._entry_type)
            for name, data in parts.items()
            if name.startswith(self._prefix)
        )
