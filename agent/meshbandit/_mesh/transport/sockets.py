"""ZeroMQ sockets on an asyncio loop, always with CURVE: one kind listens, the other dials.

They use ``add_reader`` and not ``zmq.asyncio``, which costs twice the CPU and loses a message when
a receive is cancelled. ZeroMQ's descriptor is edge-triggered: whoever reads must read until nothing
is left, and must look again after sending on the same socket.
"""

import asyncio
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import zmq
from zmq.backend import Frame as RawFrame
from zmq.backend import Socket as RawSocket
from zmq.utils.monitor import parse_monitor_message

from meshbandit._base import InputError, limits
from meshbandit._base.system import Throttle, port_not_inherited
from meshbandit._mesh.transport.addresses import Endpoint, parse, resolve
from meshbandit._mesh.transport.keys import KeyPair

Socket = zmq.Socket[bytes]

BACKLOG = 1_024
# A partition leaves half-open connections. By default, the probes take 11 minutes.
KEEPALIVE = 30, 10, 3  # Seconds before the first probe, seconds between two, and their number.

_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)
_QUEUE_MESSAGES = 4 * limits.UNACKNOWLEDGED_MESSAGES
_BURST_MESSAGES = 1_000  # Then other work gets a turn, even under a flood.
_BLOCK_MS = 20
_property: Callable[..., Any] = RawFrame.get
_send, _receive = RawSocket.send, RawSocket.recv  # Without pyzmq's wrappers for draft features.


def new_context() -> "zmq.Context[Socket]":
    """Make it after any fork."""
    context: zmq.Context[Socket] = zmq.Context()
    context.max_sockets = 2 * limits.SOCKET_AGENTS
    return context


class _Watched:
    """A socket whose input calls back."""

    def __init__(self, socket: Socket, on_input: Callable[[], None] | None) -> None:
        self.socket, self._on_input = socket, on_input
        self._loop = asyncio.get_running_loop()
        self._descriptor, self._process = socket.fileno(), os.getpid()
        if on_input is not None:
            self._loop.add_reader(self._descriptor, self._call_back)
            self.look_again()

    def look_again(self) -> None:
        if self._on_input is not None:
            self._loop.call_soon(self._look)

    def _look(self) -> None:
        if self._is_usable() and self.socket.poll(0):
            self._call_back()

    def _call_back(self) -> None:
        if self._on_input is not None and self._is_usable():
            self._on_input()

    def _is_usable(self) -> bool:
        """A forked child runs the loop once more as it exits, and must not touch the socket."""
        return self._process == os.getpid() and not self.socket.closed

    def frames(self) -> list[bytes] | None:
        try:
            return self.socket.recv_multipart(_NOBLOCK)
        except zmq.Again:
            return None

    def close(self, linger_ms: int = 0) -> None:
        if not self.socket.closed:
            self._loop.remove_reader(self._descriptor)
            self.socket.close(linger_ms)


def _configured(
    context: "zmq.Context[Socket]", kind: int, keys: KeyPair, most_bytes: int
) -> Socket:
    socket = context.socket(kind)
    socket.linger = 0
    socket.maxmsgsize = most_bytes
    socket.sndhwm = socket.rcvhwm = _QUEUE_MESSAGES
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = KEEPALIVE
    socket.curve_secretkey, socket.curve_publickey = keys.secret, keys.public
    return socket


