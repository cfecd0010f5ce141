"""Reads the bodies of HTTP requests, and makes responses."""

import asyncio
import select
import socket
from collections.abc import AsyncIterator

import msgspec
from aiohttp import HttpVersion11, web

from meshbandit._api.http.errors import Code, RequestError
from meshbandit._base import limits

_BODY_SECONDS = 10.0
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_JSON_HEADERS = {**_HEADERS, "Content-Type": "application/json"}


Response = web.StreamResponse
"""An answer of any kind."""


def json_response(data: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(data) + b"\n"
    return web.Response(body=body, status=status, headers=_JSON_HEADERS)


def response_of(body: bytes, content_type: str) -> web.Response:
    return web.Response(body=body, headers={**_HEADERS, "Content-Type": content_type})


def has_hung_up(request: web.BaseRequest) -> bool:
    """Whether the caller has stopped waiting, as after a stall. The loop may not know it yet."""
    if request.transport is None or request.transport.is_closing():
        return True
    connection, poll = request.transport.get_extra_info("socket"), select.poll()
    poll.register(connection, select.POLLIN)
    if not poll.poll(0):
        return False
    try:
        with connection.dup() as copy:
            return not copy.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return isinstance(error, ConnectionError)


def response_in(pieces: list[bytes], content_type: str) -> web.Response:
    """For a body of many megabytes. Other requests are answered between its pieces."""

    async def in_turns() -> AsyncIterator[bytes]:
        for piece in pieces:
            yield piece
            await asyncio.sleep(0)

    return web.Response(body=in_turns(), headers={**_HEADERS, "Content-Type": content_type})


async def read_body(request: web.BaseRequest) -> bytes:
    """The whole body, which is bounded in size and in the time that it takes."""
    # Usually it came with the headers, and no timer is needed.
    body = request.content.read_nowait() if request.content.is_eof() else await _wait_for(request)
    if len(body) > limits.HTTP_BODY_BYTES:
        raise _too_large()
    return body


async def _wait_for(request: web.BaseRequest) -> bytes:
    """Read to the body's end, or to just past the limit."""
    if (request.content_length or 0) > limits.HTTP_BODY_BYTES:
        raise _too_large()
    expectation, body = request.headers.get("Expect", "").lower(), b""
    try:
        if expectation == "100-continue" and request.version == HttpVersion11 and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async with asyncio.timeout(_BODY_SECONDS):
            while len(body) <= limits.HTTP_BODY_BYTES and (more := await request.content.readany()):
                body += more
    except TimeoutError:
        raise RequestError(Code.TIMEOUT, f"the body took over {_BODY_SECONDS:g} s") from None
    except (ConnectionError, web.RequestPayloadError):
        raise RequestError(Code.MALFORMED, "the body is incomplete") from None
    return body


def _too_large() -> RequestError:
    return RequestError(Code.TOO_LARGE, f"a body may have at most {limits.HTTP_BODY_BYTES:,} bytes")
