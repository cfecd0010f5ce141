"""The connection to the coordinator, for agents and for an operator's commands."""

import asyncio
from collections.abc import Callable

import zmq

from meshbandit._base import InputError, MeshbanditError, PeerError, RunError, limits
from meshbandit._protocol import Reply, unpack_reply
from meshbandit._transport.addresses import Endpoint
from meshbandit._transport.keys import token_keys
from meshbandit._transport.sockets import Dialler, Socket

_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_REFUSALS_TO_BELIEVE = 3  # One may be a coordinator that died in the middle of a handshake.
_FIRST_REDIAL_SECONDS, _LAST_REDIAL_SECONDS = 3.0, 12.0


class Uplink:
    """Calls back with each reply, with None when newly connected, and with a refusal."""

    def __init__(
        self,
        context: "zmq.Context[Socket]",
        endpoint: Endpoint,
        token: str,
        route: bytes,
        on_event: Callable[[Reply | MeshbanditError | None], None],
    ) -> None:
        self._context, self._endpoint, self._on_event = context, endpoint, on_event
        self._server, self._keys = token_keys(token)
        self._route = route
        self._attempt = self._refusals = 0
        self._unanswered_since: float | None = None
        self._redial_seconds = _FIRST_REDIAL_SECONDS
        self._probe: asyncio.Task[None] | None = None
        self._dialler = self._dial()

    def _dial(self) -> Dialler:
        dialler = Dialler(
            self._context, self._keys, self._server.public, limits.CONTROL_MESSAGE_BYTES, self._read
        )
        dialler.socket.routing_id = self._route  # Lets a restarted coordinator speak first.
        dialler.socket.immediate = True  # A status must not go stale in a queue.
        dialler.watch(_FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED, self._on_handshake)
        dialler.dial(self._endpoint, self._attempt)
        return dialler

    def send(self, request: bytes, now: float) -> None:
        if self._unanswered_since is None:
            self._unanswered_since = now
        elif now - self._unanswered_since > self._redial_seconds:
            self._attempt, self._unanswered_since = self._attempt + 1, now
            self._redial_seconds = min(2 * self._redial_seconds, _LAST_REDIAL_SECONDS)
            self._dialler.close()
            self._dialler = self._dial()
        self._dialler.send(request)

    def _read(self) -> None:
        for data in self._dialler.receive():
            self._unanswered_since, self._redial_seconds = None, _FIRST_REDIAL_SECONDS
            try:
                self._on_event(unpack_reply(data))
            except PeerError as error:
                self._on_event(RunError(f"cannot work with the coordinator: {error}"))

    def _on_handshake(self, event: int) -> None:
        if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self._refusals = 0
            self._dialler.socket.poll(0)  # Lets the socket learn that it can send.
            self._on_event(None)
            return
        self._refusals += 1
        target = self._dialler.target
        if self._refusals >= _REFUSALS_TO_BELIEVE and target and self._probe is None:
            self._probe = asyncio.create_task(self._confirm_refusal(target))

    async def _confirm_refusal(self, target: Endpoint) -> None:
        """A server hangs up on a wrong key, but so does a port forwarder with nobody behind it.

        Only ZeroMQ opens with this signature (ZMTP 3.0, RFC 23).
        """
        try:
            async with asyncio.timeout(5):
                reader, writer = await asyncio.open_connection(*target)
                try:
                    greeting = await reader.readexactly(10)
                finally:
                    writer.close()
        except (OSError, EOFError):
            greeting = b""
        if greeting.startswith(b"\xff") and self._refusals >= _REFUSALS_TO_BELIEVE:
            self._on_event(
                InputError(
                    f"the coordinator at {self._endpoint} refused the join token: it is wrong"
                )
            )
        self._refusals, self._probe = 0, None

    def close(self, linger_ms: int = 0) -> None:
        if self._probe is not None:
            self._probe.cancel()
        self._dialler.close(linger_ms)