class Listener(_Watched):
    """A ROUTER that lets in only the keys it has been given. One to a context, for ZAP's sake."""

    def __init__(
        self,
        context: "zmq.Context[Socket]",
        keys: KeyPair,
        most_bytes: int,
        on_input: Callable[[], None],
        throttle: Throttle,
    ) -> None:
        self._holders: dict[str, int] | None = None  # By public key, in hexadecimal.
        self._throttle = throttle
        # The handler comes first: without one, a CURVE server accepts any key.
        gate = context.socket(zmq.REP)
        gate.bind("inproc://zeromq.zap.01")
        self._gate = _Watched(gate, self._answer_gate)
        socket = _configured(context, zmq.ROUTER, keys, most_bytes)
        socket.curve_server = True
        socket.zap_domain = b"meshbandit"
        socket.zap_enforce_domain = True
        socket.router_handover = True
        socket.rcvtimeo = _BLOCK_MS
        socket.backlog = BACKLOG
        # A wrong server key or an oversized frame never reaches Python. Only this shows them.
        events = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED
        self._monitor = _Watched(socket.get_monitor_socket(events), self._read_monitor)
        self.accepted = self.dropped = 0
        self._ports = ExitStack()
        super().__init__(socket, on_input)

    async def bind(self, endpoint: Endpoint) -> Endpoint:
        found = await resolve(endpoint)
        if not found:
            raise InputError(f"--bind {endpoint}: the host name is not known")
        self.socket.ipv6 = found[0].is_ipv6
        try:
            self.socket.bind(str(found[0]))
        except zmq.ZMQError as error:
            raise InputError(
                f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}"
            ) from None
        self.look_again()
        bound = parse(self.socket.get_string(zmq.LAST_ENDPOINT), "")
        self._ports.enter_context(port_not_inherited(*bound))
        return Endpoint(endpoint.host, bound.port)

    def bind_locally(self) -> str:
        """Listen on a new Unix socket, and give its address. On Linux that needs no file."""
        name = f"@meshbandit-{secrets.token_hex(16)}" if sys.platform == "linux" else "*"
        self.socket.bind(f"ipc://{name}")
        self.look_again()
        path = self.socket.get_string(zmq.LAST_ENDPOINT).removeprefix("ipc://")
        return "\0" + path[1:] if path.startswith("@") else path

    def allow(self, keys: dict[bytes, int]) -> None:
        """Name each key's holder by a number. Handshakes wait until this is first called.

        A key that is left out stops working at once, also on a connection that it has open.
        """
        self._holders = {key.hex(): holder for key, holder in keys.items()}
        self._answer_gate()

    def receive(self, awaited: set[int] | None = None) -> list[tuple[int, bytes, bytes]]:
        """Each waiting message's authenticated sender, route back, and content.

        Given ``awaited``, it blocks briefly for each message until those senders have been heard,
        and takes them out of the set. It leaves any further messages unread.
        """
        socket, flags = self.socket, _NOBLOCK if awaited is None else 0
        holders = self._holders or {}
        messages: list[tuple[int, bytes, bytes]] = []
        for _ in range(_BURST_MESSAGES if awaited is None else 2 * len(holders)):
            try:
                route = _receive(socket, flags)
            except zmq.Again:
                return messages
            frame = _receive(socket, _NOBLOCK, False)
            if frame.more:
                while _receive(socket, _NOBLOCK, False).more:
                    pass
                self._throttle.warn("frames", "refused a message of several frames")
                continue
            # The routing id is the sender's to choose. User-Id is the key that the gate saw.
            holder = holders.get(_property(frame, b"User-Id"))
            if holder is not None:
                messages.append((holder, route, frame.bytes))
                if awaited is not None:
                    awaited.discard(holder)
                    if not awaited:
                        break
        if awaited is None:
            self.look_again()
        return messages

    def send(self, route: bytes, data: bytes) -> None:
        """Dropped if the route is gone or full: whoever needs it asks again."""
        _send(self.socket, route, _NOBLOCK | _MORE)
        _send(self.socket, data, _NOBLOCK)
        self.look_again()

    def _answer_gate(self) -> None:
        while self._holders is not None and (request := self._gate.frames()):
            version, number, _domain, address, _route, mechanism, *credentials = request
            key = credentials[0].hex() if mechanism == b"CURVE" else ""
            if key in self._holders:
                verdict = [b"200", b"", key.encode()]
            else:
                verdict = [b"400", b"", b""]
                self._throttle.warn("key", f"refused an unknown key, from {address.decode()}")
            self._gate.socket.send_multipart([version, number, *verdict, b""])

    def _read_monitor(self) -> None:
        while frames := self._monitor.frames():
            event = parse_monitor_message(frames)["event"]
            self.accepted += event == zmq.EVENT_ACCEPTED
            self.dropped += event == zmq.EVENT_DISCONNECTED
            if event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
                self._throttle.warn(
                    "handshake", "refused a connection with a wrong key, or from an earlier release"
                )

    def close(self, linger_ms: int = 0) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
        self._monitor.close()
        super().close(linger_ms)
        self._gate.close()
        self._ports.close()


class Dialler(_Watched):
    """A DEALER to one server. ``attempt`` picks among the addresses of its name in turn."""

    def __init__(
        self,
        context: "zmq.Context[Socket]",
        keys: KeyPair,
        server: bytes,
        most_bytes: int,
        on_input: Callable[[], None] | None,
    ) -> None:
        socket = _configured(context, zmq.DEALER, keys, most_bytes)
        socket.curve_serverkey = server
        socket.reconnect_ivl_max = 500
        self.target: Endpoint | None = None
        self._has_dropped = False
        self._resolving: asyncio.Task[None] | None = None
        self._monitor: _Watched | None = None
        super().__init__(socket, on_input)

    def watch(self, events: int, on_event: Callable[[int], None]) -> None:
        def read() -> None:
            while not monitor.socket.closed and (frames := monitor.frames()):
                on_event(parse_monitor_message(frames)["event"])

        monitor = self._monitor = _Watched(self.socket.get_monitor_socket(events), read)

    def dial(self, endpoint: Endpoint, attempt: int) -> None:
        if endpoint.is_numeric:
            self._connect(endpoint)
        else:
            self._resolving = self._loop.create_task(self._resolve(endpoint, attempt))

    async def _resolve(self, endpoint: Endpoint, attempt: int) -> None:
        while not (found := await resolve(endpoint)):
            await asyncio.sleep(0.5)
        self._connect(found[attempt % len(found)])

    def _connect(self, target: Endpoint) -> None:
        self.target = target
        self.socket.ipv6 = target.is_ipv6
        with suppress(zmq.ZMQError):  # An address that cannot be dialled is a silent neighbour.
            self.socket.connect(str(target))
        self.look_again()

    def receive(self) -> list[bytes]:
        messages: list[bytes] = []
        for _ in range(_BURST_MESSAGES):
            frames = self.frames()
            if frames is None:
                return messages
            messages.append(frames[0])
        self.look_again()
        return messages

    def send(self, data: bytes) -> None:
        """Dropped if the queue is full: everything is resent until it is acknowledged."""
        try:
            _send(self.socket, data, _NOBLOCK)
        except zmq.Again:
            self._has_dropped = True
        if self._on_input is not None:
            self.look_again()

    def is_stuck(self) -> bool:
        """Whether it takes no messages. libzmq never retries a server that refused its key."""
        if self._has_dropped:
            self._has_dropped = not self.socket.poll(0, zmq.POLLOUT)
            self.look_again()
        return self._has_dropped and self.target is not None

    def close(self, linger_ms: int = 0) -> None:
        if self._resolving is not None:
            self._resolving.cancel()
        if self._monitor is not None and not self.socket.closed:
            self.socket.disable_monitor()
            self._monitor.close()
        super().close(linger_ms)
