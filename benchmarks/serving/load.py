"""HTTP clients on plain sockets, which cost far less than the servers that they measure."""

import json
import random
import select
import socket
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any

Request = tuple[bytes, dict[str, Any] | None]
"""A path, and the JSON body if there is one."""

_MOST_IN_FLIGHT = 200


def _connect(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _send(connection: socket.socket, request: Request) -> None:
    path, fields = request
    body = b"" if fields is None else json.dumps(fields).encode()
    head = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (path, len(body))
    connection.sendall(head + body)


def _receive(connection: socket.socket) -> Any:
    data = b""
    while not data.endswith(b"}\n"):
        if not (more := connection.recv(4_096)):
            raise RuntimeError(f"the server hung up after {data!r}")
        data += more
    if not data.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(f"the server refused: {data!r}")
    return json.loads(data.partition(b"\r\n\r\n")[2])


def ask(port: int, request: Request) -> Any:
    with _connect(port) as connection:
        _send(connection, request)
        return _receive(connection)


def _visits(count: int, with_keys: bool) -> Generator[Request, Any, None]:
    """Each is a choice and then its reward. The arms are tied, so the experiment goes on."""
    for _ in range(count):
        key = {"key": f"visitor-{random.getrandbits(64):016x}"} if with_keys else None
        choice = yield b"/choose", key
        answer = yield b"/reward", {**(key or {"id": choice["id"]}), "value": random.random()}
        if not answer["accepted"]:
            raise RuntimeError("a reward was not accepted, so the figure would mean nothing")


def visit(port: int, clients: int, visits_each: int, *, with_keys: bool) -> None:
    """Each client sends its next request as soon as it has the answer to the last."""
    with ExitStack() as stack:
        busy = {
            stack.enter_context(_connect(port)): _visits(visits_each, with_keys)
            for _ in range(clients)
        }
        for connection, visits in busy.items():
            _send(connection, next(visits))
        while busy:
            for connection in select.select(busy, [], [])[0]:
                try:
                    _send(connection, busy[connection].send(_receive(connection)))
                except StopIteration:
                    del busy[connection]


def delays(port: int, requests: Iterator[Request], per_second: int, seconds: float) -> list[float]:
    """Send at a steady rate whether or not answers come, and time each answer.

    A request that had to wait for a free connection is timed from when it was due.
    """
    with ExitStack() as stack:
        free = [stack.enter_context(_connect(port)) for _ in range(_MOST_IN_FLIGHT)]
        _send(free[-1], next(requests))  # Its answer shows that every connection has been accepted.
        _receive(free[-1])
        sent_at: dict[socket.socket, float] = {}
        found: list[float] = []
        total, due, is_behind = int(per_second * seconds), time.perf_counter(), False
        while len(found) < total:
            now, has_more = time.perf_counter(), len(found) + len(sent_at) < total
            is_behind = now >= due and (is_behind or not free)
            if has_more and free and now >= due:
                connection = free.pop()
                sent_at[connection] = due if is_behind else now
                _send(connection, next(requests))
                due += 1 / per_second
            pause = max(0.0, due - time.perf_counter()) if has_more and free else None
            for connection in select.select(sent_at, [], [], pause)[0]:
                found.append(time.perf_counter() - sent_at.pop(connection))
                _receive(connection)
                free.append(connection)
    return found
