"""A process's state on disk: named parts, logs and a table of rows, in an SQLite file."""

import fcntl
import os
import sqlite3
import threading
from contextlib import ExitStack, closing, suppress
from enum import Enum
from pathlib import Path

import msgspec

from meshbandit._base import InputError, RunError
from meshbandit._base.system import make_folder, sync_path
from meshbandit._storage import Changes, Stored
from meshbandit._storage.disk import journal_file
from meshbandit._storage.disk.disk_rows import DiskRows
from meshbandit._storage.disk.journal_file import FORMAT, WRITE_BITS, checksum
from meshbandit._storage.disk.tail import Tail
from meshbandit._storage.disk.write_count import WriteCount

_PUT = (
    "INSERT INTO parts VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE"
    " SET body = excluded.body, checksum = excluded.checksum, write = excluded.write"
)
_APPEND = "INSERT INTO events (body, checksum, write) VALUES (?, ?, ?)"
_LOG = "INSERT INTO logs VALUES (?, ?, ?)"
_CLEAR_LOG = "DELETE FROM logs WHERE number >= ? AND number < ?"
_TAIL_WRITES = 1_024  # The transaction that takes them in holds up requests, so they are few.
_SPARE_PAGES = 512  # Free pages that the file keeps for reuse. The rest go back to the disk.

_Statement = tuple[str, tuple[object, ...]]


class JournalBusyError(InputError):
    """Another process holds the journal."""


class Syncing(Enum):
    """When a journal's owner calls ``sync``."""

    NEVER = 1
    SOON = 2  # Before it sends, but only after it has answered its application.
    BEFORE_ANSWERS = 3


