"""Where the sidecar listens, and whom it answers."""

import hmac
import os
import socket
from functools import lru_cache
from pathlib import Path

from aiohttp import web

from meshbandit._base import InputError
from meshbandit._mesh.transport import Endpoint, parse

TOKEN_VARIABLE = "MESHBANDIT_HTTP_TOKEN"

_NO_PORT = -1
_BACKLOG = 1_024


class Access:
    """A listening socket and its guard. Anything wrong with either is an InputError."""

    def __init__(self, address: str, token_file: Path | None) -> None:
        self._token = _read_token(token_file)
        self._asked = _parse(address)
        try:
            found = socket.getaddrinfo(*self._asked, type=socket.SOCK_STREAM)
            family, *_, place = min(found, key=lambda each: each[0] != socket.AF_INET)
            if self._token is None and not Endpoint(str(place[0]), 0).is_loopback:
                raise InputError(
                    f"--http {address}: other hosts could reach this address, so it needs a bearer"
                    f" token: give --http-token-file or set {TOKEN_VARIABLE}"
                )
            self.socket = socket.create_server(place, family=family, backlog=_BACKLOG)
        except (OSError, UnicodeError) as error:
            raise InputError(f"--http {address}: cannot listen there: {error}") from None
        self.url = str(Endpoint(*self.socket.getsockname()[:2])).replace("tcp", "http", 1)

    def lacks_token(self, request: web.BaseRequest) -> bool:
        if self._token is None:
            return False
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        is_right = given.isascii() and hmac.compare_digest(given.strip(), self._token)
        return not (scheme.lower() == "bearer" and is_right)

    def is_foreign(self, request: web.BaseRequest) -> bool:
        """Whether another site's page is using a browser to reach a sidecar that has no token.

        A browser names the page's origin in every POST. A page that points its own name at the
        loopback address is of the same origin, but then that name is the request's host.
        """
        if self._token is not None:
            return False
        host = request.headers.get("Host", "localhost")  # Every browser sends one.
        origin = request.headers.get("Origin")
        return not _is_local(host, self._asked.host) or origin not in (None, f"http://{host}")


@lru_cache(maxsize=16)
def _is_local(host_header: str, own_name: str) -> bool:
    try:
        named = parse(host_header.lower(), "Host")
    except InputError:
        return False
    return named.is_loopback or named.host == own_name.lower()


def _parse(address: str) -> Endpoint:
    text = f"127.0.0.1:{address}" if address.isdigit() else address.removeprefix("http://")
    try:
        endpoint = parse(text, "--http", _NO_PORT)
    except InputError:
        endpoint = Endpoint("", _NO_PORT)
    if endpoint.port == _NO_PORT:
        raise InputError(
            f"--http {address}: write it as PORT or HOST:PORT, with IPv6 in [brackets]"
        )
    return endpoint


def _read_token(path: Path | None) -> str | None:
    source = TOKEN_VARIABLE if path is None else f"--http-token-file {path}"
    try:
        text = os.environ.get(TOKEN_VARIABLE, "") if path is None else path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{source}: {error}") from None
    token = text.strip()
    if not token and path is None:
        return None
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{source}: the token must be one line of ASCII, and not empty")
    return token
