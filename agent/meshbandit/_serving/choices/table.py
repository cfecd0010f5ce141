"""One experiment's share of the journal's rows."""

from typing import Generic, TypeVar

import msgspec

from meshbandit._storage import Changes, Rows, read_schema

_T = TypeVar("_T")
_END = b"\xff" * 9
_encode = msgspec.msgpack.Encoder().encode


class RowTable(Generic[_T]):
    """Records of one type, under keys that begin with the experiment's number and a letter.

    A record's own key is bytes or a number. Numbers keep their order.
    """

    def __init__(self, rows: Rows, experiment: int, letter: bytes, kind: type[_T]) -> None:
        self._rows, self._prefix = rows, experiment.to_bytes(4) + letter
        self._kind = kind

    def get(self, key: int | bytes) -> _T | None:
        body = self._rows.get(self._key(key))
        return None if body is None else read_schema(body, self._kind)

    def scan(self, first: int, most: int | None) -> list[_T]:
        rows = self._rows.scan(self._key(first), self._key(_END), most)
        return [read_schema(body, self._kind) for _, body in rows]

    def put(self, changes: Changes, key: int | bytes, record: _T | None) -> None:
        """None deletes the row."""
        changes.rows[self._key(key)] = None if record is None else _encode(record)

    def drop_below(self, changes: Changes, key: int) -> None:
        changes.removed_rows.append((self._prefix, self._key(key)))

    def drop_first(self, changes: Changes, most: int) -> bool:
        """False if there was no row left."""
        rows = self._rows.scan(self._prefix, self._key(_END), most)
        changes.rows.update((key, None) for key, _ in rows)
        return bool(rows)

    def _key(self, key: int | bytes) -> bytes:
        return self._prefix + (key if isinstance(key, bytes) else key.to_bytes(6))
