"""A process's state on disk: named parts, logs and a table of rows, in an SQLite file."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from enum import Enum
from itertools import chain
from pathlib import Path

import msgspec

from meshbandit._base import InputError, RunError
from meshbandit._base.system import make_folder, not_inherited, now, sync_path
from meshbandit._storage import Changes, Stored, migrations
from meshbandit._storage.disk import journal_file
from meshbandit._storage.disk.disk_rows import DiskRows
from meshbandit._storage.disk.journal_file import FORMAT, PAGE_BYTES, WRITE_BITS, checksum
from meshbandit._storage.disk.tail import Tail
from meshbandit._storage.disk.write_count import WriteCount

_PUT = (
    "INSERT INTO parts VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE"
    " SET body = excluded.body, checksum = excluded.checksum, write = excluded.write"
)
_LOG = "INSERT INTO logs VALUES (?, ?, ?)"
_CLEAR_LOG = "DELETE FROM logs WHERE number >= ? AND number < ?"
_TAIL_WRITES = 1_024  # The transaction that takes them in holds up requests, so they are few.
_SPARE_PAGES = 1_024  # Free pages that the file keeps for reuse. The rest go back to the disk.
_PAGES_FREED_AT_ONCE = 128
# Requests wait for a checkpoint. A row that splits its page logs more than is counted here, so this
# is far below the 2,000 at which SQLite itself makes one, as part of that write.
_PAGES_BEFORE_CHECKPOINT = 150

_Statement = tuple[str, tuple[object, ...]]


class JournalBusyError(InputError):
    """Another process holds the journal."""


class Syncing(Enum):
    """When a journal's owner calls ``sync``."""

    NEVER = 1
    SOON = 2  # Before it sends, but only after it has answered its application.
    BEFORE_ANSWERS = 3


_BEFORE_ANSWERS = Syncing.BEFORE_ANSWERS  # Looking a member up costs as much as a call.


