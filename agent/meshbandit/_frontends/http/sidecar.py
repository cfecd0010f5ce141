"""The HTTP sidecar: live choices and rewards for applications in any language."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import msgspec
from aiohttp import web

from meshbandit._base import InputError, RunError, UnknownChoiceError
from meshbandit._frontends import LiveAgent
from meshbandit._frontends.http import metrics
from meshbandit._frontends.http.access import Access
from meshbandit._frontends.http.messages import (
    NOT_JSON,
    RequestError,
    json_response,
    read_body,
    response_of,
)
from meshbandit._frontends.http.page import status_page
from meshbandit._frontends.http.server import BoundedServer
from meshbandit._runtime import Agent
from meshbandit._system import log


class _Reward(msgspec.Struct):
    id: str
    value: float


class Route(NamedTuple):
    """The method that a path takes, and what makes the answer from a request and its body."""

    method: str
    answer: Callable[[web.BaseRequest, bytes], web.Response]


class Sidecar:
    """A companion for an agent. Making one checks the address and the token, and takes the port.

    It answers for as long as it is entered, with 503 until an agent has been admitted.
    """

    def __init__(self, address: str, token_file: Path | None) -> None:
        self._access = Access(address, token_file)
        self.url = self._access.url
        self._agent: Agent | None = None
        self._live: LiveAgent | None = None
        self._resources = AsyncExitStack()
        self.routes = {
            "/choose": Route("POST", self._choose),
            "/reward": Route("POST", self._reward),
            "/status": Route("GET", self._status),
            "/healthz": Route("GET", self._health),
            "/metrics": Route("GET", self._metrics),
            "/openapi.json": Route("GET", self._openapi),
            "/": Route("GET", lambda request, body: status_page()),
        }

    async def __aenter__(self) -> "Sidecar":
        self.server = BoundedServer(self._answer)
        await self._resources.enter_async_context(self.server.serving(self._access.socket))
        log.info("serving choices at %s", self.url)
        return self

    async def __aexit__(self, *details: object) -> None:
        await self._resources.aclose()

    async def __call__(self, agent: Agent) -> None:
        self._agent, self._live = agent, LiveAgent(agent)
        try:
            await asyncio.Future()
        finally:
            self._agent = self._live = None

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        try:
            return self._admit(request).answer(request, await read_body(request))
        except RequestError as error:
            refusal = error
        except UnknownChoiceError as error:
            refusal = RequestError(404, "unknown_choice", str(error))
        except InputError as error:
            refusal = RequestError(422, "out_of_range", str(error))
        except RunError as error:
            refusal = RequestError(503, "failed", str(error))
        response = json_response({"error": str(refusal), "code": refusal.code})
        wants_page = request.path == "/" and "text/html" in request.headers.get("Accept", "")
        if refusal.status == 401 and wants_page:
            response = status_page()  # It asks for the token.
        response.set_status(refusal.status)
        response.headers.update(refusal.headers)
        return response

    def _admit(self, request: web.BaseRequest) -> Route:
        path = request.path
        if self._access.is_foreign(request):
            text = "without a token, only loopback names are served, and no other site's pages"
            raise RequestError(403, "foreign_origin", text)
        if path != "/healthz" and self._access.lacks_token(request):
            text = "send the header Authorization: Bearer TOKEN"
            raise RequestError(401, "unauthorized", text, {"WWW-Authenticate": "Bearer"})
        route = self.routes.get(path)
        if route is None:
            raise RequestError(404, "unknown_path", "no such path; /openapi.json lists them")
        methods = ("GET", "HEAD") if route.method == "GET" else (route.method,)
        if request.method not in methods:
            allowed = ",".join(methods)
            raise RequestError(
                405, "wrong_method", f"{path} takes only {allowed}", {"Allow": allowed}
            )
        return route

    def _joined(self) -> LiveAgent:
        if self._live is None:
            raise RequestError(503, "not_joined", "the agent is not in a run; try again shortly")
        return self._live

    def _choose(self, request: web.BaseRequest, body: bytes) -> web.Response:
        return json_response(self._joined().choose())

    def _reward(self, request: web.BaseRequest, body: bytes) -> web.Response:
        try:
            reward = msgspec.json.decode(body, type=_Reward)
        except NOT_JSON as error:
            text = f'the body must be JSON like {{"id": "...", "value": 0.5}}: {error}'
            raise RequestError(400, "malformed", text) from None
        return json_response({"accepted": self._joined().reward(reward.id, reward.value)})

    def _status(self, request: web.BaseRequest, body: bytes) -> web.Response:
        return json_response(self._joined().status())

    def _health(self, request: web.BaseRequest, body: bytes) -> web.Response:
        """Healthy means able to choose, which an agent that is cut off still is."""
        self._joined()
        if self._agent is not None and self._agent.failure is not None:
            raise RunError("the agent has failed")  # No token was asked for, so no details.
        return json_response({"status": "ok"})

    def _metrics(self, request: web.BaseRequest, body: bytes) -> web.Response:
        return response_of(metrics.render(self._joined().status()), metrics.CONTENT_TYPE)

    def _openapi(self, request: web.BaseRequest, body: bytes) -> web.Response:
        description = files(__package__).joinpath("openapi.json").read_bytes()
        return response_of(description, "application/json")
