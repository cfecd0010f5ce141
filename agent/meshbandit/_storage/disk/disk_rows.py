"""The journal's table of rows, which is read when needed and never whole."""

import sqlite3
import zlib
from pathlib import Path

from meshbandit._base import RunError
from meshbandit._storage import Changes, Row

_GET = "SELECT * FROM rows WHERE key = ?"
_SCAN = "SELECT * FROM rows WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"


class DiskRows:
    """``Rows`` in a journal's file. Each row's checksum is checked as it is read."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path

    def get(self, key: bytes) -> bytes | None:
        rows = self._select(_GET, key)
        return rows[0][1] if rows else None

    def scan(self, start: bytes, end: bytes, most: int | None = None) -> list[Row]:
        limit = -1 if most is None else most
        return self._select(_SCAN, start, end, limit)

    def write(self, changes: Changes) -> None:
        """Make the changes, inside the caller's transaction."""
        execute, rows = self._database.executemany, changes.rows.items()
        execute("DELETE FROM rows WHERE key >= ? AND key < ?", changes.removed_rows)
        execute("DELETE FROM rows WHERE key = ?", [(key,) for key, body in rows if body is None])
        execute(
            "INSERT OR REPLACE INTO rows VALUES (?, ?, ?)",
            [(key, body, zlib.crc32(key + body)) for key, body in rows if body is not None],
        )

    def _select(self, query: str, *values: object) -> list[Row]:
        try:
            rows = []
            for key, body, checksum in self._database.execute(query, values).fetchall():
                if zlib.crc32(key + body) != checksum:
                    raise sqlite3.DatabaseError("a checksum is wrong, so the file is damaged")
                rows.append((key, body))
        except (sqlite3.Error, TypeError) as error:
            raise RunError(f"{self._path}: cannot read the journal ({error})") from error
        return rows
