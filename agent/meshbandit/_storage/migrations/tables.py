"""The SQLite tables of earlier journals."""

import sqlite3

from meshbandit._storage.migrations.agent_1 import EVENTS_PREFIX

_CHECKED = "body BLOB NOT NULL, checksum INTEGER NOT NULL"
_EVENTS_AS_PARTS = f"SELECT printf('{EVENTS_PREFIX}%012d', number), body, checksum, 0 FROM events"
# The statements that make the next format from each earlier one.
_STEPS = {
    1: [
        "ALTER TABLE parts ADD COLUMN write INTEGER NOT NULL DEFAULT 0",
        "CREATE TABLE other_write (write INTEGER NOT NULL)",
        "INSERT INTO other_write VALUES (0)",
        f"CREATE TABLE logs (number INTEGER PRIMARY KEY, {_CHECKED})",
        f"CREATE TABLE rows (key BLOB PRIMARY KEY, {_CHECKED}) WITHOUT ROWID",
    ],
    2: ["DROP TABLE events"],  # Only format 1 wrote to it.
}


def view_as_current(database: sqlite3.Connection, stored_format: int) -> None:
    """Let a connection that must not write find today's tables. Temporary names hide the file's."""
    if stored_format == 1:
        database.executescript(f"""
            CREATE TEMP VIEW parts AS SELECT *, 0 AS write FROM main.parts UNION {_EVENTS_AS_PARTS};
            CREATE TEMP VIEW other_write AS SELECT 0 AS write;
            CREATE TEMP TABLE logs (number, body, checksum);
        """)


def convert_tables(database: sqlite3.Connection, stored_format: int) -> None:
    """Give a journal today's tables, inside the caller's transaction."""
    for step, statements in _STEPS.items():
        for statement in statements if step >= stored_format else ():
            database.execute(statement)


def allow_shrinking(database: sqlite3.Connection) -> None:
    """A file of format 1 must be rebuilt before it can give free pages back to the disk."""
    if database.execute("PRAGMA auto_vacuum").fetchone() == (0,):
        database.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
