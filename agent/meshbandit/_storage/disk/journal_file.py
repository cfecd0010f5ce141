"""The SQLite file of a journal: its tables, and how it is made and checked."""

import os
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from meshbandit._base import InputError
from meshbandit._storage import Stored, migrations

FORMAT = 3
TAIL_SUFFIXES = ("-tail", "-tail2")
WRITE_BITS = 40
PAGE_BYTES = 2_048
_APPLICATION_ID = 0x4D424A4C
_CHECKED_WHOLE_BYTES = 64 * 2**20  # In a larger file, rows are checked only as they are read.

# A row carries the number of the write that made it. One counter for the whole journal would add a
# page to every write.
_TABLES = """
    CREATE TABLE parts (
        name TEXT PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL, write INTEGER NOT NULL
    );
    -- The number of the last write that made no part and no entry of a log.
    CREATE TABLE other_write (write INTEGER NOT NULL);
    INSERT INTO other_write VALUES (0);
    -- A list of entries. Its number is that of its log, and then WRITE_BITS bits for its write's.
    CREATE TABLE logs (number INTEGER PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE rows
        (key BLOB PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL) WITHOUT ROWID;
"""

# SQLite's primary result codes that speak of a file's content. The others speak of its
# surroundings: a full disk, a lock, permissions. SQLITE_ERROR is what a missing table gives.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Contents(NamedTuple):
    """What was read from a journal's file."""

    stored: Stored
    format: int
    last_write: int


def checksum(body: bytes, write: int) -> int:
    """The CRC-32 of a row, which starts from the low 32 bits of its write's number."""
    return zlib.crc32(body, write & 0xFFFFFFFF)


def create(path: Path) -> None:
    """Make an empty journal aside and rename it, so that one without tables is always damaged."""
    for suffix in ("-wal", "-journal", *TAIL_SUFFIXES):
        # A journal that was moved away may have left these, which must not be applied to ours.
        if (leftover := Path(f"{path}{suffix}")).exists():
            leftover.replace(f"{leftover}.old")
    draft = path.with_suffix(".new")
    os.close(os.open(draft, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))  # It will hold a key.
    with closing(sqlite3.connect(draft, isolation_level=None)) as database:
        database.executescript(
            f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL;"
            "PRAGMA journal_mode = OFF; PRAGMA fullfsync = ON;"
            f"BEGIN; PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
            f"{_TABLES} COMMIT"
        )
    draft.rename(path)


def read(path: Path) -> Contents:
    """Read and check everything. A damaged file is refused, and stays as it is."""
    try:
        if path.stat().st_size == 0:  # SQLite would take it for a new one.
            raise sqlite3.DatabaseError("the file is empty")
        # A kill during the switch to the write-ahead log leaves a rollback journal, which only a
        # connection that may write can undo. Otherwise it must not: closing it rewrites the file.
        mode = "rw" if Path(f"{path}-journal").exists() else "ro"
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True)) as db:
            return _read_checked(db, path)
    except (sqlite3.Error, TypeError, UnicodeDecodeError, msgspec.DecodeError) as error:
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE:
            raise InputError(
                f"{path}: the journal is damaged ({error}). It was left as it is; move it away to"
                " start afresh"
            ) from error
        raise InputError(
            f"{path}: cannot read the journal ({error}). Keep it: check the disk space, the"
            " folder's permissions and other programs that use the file, and start again"
        ) from error


def _read_checked(database: sqlite3.Connection, path: Path) -> Contents:
    execute = database.execute
    if execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
        raise sqlite3.DatabaseError("it is not a meshbandit journal")
    (version,) = execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise InputError(f"{path}: journal format {version} needs a newer release")
    migrations.view_as_current(database, version)
    is_small = path.stat().st_size < _CHECKED_WHOLE_BYTES
    scopes = ["1"] if is_small else ["parts", "logs"]
    is_sound = all(execute(f"PRAGMA quick_check({each})").fetchone() == ("ok",) for each in scopes)
    parts = execute("SELECT name, body, checksum, write FROM parts").fetchall()
    query = f"SELECT number >> {WRITE_BITS}, body, checksum, number % {2**WRITE_BITS} FROM logs"
    entries = execute(f"{query} ORDER BY number").fetchall()
    rows = parts + entries
    if not is_sound or any(checksum(body, write) != crc for _, body, crc, write in rows):
        raise sqlite3.DatabaseError("a checksum or its structure is wrong")
    (other_write,) = execute("SELECT write FROM other_write").fetchone()
    stored = Stored({name: body for name, body, *_ in parts})
    for log, body, *_ in entries:
        stored.logs.setdefault(log, []).extend(msgspec.msgpack.decode(body, type=list[bytes]))
    return Contents(stored, version, max([other_write, *(write for *_, write in rows)]))
