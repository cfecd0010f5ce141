"""The connection to the coordinator, for agents and for an operator's commands."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import zmq

from meshbandit._base import InputError, MeshbanditError, PeerError, RunError, limits
from meshbandit._protocol import Reply, unpack_reply
from meshbandit._transport.addresses import Endpoint
from meshbandit._transport.keys import Credentials
from meshbandit._transport.sockets import Dialler, Socket

_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
_NOT_ACCEPTED = zmq.EVENT_HANDSHAKE_FAILED_AUTH  # After this one, ZeroMQ does not try again.
_REFUSALS_TO_BELIEVE = 3  # One may be a coordinator that died in the middle of a handshake.
_FIRST_REDIAL_SECONDS, _LAST_REDIAL_SECONDS = 3.0, 12.0


class Uplink:
    """Calls back with each reply, with None when newly connected, and with a refusal.

    It asks for the credentials each time that it dials, and dials again after a refusal. So it
    follows a token that is changed in its file.
    """

    def __init__(
        self,
        context: "zmq.Context[Socket]",
        endpoint: Endpoint,
        find_credentials: Callable[[], Credentials],
        route: bytes,
        on_event: Callable[[Reply | MeshbanditError | None], None],
    ) -> None:
        self._context, self._endpoint, self._on_event = context, endpoint, on_event
        self._find_credentials, self._credentials = find_credentials, find_credentials()
        self._route = route
        self._attempt = self._refusals = 0
        self._unanswered_since: float | None = None
        self._redial_seconds = _FIRST_REDIAL_SECONDS
        self._refusing: asyncio.Task[None] | None = None
        self._dialler = self._dial()

    def _dial(self) -> Dialler:
        keys, server = self._credentials.keys, self._credentials.coordinator_key
        dialler = Dialler(self._context, keys, server, limits.CONTROL_MESSAGE_BYTES, self._read)
        dialler.socket.routing_id = self._route  # Lets a restarted coordinator speak first.
        dialler.socket.immediate = True  # A status must not go stale in a queue.
        # libzmq never closes a connection that brings data after a newer one has taken over its
        # route (zeromq/libzmq#4407). So what a partition holds up is given up before the redial.
        dialler.socket.tcp_maxrt = round(1_000 * _FIRST_REDIAL_SECONDS)
        dialler.watch(_FAILED | _NOT_ACCEPTED | zmq.EVENT_HANDSHAKE_SUCCEEDED, self._on_handshake)
        dialler.dial(self._endpoint, self._attempt)
        return dialler

    def send(self, request: bytes, now: float) -> None:
        if self._unanswered_since is None:
            self._unanswered_since = now
        elif now - self._unanswered_since > self._redial_seconds:
            self._attempt, self._unanswered_since = self._attempt + 1, now
            self._redial_seconds = min(2 * self._redial_seconds, _LAST_REDIAL_SECONDS)
            self._redial()
        self._dialler.send(request)

    def _redial(self) -> None:
        with suppress(InputError):  # A token's file may be missing while it is replaced.
            self._credentials = self._find_credentials()
        self._dialler.close()
        self._dialler = self._dial()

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
        is_refusal = event == _NOT_ACCEPTED or self._refusals >= _REFUSALS_TO_BELIEVE
        if is_refusal and self._refusing is None:
            self._refusing = asyncio.create_task(self._report_refusal(event))

    async def _report_refusal(self, event: int) -> None:
        credentials, target = self._credentials, self._dialler.target
        cause = None
        if event == _NOT_ACCEPTED:
            cause = credentials.if_not_accepted
        elif target and await _speaks_zeromq(target) and self._refusals:
            # A server hangs up on a wrong key, but so does a port forwarder with nobody behind it.
            cause = credentials.if_other_key
        if cause is not None:
            self._on_event(InputError(f"the coordinator at {self._endpoint} {cause}"))
            await asyncio.sleep(_FIRST_REDIAL_SECONDS)
            if self._refusals:
                self._redial()
        self._refusals, self._refusing = 0, None

    def close(self, linger_ms: int = 0) -> None:
        if self._refusing is not None:
            self._refusing.cancel()
        self._dialler.close(linger_ms)


async def _speaks_zeromq(target: Endpoint) -> bool:
    """Whether what listens there opens with ZeroMQ's signature (ZMTP 3.0, RFC 23)."""
    try:
        async with asyncio.timeout(5):
            reader, writer = await asyncio.open_connection(*target)
            try:
                return (await reader.readexactly(10)).startswith(b"\xff")
            finally:
                writer.close()
    except (OSError, EOFError):
        return False
