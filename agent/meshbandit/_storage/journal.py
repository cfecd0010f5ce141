"""A process's state on disk: named parts and a log of events, in one SQLite file."""

import fcntl
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from meshbandit._base import InputError, RunError
from meshbandit._state import Changes, Stored

FORMAT = 1
_APPLICATION_ID = 0x4D424A4C

_SCHEMA = f"""
PRAGMA page_size = 2048;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE parts (name TEXT PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE events (number INTEGER PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL);
"""
_PUT = (
    "INSERT INTO parts VALUES (?, ?, ?)"
    " ON CONFLICT (name) DO UPDATE SET body = excluded.body, checksum = excluded.checksum"
)
_APPEND = "INSERT INTO events (body, checksum) VALUES (?, ?)"


class JournalBusyError(InputError):
    """Another process holds the journal."""


class Journal:
    """Each ``save`` survives kill -9 whole or not at all; with ``durable``, a power cut too."""

    def __init__(self, folder: Path, role: str, *, durable: bool = False) -> None:
        self.path = folder / f"{role}.sqlite"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(folder / f"{role}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise InputError(f"--state {folder}: {error.strerror}") from error
        try:
            self._take_lock(folder, role)
            with self._writing():
                if not self.path.exists():
                    self._create()
            self.stored = self._read()
            with self._writing():
                self._database = self._open(durable)
            self._cursor = self._database.cursor()
        except BaseException:
            os.close(self._lock)
            raise

    def save(self, changes: Changes) -> None:
        execute = self._cursor.execute
        is_several = len(changes.parts) + len(changes.events) + changes.clears_events > 1
        try:
            if is_several:
                execute("BEGIN")
            if changes.clears_events:
                execute("DELETE FROM events")
            for name, body in changes.parts.items():
                execute(_PUT, (name, body, zlib.crc32(body)))
            for body in changes.events:
                execute(_APPEND, (body, zlib.crc32(body)))
            if is_several:
                execute("COMMIT")
        except sqlite3.Error as error:
            raise self._unwritable(error) from error

    def clear(self, keep: dict[str, bytes] | None = None) -> None:
        """Forget a run that has ended, so that it is never resumed."""
        self.stored = Stored(dict(keep or {}))
        with self._writing(), self._database:
            self._database.execute("BEGIN")
            self._database.execute("DELETE FROM parts")
            self._database.execute("DELETE FROM events")
            for name, body in self.stored.parts.items():
                self._database.execute(_PUT, (name, body, zlib.crc32(body)))

    def close(self) -> None:
        self._cursor.close()  # Else its last statement keeps the file open, and locked.
        self._database.close()
        os.close(self._lock)

    def _take_lock(self, folder: Path, role: str) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise JournalBusyError(
                f"--state {folder}: another {role} is using this folder; give each its own"
            ) from None

    def _create(self) -> None:
        # Made aside and renamed, so that a journal without its tables is always a damaged one.
        draft = self.path.with_suffix(".new")
        os.close(os.open(draft, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))  # It holds a key.
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {_SCHEMA} COMMIT;")
        draft.rename(self.path)

    def _open(self, durable: bool) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        return database

    def _read(self) -> Stored:
        """Check everything without writing, so that a damaged file stays as it is."""
        try:
            if self.path.stat().st_size == 0:  # SQLite would take it for a new one.
                raise sqlite3.DatabaseError("the file is empty")
            with closing(
                sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)
            ) as db:
                if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                    raise sqlite3.DatabaseError("it is not a meshbandit journal")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT:
                    raise InputError(f"{self.path}: journal format {version} needs a newer release")
                (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
                parts = db.execute("SELECT * FROM parts").fetchall()
                events = db.execute("SELECT * FROM events ORDER BY number").fetchall()
            if verdict != "ok" or any(zlib.crc32(body) != crc for _, body, crc in parts + events):
                raise sqlite3.DatabaseError("a checksum or its structure is wrong")
        except (sqlite3.Error, TypeError, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorname", None) in ("SQLITE_BUSY", "SQLITE_CANTOPEN"):
                raise InputError(f"{self.path}: cannot read the journal ({error})") from error
            raise InputError(
                f"{self.path}: the journal is damaged ({error}). It was left as it is; move it"
                " away to start afresh"
            ) from error
        return Stored({name: body for name, body, _ in parts}, [body for _, body, _ in events])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: Exception) -> RunError:
        return RunError(
            f"{self.path}: cannot write the journal ({error}). What it holds is intact; free some"
            " disk space or fix the folder, and start again with the same --state"
        )