class Journal:
    """The state of one process, which it stores before it sends or acknowledges anything.

    Each ``save`` survives kill -9 whole or not at all; after a ``sync``, a power cut too.
    ``stored`` is what the journal held when it was opened. A journal of an earlier format is
    converted first, in one transaction.
    """

    def __init__(self, folder: Path, role: str, syncing: Syncing = Syncing.NEVER) -> None:
        self.path, self.syncing = folder / f"{role}.sqlite", syncing
        self.last_synced = self._last_synced_commit = -1  # A killed process may have left any.
        self._sync_lock = threading.Lock()
        self._sync_failure: RunError | None = None
        # The first write goes to the database, as it may come after a gap.
        self._tail_room = 0
        self._logged_pages = 0  # Roughly, since ``tidy`` made a checkpoint.
        with ExitStack() as resources:
            resources.enter_context(not_inherited(_lock(folder, role)))
            try:
                self._count = resources.enter_context(
                    closing(WriteCount(folder / f"{role}.writes"))
                )
                if not self.path.exists():
                    self._count.write(0)
                    journal_file.create(self.path)
                self.stored, stored_format, last_in_database = journal_file.read(self.path)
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
            self.stored.rows = self._rows = DiskRows(self._database, self.path)
            # An open cursor's last statement would keep the file open, and locked.
            self._cursor = resources.enter_context(closing(self._database.cursor()))
            if stored_format < FORMAT:
                self._convert(stored_format, role)
            self._resources = resources.pop_all()

    def _convert(self, stored_format: int, role: str) -> None:
        """If it fails, the earlier release can still use the journal."""
        with self._transaction():
            migrations.convert_tables(self._database, stored_format)
            changes = migrations.convert(self.stored, stored_format, role, now())
            self._write(self._statements(changes), changes)
            self._cursor.execute(f"PRAGMA user_version = {FORMAT}")
        self._note_commit()
        self.stored.apply_but_rows(changes)
        with suppress(sqlite3.OperationalError):  # Such a file never shrinks, but it works.
            migrations.allow_shrinking(self._database)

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
        if changes.has_only_logs():
            self.append(changes.logs)
        else:
            self._commit(self._statements(changes), changes)

    def append(self, logs: dict[int, bytes]) -> None:
        """``save``, for changes that only add an entry to each of some logs."""
        if not self._tail_room:
            self._commit(self._statements(changes := Changes(logs=logs)), changes)
            return
        write = self._last_write + 1
        try:
            self._tail.append(write, logs)
            self._finish(write)
        except OSError as error:
            raise self._unwritable(error) from error
        self._tail_room -= 1

    def _finish(self, write: int) -> None:
        """A write whose answer waits for a sync is no loss before then, so ``sync`` counts it."""
        if self.syncing is not _BEFORE_ANSWERS:
            self._count.write(write)
        self._last_write = write

    def clear(self, keep: dict[str, bytes] | None = None) -> None:
        """Forget a run that has ended, so that it is never resumed."""
        self.stored = Stored(dict(keep or {}), rows=self._rows)
        kept = Changes(self.stored.parts, removed_rows=[(b"", b"\xff" * 8)])
        kept.cleared_logs = list(self._tail.logs)
        emptied = [(f"DELETE FROM {table}", ()) for table in ("parts", "logs")]
        self._commit([*emptied, *self._statements(kept)], kept)
        self._run_if_possible("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint")
        self.sync()
        self._tail.make_room(self._last_commit)

    def close(self) -> None:
        with self._resources, suppress(RunError):  # Whoever waits for a sync has been told.
            self.sync()

    def _statements(self, changes: Changes) -> list[_Statement]:
        """The SQL of the next write. It always leaves that write's number in some row."""
        write = self._last_write + 1
        statements: list[_Statement] = []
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
        if not (logs or changes.parts):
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
        has_rows = bool(changes.rows or changes.removed_rows)
        if len(statements) == 1 and not has_rows:
            try:
                self._cursor.execute(*statements[0])  # The usual case, and its own transaction.
            except sqlite3.Error as error:
                raise self._unwritable(error) from error
        else:
            with self._transaction():
                self._write(statements, changes)
            bodies = chain(changes.parts.values(), changes.rows.values())
            self._logged_pages += sum(1 + len(body or b"") // PAGE_BYTES for body in bodies)
        self._note_commit()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._database:  # It commits, or rolls back.
                self._cursor.execute("BEGIN")
                yield
        except sqlite3.Error as error:
            raise self._unwritable(error) from error

    def _write(self, statements: list[_Statement], changes: Changes) -> None:
        for statement in statements:
            self._cursor.execute(*statement)
        if changes.rows or changes.removed_rows:
            self._rows.write(changes)

    def _note_commit(self) -> None:
        """The database now has all that the tail had."""
        self._last_commit = self._last_write + 1
        is_synced = self.syncing is not Syncing.NEVER
        try:
            self._finish(self._last_commit)
            self._tail.logs.clear()
            self._tail.make_room(self._last_synced_commit if is_synced else self._last_commit)
        except OSError as error:
            raise self._unwritable(error) from error
        self._tail_room = _TAIL_WRITES

    @property
    def is_untidy(self) -> bool:
        if self._logged_pages >= _PAGES_BEFORE_CHECKPOINT:
            return True
        (free,) = self._database.execute("PRAGMA freelist_count").fetchone()
        return bool(free > _SPARE_PAGES)

    def tidy(self) -> None:
        """Make a checkpoint, or give a few free pages back to the disk.

        Call it between writes while the journal ``is_untidy``, so that no write takes long.
        """
        if self._logged_pages >= _PAGES_BEFORE_CHECKPOINT:
            self._logged_pages, script = 0, "PRAGMA wal_checkpoint"
        else:
            self._logged_pages += 2 * _PAGES_FREED_AT_ONCE
            script = f"PRAGMA incremental_vacuum({_PAGES_FREED_AT_ONCE})"
        self._run_if_possible(script)

    def _run_if_possible(self, script: str) -> None:
        """For upkeep, which can wait: all that was written is safe without it."""
        with suppress(sqlite3.OperationalError):
            self._database.executescript(script)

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
    # Some builds of SQLite would write zeros over each page that is freed, which takes long.
    database.executescript(f"""
        PRAGMA checkpoint_fullfsync = ON;
        PRAGMA locking_mode = EXCLUSIVE;
        PRAGMA journal_mode = WAL;
        PRAGMA journal_size_limit = {4 * 2**20};
        PRAGMA secure_delete = FAST;
        PRAGMA synchronous = NORMAL;
        PRAGMA wal_autocheckpoint = 2000;
    """)
    return database
