"""The HTTP sidecar: live choices and rewards for applications in any language."""

import asyncio
import hashlib
import logging
import re
from base64 import b64encode
from importlib.resources import files
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from meshbandit._base import InputError, RunError, UnknownChoiceError, limits
from meshbandit._frontends import LiveAgent
from meshbandit._frontends.http import metrics
from meshbandit._frontends.http.access import Access
from meshbandit._runtime import Agent
from meshbandit._system import Throttle, log

_BODY_SECONDS = 10.0
_SHUTDOWN_SECONDS = 1.0
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class _Reward(msgspec.Struct):
    id: str
    value: float


class _RequestError(Exception):
    def __init__(self, status: int, code: str, text: str) -> None:
        super().__init__(text)
        self.status, self.code = status, code


class Sidecar:
    """A companion for an agent. Making one checks the address and the token, and takes the port.

    It answers for as long as it is entered, with 503 until an agent has been admitted.
    """

    def __init__(self, address: str, token_file: Path | None) -> None:
        self._access = Access(address, token_file)
        self.url = self._access.url
        self._agent: Agent | None = None
        self._live: LiveAgent | None = None
        self._page = files(__package__).joinpath("page.html").read_text("utf-8")
        self._description = files(__package__).joinpath("openapi.json").read_bytes()

    async def __aenter__(self) -> "Sidecar":
        app = web.Application(middlewares=[self._guard])
        app.router.add_post("/choose", self._choose)
        app.router.add_post("/reward", self._reward)
        app.router.add_get("/status", self._status)
        app.router.add_get("/healthz", self._health)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/openapi.json", self._openapi)
        app.router.add_get("/", self._status_page)
        self._runner = web.AppRunner(
            app,
            access_log=None,
            logger=_brief_logger(),
            auto_decompress=False,
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )
        await self._runner.setup()
        await web.SockSite(self._runner, self._access.socket).start()
        log.info("serving choices at %s", self.url)
        return self

    async def __aexit__(self, *details: object) -> None:
        await self._runner.cleanup()

    async def __call__(self, agent: Agent) -> None:
        self._agent, self._live = agent, LiveAgent(agent)
        try:
            await asyncio.Future()
        finally:
            self._agent = self._live = None

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await self._admit(request, handler)
        except _RequestError as error:
            response = _error(error.status, error.code, str(error))
        except UnknownChoiceError as error:
            response = _error(404, "unknown_choice", str(error))
        except InputError as error:
            response = _error(422, "out_of_range", str(error))
        except RunError as error:
            response = _error(503, "failed", str(error))
        except web.HTTPNotFound:
            response = _error(404, "unknown_path", "no such path; /openapi.json lists them")
        except web.HTTPMethodNotAllowed as error:
            allowed = error.headers["Allow"]
            response = _error(405, "wrong_method", f"{request.path} takes only {allowed}")
            response.headers["Allow"] = allowed
        response.headers.update(_HEADERS)
        return response

    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._access.is_foreign(request):
            text = "without a token, only loopback names are served, and no other site's pages"
            raise _RequestError(403, "foreign_origin", text)
        if request.path == "/healthz" or not self._access.lacks_token(request):
            return await handler(request)
        response = _error(401, "unauthorized", "send the header Authorization: Bearer TOKEN")
        if request.path == "/" and "text/html" in request.headers.get("Accept", ""):
            response = await self._status_page(request)  # It holds no data, and asks for the token.
            response.set_status(401)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _joined(self) -> LiveAgent:
        if self._live is None:
            raise _RequestError(503, "not_joined", "the agent is not in a run; try again shortly")
        return self._live

    async def _choose(self, request: web.Request) -> web.Response:
        await _body(request)
        return _json(self._joined().choose())

    async def _reward(self, request: web.Request) -> web.Response:
        try:
            reward = msgspec.json.decode(await _body(request), type=_Reward)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            text = f'the body must be JSON like {{"id": "...", "value": 0.5}}: {error}'
            raise _RequestError(400, "malformed", text) from None
        return _json({"accepted": self._joined().reward(reward.id, reward.value)})

    async def _status(self, request: web.Request) -> web.Response:
        return _json(self._joined().status())

    async def _health(self, request: web.Request) -> web.Response:
        """Healthy means able to choose, which an agent that is cut off still is."""
        self._joined()
        if self._agent is not None and self._agent.failure is not None:
            raise RunError("the agent has failed")  # No token was asked for, so no details.
        return _json({"status": "ok"})

    async def _metrics(self, request: web.Request) -> web.Response:
        body = metrics.render(self._joined().status())
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _openapi(self, request: web.Request) -> web.Response:
        return web.Response(body=self._description, content_type="application/json")

    async def _status_page(self, request: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": _content_policy(self._page)}
        return web.Response(text=self._page, content_type="text/html", headers=headers)


async def _body(request: web.Request) -> bytes:
    body = b""
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while max(len(body), request.content_length or 0) <= limits.HTTP_BODY_BYTES:
                if not (chunk := await request.content.readany()):
                    return body
                body += chunk
    except TimeoutError:
        raise _RequestError(408, "timeout", f"the body took over {_BODY_SECONDS:g} s") from None
    except (ConnectionError, web.RequestPayloadError):
        raise _RequestError(400, "malformed", "the body is incomplete") from None
    raise _RequestError(
        413, "too_large", f"a body may have at most {limits.HTTP_BODY_BYTES:,} bytes"
    )


def _json(data: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(data) + b"\n"
    return web.Response(body=body, status=status, content_type="application/json")


def _error(status: int, code: str, text: str) -> web.Response:
    return _json({"error": text, "code": code}, status)


def _content_policy(page: str) -> str:
    """Lets the page run its own script and style, and talk to the sidecar, and nothing else."""
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, text in re.findall(r"<(script|style)>(.*?)</\1>", page, re.DOTALL):
        digest = b64encode(hashlib.sha256(text.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return "; ".join(rules)


def _brief_logger() -> logging.Logger:
    """aiohttp would log a traceback for every request that is not HTTP."""
    logger, throttle = logging.Logger("meshbandit.http", logging.WARNING), Throttle()

    def shorten(record: logging.LogRecord) -> bool:
        cause = f": {record.exc_info[1]!r:.200}" if record.exc_info else ""
        throttle.warn(None, record.getMessage() + cause)
        return False

    logger.addFilter(shorten)
    return logger
