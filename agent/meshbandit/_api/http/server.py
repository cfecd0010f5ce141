"""An HTTP server whose connections are bounded in number and in idle time.

Each connection takes a file descriptor, and so do the journal and the links to neighbours.
asyncio's own server accepts until none is left, so this one does its accepting itself.
"""

import asyncio
import logging
import socket
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from meshbandit._api.http.messages import Response
from meshbandit._base import limits
from meshbandit._base.system import Throttle, raise_open_files_limit

_CROWDED_IDLE_SECONDS = 1.0  # How long a connection may sit idle while another waits for a place.
_RETRY_SECONDS = 0.01
_SHUTDOWN_SECONDS = 1.0


class BoundedServer(web.Server):
    """Passes each request to one function. Make it on the loop that will run it."""

    def __init__(self, answer: Callable[[web.BaseRequest], Awaitable[Response]]) -> None:
        super().__init__(
            self._handle,
            access_log=None,
            logger=_brief_logger(),
            auto_decompress=False,
            keepalive_timeout=2 * limits.HTTP_IDLE_SECONDS,  # Longer, so ``_sweep`` decides.
        )
        # The other half of the descriptors is for the mesh and the journal.
        self.most_connections = min(limits.HTTP_CONNECTIONS, raise_open_files_limit() // 2)
        self._answer = answer
        self._last_used: OrderedDict[web.RequestHandler, float] = OrderedDict()  # Oldest first.
        self._is_crowded = False
        self._throttle = Throttle()

    @property
    def open_connections(self) -> int:
        return len(self._last_used)

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """Answer on a listening socket for as long as the block runs, and then close it."""
        listener.setblocking(False)
        tasks = [asyncio.create_task(self._accept(listener)), asyncio.create_task(self._sweep())]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            listener.close()
            self.pre_shutdown()
            await self.shutdown(_SHUTDOWN_SECONDS)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._last_used[handler] = time.monotonic()

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._last_used.pop(handler, None)

    async def _handle(self, request: web.BaseRequest) -> Response:
        connection = request.protocol
        if connection in self._last_used:
            self._last_used[connection] = time.monotonic()
            self._last_used.move_to_end(connection)
        response = await self._answer(request)
        if self._is_crowded:
            response.force_close()  # Busy clients take turns with those that wait.
        return response

    async def _accept(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while True:
            connection = None
            try:
                connection, _ = await loop.sock_accept(listener)
                await self._make_room()
                await loop.connect_accepted_socket(self, connection)
                connection = None
            except OSError as error:
                self._throttle.warn("accept", f"cannot accept an HTTP connection: {error}")
                await asyncio.sleep(_RETRY_SECONDS)
            finally:
                if connection is not None:
                    connection.close()

    async def _make_room(self) -> None:
        """Wait for a free place. Further clients wait meanwhile in the kernel's queue."""
        while self.open_connections >= self.most_connections:
            self._is_crowded = True
            self._throttle.warn(
                "crowded",
                f"all {self.most_connections:,} HTTP connections are in use, so idle ones are"
                " being closed and new ones wait",
            )
            if not self._close_oldest(_CROWDED_IDLE_SECONDS):
                await asyncio.sleep(_RETRY_SECONDS)
        self._is_crowded = False

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(limits.HTTP_IDLE_SECONDS / 10)
            while self._close_oldest(limits.HTTP_IDLE_SECONDS):
                pass

    def _close_oldest(self, idle_seconds: float) -> bool:
        """Close the least recently used connection, if it has begun no request for that long."""
        oldest = next(iter(self._last_used), None)
        if oldest is None or time.monotonic() - self._last_used[oldest] < idle_seconds:
            return False
        del self._last_used[oldest]
        if oldest.transport is not None:
            oldest.transport.abort()  # An orderly close would wait for a client that never reads.
        return True


def _brief_logger() -> logging.Logger:
    """aiohttp would log a traceback for every request that is not HTTP."""
    logger, throttle = logging.Logger("meshbandit.http", logging.WARNING), Throttle()

    def shorten(record: logging.LogRecord) -> bool:
        cause = f": {record.exc_info[1]!r:.200}" if record.exc_info else ""
        throttle.warn(None, record.getMessage() + cause)
        return False

    logger.addFilter(shorten)
    return logger
