"""The coordinator's port. It answers introductions, and passes ZeroMQ on to the listener.

libzmq cannot share a port with another protocol, nor take over a connection that has been accepted.
So the listener is on a Unix socket, and encrypted bytes are copied to and from it.
"""

import asyncio
import socket
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

from meshbandit._base import InputError
from meshbandit._base.system import Throttle
from meshbandit._mesh.transport.addresses import Endpoint, resolve
from meshbandit._mesh.transport.introduction import MESSAGE_BYTES, REFUSAL, ZEROMQ_MARK, answer_to
from meshbandit._mesh.transport.keys import KeyPair
from meshbandit._mesh.transport.sockets import BACKLOG, KEEPALIVE

_FIRST_WORD_SECONDS = 10.0
_LINGER_SECONDS = 0.5
_CHUNK_BYTES = 2**16


async def open_port(endpoint: Endpoint) -> socket.socket:
    """A listening socket, for a ``Reception``."""
    found = await resolve(endpoint)
    if not found:
        raise InputError(f"--bind {endpoint}: the host name is not known")
    is_ipv6 = found[0].is_ipv6
    try:
        return socket.create_server(
            found[0],
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            backlog=BACKLOG,
            dualstack_ipv6=is_ipv6 and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"cannot listen on {endpoint}: {cause}") from None


class Reception:
    """Serves a port on a thread of its own, as libzmq does, so a busy loop holds nothing up."""

    def __init__(
        self, port: socket.socket, listener: str, key: bytes, holders: Sequence[KeyPair]
    ) -> None:
        """``listener`` is the Unix socket's address. The ``holders`` are told the ``key``."""
        self._listener, self._key, self._holders = listener, key, holders
        self._throttle = Throttle()
        self._loop = asyncio.new_event_loop()
        self._closing = self._loop.create_future()
        self._relays: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(
            target=self._run, args=(port,), name="meshbandit reception", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Close the listener first, so that its last messages are passed on."""
        self._loop.call_soon_threadsafe(self._closing.set_result, None)
        self._thread.join()

    def _run(self, port: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(port))

    async def _serve(self, port: socket.socket) -> None:
        with closing(await asyncio.start_server(self._receive, sock=port, backlog=BACKLOG)):
            await self._closing
        if self._relays:
            await asyncio.wait(self._relays, timeout=_LINGER_SECONDS)

    async def _receive(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
            async with asyncio.timeout(_FIRST_WORD_SECONDS):
                first = await reader.readexactly(1)
                if first != ZEROMQ_MARK:
                    self._introduce(first + await reader.readexactly(MESSAGE_BYTES - 1), writer)
                    return
            _keep_alive(writer)
            inner_reader, inner_writer = await asyncio.open_unix_connection(self._listener)
            inner_writer.write(first)
            relay = asyncio.create_task(_copy(inner_reader, writer))
            self._relays.add(relay)
            relay.add_done_callback(self._relays.discard)
            await _copy(reader, inner_writer)
            await relay

    def _introduce(self, question: bytes, writer: asyncio.StreamWriter) -> None:
        writer.write(answer := answer_to(question, self._holders, self._key))
        if answer == REFUSAL:
            host, *_ = writer.get_extra_info("peername") or ("an unknown address",)
            self._throttle.warn("token", f"refused a connection with a wrong token, from {host}")


def _keep_alive(writer: asyncio.StreamWriter) -> None:
    connection = writer.get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for name, value in zip(
        ("TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT"), KEEPALIVE, strict=True
    ):
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    """Closing the target also ends the copy in the other direction."""
    with closing(target), suppress(OSError):
        while data := await source.read(_CHUNK_BYTES):
            target.write(data)
            await target.drain()
