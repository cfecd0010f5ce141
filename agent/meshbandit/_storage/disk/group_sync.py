"""Holds back answers and messages until the writes before them are synced."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from meshbandit._base import RunError
from meshbandit._base.system import Worker
from meshbandit._storage.disk.journal import Journal


class GroupSync:
    """Syncs a journal on a thread of its own. All that is written meanwhile shares the next sync.

    Make it, and call it, on the event loop. Without a journal that syncs, nothing waits.
    """

    def __init__(self, journal: Journal | None, on_failure: Callable[[Exception], None]) -> None:
        self._journal, self._on_failure = journal, on_failure
        self._worker = Worker("sync")
        # Each with the last write that it waits for.
        self._waiting: deque[tuple[int, Callable[[], None] | asyncio.Future[None]]] = deque()
        self._is_syncing = False
        self._failure: Exception | None = None

    @property
    def is_behind(self) -> bool:
        """Whether something that is to be sent or answered now must wait."""
        journal = self._journal
        return bool(self._waiting) or (journal is not None and journal.needs_sync)

    def then(self, action: Callable[[], None]) -> None:
        """Act once all that has been written is synced, and after earlier actions."""
        if self.is_behind:
            self._hold(action)
        else:
            action()

    async def wait(self) -> None:
        """Return once all that has been written is synced, or raise."""
        if self.is_behind:
            self._hold(synced := asyncio.get_running_loop().create_future())
            await synced

    def start(self) -> None:
        """Begin a sync if one is needed, and do not wait for it."""
        if self._journal is not None and self.is_behind and not self._is_syncing:
            self._is_syncing = True
            self._worker.submit(self._journal.sync, self._on_synced)

    def close(self) -> None:
        """Sync what is left, and do all that waited for it."""
        self._worker.close()
        self._is_syncing = True  # The worker takes no more.
        if self._journal is not None and self.is_behind:
            try:
                self._journal.sync()
            except RunError as error:
                self._fail(error)
            self._release()

    def _hold(self, waiter: Callable[[], None] | asyncio.Future[None]) -> None:
        assert self._journal is not None
        self._waiting.append((self._journal.last_write, waiter))
        if self._failure is None:
            self.start()
        else:
            self._fail(self._failure)

    def _on_synced(self, failure: Exception | None) -> None:
        self._is_syncing = False
        if failure is not None:
            self._fail(failure)
            return
        self._release()
        if self._waiting:
            self.start()

    def _release(self) -> None:
        assert self._journal is not None
        while self._waiting and self._waiting[0][0] <= self._journal.last_synced:
            _, waiter = self._waiting.popleft()
            if isinstance(waiter, asyncio.Future):
                with suppress(asyncio.InvalidStateError):  # It was cancelled.
                    waiter.set_result(None)
            else:
                waiter()

    def _fail(self, failure: Exception) -> None:
        """Nothing that waits may be sent or answered, now or later."""
        self._failure, waiting, self._waiting = failure, self._waiting, deque()
        for _, waiter in waiting:
            if isinstance(waiter, asyncio.Future) and not waiter.done():
                waiter.set_exception(failure)
        self._on_failure(failure)
