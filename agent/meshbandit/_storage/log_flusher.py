"""Moves a journal's write-ahead log to the disk on a thread, so that checkpoints are short.

SQLite makes a checkpoint inside every thousandth write or so, and begins it by syncing the whole
log. That holds up every request behind it, for several times as long as the rest of the checkpoint.
"""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

_sync = getattr(os, "fdatasync", os.fsync)  # macOS has only the second.


class LogFlusher:
    """Only speed depends on it: SQLite still makes its own syncs, and reports their errors."""

    def __init__(self, journal: Path) -> None:
        self._log = Path(f"{journal}-wal")
        self._thread = ThreadPoolExecutor(1, "meshbandit-flusher")
        self._latest: Future[None] | None = None

    def begin(self) -> None:
        """Start a flush and return at once. One that is under way is enough."""
        if self._latest is None or self._latest.done():
            with suppress(RuntimeError):  # No thread can start, as when Python is exiting.
                self._latest = self._thread.submit(self._flush)

    def close(self) -> None:
        self._thread.shutdown()

    def _flush(self) -> None:
        # Closing a file drops the process's locks on it, but SQLite takes none on its log.
        with suppress(OSError), self._log.open("rb", buffering=0) as log:
            _sync(log.fileno())
