"""Requests to a sidecar on connections that are kept, each with a deadline for the whole of it.

The timeouts of http.client and urllib3 are for each read, and leave out the lookup of the host.
"""

import io
import select
import socket
import ssl
import time
from collections import deque
from http.client import HTTPException, HTTPResponse
from typing import Any, NamedTuple, cast
from urllib.parse import quote, urlsplit
from weakref import WeakSet

from meshbandit._base import InputError

_MOST_IDLE = 64


class AwayError(Exception):
    """The sidecar gave no answer. It may have carried out the request all the same."""

    def __init__(self, cause: str, *, is_slow: bool = False) -> None:
        super().__init__(cause)
        self.is_slow = is_slow


class Reply(NamedTuple):
    status: int
    body: bytes
    etag: str


class _Reader(io.RawIOBase):
    """What ``HTTPResponse`` reads from, in place of the socket."""

    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self._connection, self._deadline = connection, deadline

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._connection.settimeout(_left(self._deadline))
        return self._connection.recv_into(buffer)


class Connections:
    """Any thread may call it. It needs no lock, since a deque's ends are atomic."""

    def __init__(self, url: str, token: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self._host = (parts.hostname or "").encode("idna").decode()
            self._port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            has_extras = "@" in parts.netloc or parts.query or parts.fragment
            if not self._host or has_extras or parts.scheme not in ("http", "https"):
                raise ValueError
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError("a sidecar's URL is http://HOST:PORT, or https://HOST:PORT") from None
        if not (isinstance(token, str) and token.isascii() and token.strip().isprintable()):
            raise InputError("the token must be one line of ASCII")
        self.url = f"{parts.scheme}://{parts.netloc}"
        self._prefix = quote(parts.path.rstrip("/"), safe="/%")
        host = f"[{self._host}]" if ":" in self._host else self._host
        self._headers = f"Host: {host}:{self._port}\r\nContent-Type: application/json\r\n"
        if token.strip():
            self._headers += f"Authorization: Bearer {token.strip()}\r\n"
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._addresses: list[tuple[socket.AddressFamily, Any]] = []
        self._idle: deque[socket.socket] = deque()
        self._open: WeakSet[socket.socket] = WeakSet()

    def look_up(self) -> None:
        """Find the host's addresses. That may take any time, so no caller waits for it."""
        try:
            found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
        except OSError as error:
            if not self._addresses:
                raise AwayError(f"its host is not found: {error}") from None
        else:  # Given both kinds, the sidecar listens at the IPv4 one.
            found.sort(key=lambda each: each[0] != socket.AF_INET)
            self._addresses = [(family, place) for family, *_, place in found]

    def request(self, path: str, body: bytes | None, deadline: float, etag: str = "") -> Reply:
        """A POST, or with no body a GET."""
        head = f"{'GET' if body is None else 'POST'} {self._prefix}{path} HTTP/1.1\r\n"
        head += self._headers + (f"If-None-Match: {etag}\r\n" if etag else "")
        data = f"{head}Content-Length: {len(body or b'')}\r\n\r\n".encode() + (body or b"")
        connection, is_reusable = None, False
        try:
            connection = self._idle_one() or self._connect(deadline)
            connection.settimeout(_left(deadline))
            connection.sendall(data)
            with HTTPResponse(cast(socket.socket, _Reader(connection, deadline))) as response:
                response.begin()
                reply = Reply(response.status, response.read(), response.headers.get("ETag", ""))
            is_reusable = not response.will_close and len(self._idle) < _MOST_IDLE
            return reply
        except (OSError, HTTPException) as error:
            self.close_idle()  # They lead to the same process.
            cause = str(error) or type(error).__name__
            raise AwayError(cause, is_slow=isinstance(error, TimeoutError)) from None
        finally:
            if connection is not None and is_reusable:
                self._idle.append(connection)
            elif connection is not None:
                connection.close()

    def _idle_one(self) -> socket.socket | None:
        """One that has something to read has been closed by the sidecar."""
        while connection := self._pop():
            poll = select.poll()
            poll.register(connection, select.POLLIN)
            if not poll.poll(0):
                return connection
            connection.close()
        return None

    def _pop(self) -> socket.socket | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _connect(self, deadline: float) -> socket.socket:
        addresses, failure = self._addresses, OSError("its host has not been found yet")
        for place, (family, address) in enumerate(addresses):
            self._open.add(connection := socket.socket(family))
            try:
                connection.settimeout(_left(deadline) / (len(addresses) - place))
                connection.connect(address)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._tls is not None:
                    connection.settimeout(_left(deadline))
                    connection = self._tls.wrap_socket(connection, server_hostname=self._host)
                    self._open.add(connection)
                return connection
            except OSError as error:
                connection.close()
                failure = error
        raise failure

    def close_idle(self) -> None:
        while connection := self._pop():
            connection.close()

    def leave_to_parent(self) -> None:
        """In a forked child. A copy would hide from the sidecar that the parent has hung up."""
        self._idle.clear()
        for connection in self._open:
            connection.close()


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return seconds
