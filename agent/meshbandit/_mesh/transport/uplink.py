"""The connection to the coordinator, for agents and for an operator's commands."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import zmq

from meshbandit._base import InputError, MeshbanditError, PeerError, RunError, limits
from meshbandit._mesh.messages import Reply, unpack_reply
from meshbandit._mesh.transport.addresses import Endpoint, resolve
from meshbandit._mesh.transport.introduction import (
    NoIntroductionError,
    WrongTokenError,
    ask_for_key,
)
from meshbandit._mesh.transport.keys import Credentials
from meshbandit._mesh.transport.pin import Pin
from meshbandit._mesh.transport.sockets import Dialler, Socket

_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)
_FIRST_REDIAL_SECONDS, _LAST_REDIAL_SECONDS = 3.0, 12.0
_RETRY_SECONDS, _RETRY_AFTER_REFUSAL_SECONDS = 0.25, 1.0


class Uplink:
    """Calls back with each reply, with None when newly connected, and with a refusal.

    Each time that it dials, it asks for the credentials, and is introduced. It dials again after a
    refusal. So it follows a token that is changed in its file.
    """

    def __init__(
        self,
        context: "zmq.Context[Socket]",
        endpoint: Endpoint,
        find_credentials: Callable[[], Credentials],
        route: bytes,
        on_event: Callable[[Reply | MeshbanditError | None], None],
        pin: Pin,
    ) -> None:
        self._context, self._endpoint, self._on_event = context, endpoint, on_event
        self._find_credentials, self._credentials = find_credentials, find_credentials()
        self._route, self._pin = route, pin
        self._unanswered_since: float | None = None
        self._redial_seconds = _FIRST_REDIAL_SECONDS
        self._dialler: Dialler | None = None
        self._dialling = asyncio.create_task(self._dial(0))

    async def _dial(self, delay_seconds: float) -> None:
        while self._dialler is None:
            await asyncio.sleep(delay_seconds)
            with suppress(InputError):  # A token's file may be missing while it is replaced.
                self._credentials = self._find_credentials()
            refusal = None
            for target in await resolve(self._endpoint):
                try:
                    if key := await self._key_at(target):
                        self._connect(target, key)
                        return
                except MeshbanditError as error:  # Another of the name's addresses may do.
                    refusal = error
            delay_seconds = _RETRY_AFTER_REFUSAL_SECONDS if refusal else _RETRY_SECONDS
            if refusal is not None:
                self._on_event(refusal)

    async def _key_at(self, target: Endpoint) -> bytes | None:
        credentials, who = self._credentials, f"the coordinator at {self._endpoint}"
        try:
            key = await ask_for_key(target, credentials.keys)
        except WrongTokenError:
            raise InputError(f"{who} {credentials.if_not_accepted}") from None
        except NoIntroductionError:
            raise RunError(
                f"{who} runs an earlier release, or is no coordinator; learning goes on when all"
                " processes run one release"
            ) from None
        if key is not None and (objection := self._pin.take(key, credentials)):
            raise InputError(f"{who} {objection}")
        return key

    def _connect(self, target: Endpoint, key: bytes) -> None:
        keys, most_bytes = self._credentials.keys, limits.CONTROL_MESSAGE_BYTES
        dialler = self._dialler = Dialler(self._context, keys, key, most_bytes, self._read)
        dialler.socket.routing_id = self._route  # Lets a restarted coordinator speak first.
        dialler.socket.immediate = True  # A status must not go stale in a queue.
        # libzmq never closes a connection that brings data after a newer one has taken over its
        # route (zeromq/libzmq#4407). So what a partition holds up is given up before the redial.
        dialler.socket.tcp_maxrt = round(1_000 * _FIRST_REDIAL_SECONDS)
        dialler.watch(_FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED, self._on_handshake)
        dialler.dial(target, 0)
        self._unanswered_since = None

    def send(self, request: bytes, now: float) -> None:
        """Dropped while there is no connection."""
        if self._dialler is None:
            return
        if self._unanswered_since is None:
            self._unanswered_since = now
        if now - self._unanswered_since > self._redial_seconds:
            self._redial_seconds = min(2 * self._redial_seconds, _LAST_REDIAL_SECONDS)
            self._redial(0)
        else:
            self._dialler.send(request)

    def _redial(self, delay_seconds: float) -> None:
        self.close()
        self._dialling = asyncio.create_task(self._dial(delay_seconds))

    def _read(self) -> None:
        for data in self._dialler.receive() if self._dialler else ():
            self._unanswered_since, self._redial_seconds = None, _FIRST_REDIAL_SECONDS
            try:
                self._on_event(unpack_reply(data))
            except PeerError as error:
                self._on_event(RunError(f"cannot work with the coordinator: {error}"))

    def _on_handshake(self, event: int) -> None:
        if event != zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self._redial(_RETRY_SECONDS)  # The introduction will show the cause.
        elif self._dialler is not None:
            self._dialler.socket.poll(0)  # Lets the socket learn that it can send.
            self._on_event(None)

    def close(self, linger_ms: int = 0) -> None:
        self._dialling.cancel()
        if self._dialler is not None:
            self._dialler.close(linger_ms)
            self._dialler = None
