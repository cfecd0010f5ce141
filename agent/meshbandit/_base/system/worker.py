"""A thread for work that waits on the disk, so that the event loop does not."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

Work = Callable[[], None]
OnDone = Callable[[Exception | None], None]


class Worker:
    """Does one piece of work after another. Make it, and call it, on the event loop.

    asyncio's own executor refuses work once the main thread has ended, and an application's other
    threads may go on making choices after that.
    """

    def __init__(self, name: str) -> None:
        import asyncio  # Commands that have no event loop import this folder too.

        self._loop = asyncio.get_running_loop()
        self._queue: SimpleQueue[tuple[Work, OnDone] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name=f"meshbandit {name}", daemon=True)
        self._is_closed = False

    def submit(self, work: Work, on_done: OnDone) -> None:
        """``on_done`` is called on the loop, with the error if there was one."""
        if self._thread.ident is None:
            self._thread.start()
        self._queue.put((work, on_done))

    def close(self) -> None:
        """Wait for the work that was submitted. Nothing is called back after this."""
        self._is_closed = True
        if self._thread.is_alive():
            self._queue.put(None)
            self._thread.join()

    def _run(self) -> None:
        for work, on_done in iter(self._queue.get, None):
            failure = None
            try:
                work()
            except Exception as error:
                failure = error
            self._loop.call_soon_threadsafe(self._report, on_done, failure)

    def _report(self, on_done: OnDone, failure: Exception | None) -> None:
        if not self._is_closed:
            on_done(failure)
