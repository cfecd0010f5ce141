"""Reads the bodies of HTTP requests, and makes responses."""

import asyncio
import time
from collections.abc import Mapping
from email.utils import formatdate
from functools import lru_cache

import msgspec
from aiohttp import HttpVersion11, web

from meshbandit._base import limits

NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""What decoding raises for a body that is not the JSON that was asked for."""

_BODY_SECONDS = 10.0
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_JSON_HEADERS = {**_HEADERS, "Content-Type": "application/json"}


class RequestError(Exception):
    """A request that is refused, with the HTTP status and the code that its answer will have."""

    def __init__(
        self, status: int, code: str, text: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(text)
        self.status, self.code, self.headers = status, code, headers or {}


Response = web.StreamResponse
"""An answer of any kind."""


def json_response(data: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(data) + b"\n"
    return web.Response(body=body, status=status, headers=_JSON_HEADERS)


class QuickResponse(web.StreamResponse):
    """The JSON answer to a POST that has succeeded. Its ``headers`` are not sent.

    Nearly every answer is of this kind. aiohttp would build and check the same headers for each,
    which is about a seventh of a request's cost, so they are kept ready as bytes.
    """

    def __init__(self, data: object) -> None:
        super().__init__()
        self._json, self._stays_open = msgspec.json.encode(data) + b"\n", True

    @property
    def keep_alive(self) -> bool:
        return self._stays_open

    def force_close(self) -> None:
        self._stays_open = False

    async def prepare(self, request: web.BaseRequest) -> None:
        self._stays_open &= request.keep_alive
        head = _head(int(time.time()), self._stays_open)
        length = b"Content-Length: %d\r\n\r\n" % len(self._json)
        await request.writer.write(head + length + self._json)

    async def write_eof(self, data: bytes = b"") -> None:
        """``prepare`` has sent everything."""


@lru_cache(maxsize=2)
def _head(second: int, stays_open: bool) -> bytes:
    headers = {
        **_JSON_HEADERS,
        "Date": formatdate(second, usegmt=True),
        "Connection": "keep-alive" if stays_open else "close",
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 200 OK\r\n{lines}".encode()


def response_of(body: bytes, content_type: str) -> web.Response:
    return web.Response(body=body, headers={**_HEADERS, "Content-Type": content_type})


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
        raise RequestError(408, "timeout", f"the body took over {_BODY_SECONDS:g} s") from None
    except (ConnectionError, web.RequestPayloadError):
        raise RequestError(400, "malformed", "the body is incomplete") from None
    return body


def _too_large() -> RequestError:
    return RequestError(
        413, "too_large", f"a body may have at most {limits.HTTP_BODY_BYTES:,} bytes"
    )