class Journal:
    """The state of one process, which it stores before it sends or acknowledges anything.

    Each ``save`` survives kill -9 whole or not at all; after a ``sync``, a power cut too.
    ``stored`` is what the journal held when it was opened. A journal of an earlier format is
    upgraded in the transaction of its first write, so the earlier release can use it until then.
    """

    def __init__(self, folder: Path, role: str, syncing: Syncing = Syncing.NEVER) -> None:
        self.path, self.syncing = folder / f"{role}.sqlite", syncing
        self.last_synced = self._last_synced_commit = -1  # A killed process may have left any.
        self._sync_lock = threading.Lock()
        self._sync_failure: RunError | None = None
        # The first write goes to the database, as it may be an upgrade or come after a gap.
        self._tail_room = 0
        with ExitStack() as resources:
            resources.callback(os.close, _lock(folder, role))
            try:
                self._count = resources.enter_context(
                    closing(WriteCount(folder / f"{role}.writes"))
                )
                if not self.path.exists():
                    self._count.write(0)
                    journal_file.create(self.path)
                self.stored, self._format, last_in_database = journal_file.read(self.path)
                tail = Tail(self.path, last_in_database)
                self._tail = resources.enter_context(closing(tail))
                for log, entries in tail.logs.items():
                    self.stored.logs.setdefault(log, []).extend(entries)
                self._last_commit = last_in_database
                self._last_write = max(tail.last_found, self._count.read())
                self.stored.lost_writes = self._last_write - tail.last_found
                self._count.write(self._last_write)
                self._database = resources.enter_context(closing(_connect(self.path)))
            except (sqlite3.Error, OSError) as error:
                raise self._unwritable(error) from error
            self.stored.rows = self._rows = DiskRows(self._database, self.path, self._format > 1)
            # An open cursor's last statement would keep the file open, and locked.
            self._cursor = resources.enter_context(closing(self._database.cursor()))
            self._resources = resources.pop_all()

    @property
    def last_write(self) -> int:
        return self._last_write

    @property
    def needs_sync(self) -> bool:
        return self.last_synced < self._last_write and self.syncing is not Syncing.NEVER

    def sync(self) -> None:
        """Put every finished write on the disk. Any thread may call it, also during a ``save``.

        SQLite syncs its write-ahead log before a checkpoint and the database after it, so the log
        is the only place where a transaction can be unsynced.
        """
        write = self._last_write
        with self._sync_lock:
            if self._sync_failure is not None:  # A second try could succeed with the data gone.
                raise self._sync_failure
            if write <= self.last_synced or not self.needs_sync:
                return
            write = self._last_write
            commit = self._last_commit  # Read second, so that none before ``write`` is missed.
            try:
                if commit > self._last_synced_commit:
                    sync_path(Path(f"{self.path}-wal"))
                self._tail.sync(after=max(commit, self.last_synced))
                if self.last_synced < 0:
                    sync_path(self.path.parent)
                if self.syncing is Syncing.BEFORE_ANSWERS:
                    self._count.write(write)
            except OSError as error:
                self._sync_failure = self._unwritable(error)
                raise self._sync_failure from error
            self._last_synced_commit, self.last_synced = commit, write

    def save(self, changes: Changes) -> None:
        if self._tail_room and changes.has_only_logs():
            self._append(changes.logs)
        else:
            self._commit(self._statements(changes), changes)

    def _append(self, logs: dict[int, bytes]) -> None:
        write = self._last_write + 1
        try:
            self._tail.append(write, logs)
            self._finish(write)
        except OSError as error:
            raise self._unwritable(error) from error
        self._tail_room -= 1

    def _finish(self, write: int) -> None:
        """A write whose answer waits for a sync is no loss before then, so ``sync`` counts it."""
        if self.syncing is not Syncing.BEFORE_ANSWERS:
            self._count.write(write)
        self._last_write = write

    def clear(self, keep: dict[str, bytes] | None = None) -> None:
        """Forget a run that has ended, so that it is never resumed."""
        self.stored = Stored(dict(keep or {}), rows=self._rows)
        kept = Changes(self.stored.parts, clears_events=True, removed_rows=[(b"", b"\xff" * 8)])
        kept.cleared_logs = list(self._tail.logs)
        emptied = [(f"DELETE FROM {table}", ()) for table in ("parts", "logs")]
        self._commit([*emptied, *self._statements(kept)], kept)
        self.sync()
        self._tail.make_room(self._last_commit)

    def close(self) -> None:
        with self._resources, suppress(RunError):  # Whoever waits for a sync has been told.
            self.sync()

    def _statements(self, changes: Changes) -> list[_Statement]:
        """The SQL of the next write. It always leaves that write's number in some row."""
        write = self._last_write + 1
        statements: list[_Statement] = []
        if changes.clears_events:
            statements.append(("DELETE FROM events", ()))
        for name in changes.removed_parts:
            statements.append(("DELETE FROM parts WHERE name = ?", (name,)))
        for log in changes.cleared_logs:
            statements.append((_CLEAR_LOG, (log << WRITE_BITS, (log + 1) << WRITE_BITS)))
        logs = self._new_entries(changes)
        for log, entries in logs.items():
            body = msgspec.msgpack.encode(entries)
            statements.append((_LOG, (log << WRITE_BITS | write, body, checksum(body, write))))
        for name, body in changes.parts.items():
            statements.append((_PUT, (name, body, checksum(body, write), write)))
        for body in changes.events:
            statements.append((_APPEND, (body, checksum(body, write), write)))
        if not (logs or changes.parts or changes.events):
            statements.append(("UPDATE other_write SET write = ?", (write,)))
        return statements

    def _new_entries(self, changes: Changes) -> dict[int, list[bytes]]:
        """By log, what the database lacks: the entries in the tail, and then this write's."""
        in_tail = self._tail.logs.items()
        logs = {log: entries for log, entries in in_tail if log not in changes.cleared_logs}
        for log, entry in changes.logs.items():
            logs[log] = [*logs.get(log, ()), entry]
        return logs

    def _commit(self, statements: list[_Statement], changes: Changes) -> None:
        execute, was_old = self._cursor.execute, self._format < FORMAT
        has_rows = bool(changes.rows or changes.removed_rows)
        try:
            if len(statements) == 1 and not (was_old or has_rows):
                execute(*statements[0])  # The usual case, which is its own transaction.
            else:
                execute("BEGIN")
                if was_old:
                    journal_file.upgrade(self._database, self._format)
                for statement in statements:
                    execute(*statement)
                if has_rows:
                    self._rows.write(changes)
                execute("COMMIT")
                self._format, self._rows.exists = FORMAT, True
            self._last_commit = self._last_write + 1
            self._finish(self._last_commit)
            self._tail.logs.clear()
            is_synced = self.syncing is not Syncing.NEVER
            self._tail.make_room(self._last_synced_commit if is_synced else self._last_commit)
        except (sqlite3.Error, OSError) as error:
            with suppress(sqlite3.Error):
                self._database.rollback()
            raise self._unwritable(error) from error
        self._tail_room = _TAIL_WRITES
        if was_old or has_rows:
            with suppress(sqlite3.OperationalError):  # The write is safe, and this can wait.
                self._shrink()

    def _shrink(self) -> None:
        """Give free pages back to the disk. A file of format 1 must first be rebuilt for that."""
        database = self._database
        if database.execute("PRAGMA auto_vacuum").fetchone() == (0,):
            database.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        (free,) = database.execute("PRAGMA freelist_count").fetchone()
        if free > 2 * _SPARE_PAGES:
            database.executescript(
                f"PRAGMA incremental_vacuum({free - _SPARE_PAGES}); PRAGMA wal_checkpoint"
            )

    def _unwritable(self, error: Exception) -> RunError:
        return RunError(
            f"{self.path}: cannot write the journal ({error}). What it holds is intact; free some"
            " disk space or fix the folder, and start again with the same --state"
        )


def _lock(folder: Path, role: str) -> int:
    """Take the folder for this process, until the descriptor that is returned is closed."""
    try:
        make_folder(folder)
        lock = os.open(folder / f"{role}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise InputError(f"--state {folder}: {error.strerror}") from error
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise JournalBusyError(
            f"--state {folder}: another {role} is using this folder; give each its own"
        ) from None
    return lock


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    # On macOS a plain fsync stops at the disk's cache. Checkpoints must get past it for the file
    # to stay readable after a power cut. Commits are synced by ``Journal.sync``.
    database.executescript(f"""
        PRAGMA checkpoint_fullfsync = ON;
        PRAGMA locking_mode = EXCLUSIVE;
        PRAGMA journal_mode = WAL;
        PRAGMA journal_size_limit = {4 * 2**20};
        PRAGMA synchronous = NORMAL;
    """)
    return database
