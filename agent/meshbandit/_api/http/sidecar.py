"""The HTTP sidecar: live choices and rewards for applications in any language."""

from contextlib import AsyncExitStack
from pathlib import Path
from time import perf_counter

from aiohttp import web

from meshbandit._api.http import ofrep
from meshbandit._api.http.access import Access
from meshbandit._api.http.errors import Code, RequestError
from meshbandit._api.http.fields import ErrorAnswer
from meshbandit._api.http.interface import Operation, operation_at
from meshbandit._api.http.messages import Response, json_response, read_body
from meshbandit._api.http.page import GapHistory
from meshbandit._api.http.routes import Routes, status_page
from meshbandit._api.http.server import BoundedServer
from meshbandit._api.python import LiveAgent
from meshbandit._base import MeshbanditError, suggestion
from meshbandit._base.system import log
from meshbandit._site.runtime import Agent


class Sidecar:
    """A companion for an agent. Making one checks the address and the token, and takes the port.

    It answers for as long as it is entered, with 503 until an agent has been admitted.
    """

    def __init__(self, address: str, token_file: Path | None) -> None:
        self._access = Access(address, token_file)
        self.url = self._access.url
        self._resources = AsyncExitStack()

    async def __aenter__(self) -> "Sidecar":
        self.server = BoundedServer(self._answer)
        self.routes = Routes(self.server)
        await self._resources.enter_async_context(self.server.serving(self._access.socket))
        log.info("serving choices at %s", self.url)
        return self

    async def __aexit__(self, *details: object) -> None:
        await self._resources.aclose()

    async def __call__(self, agent: Agent) -> None:
        agent.serve_as_sidecar()
        routes, live = self.routes, LiveAgent(agent)
        routes.agent, routes.live, routes.progress = agent, live, GapHistory()
        try:
            await routes.progress.follow(live, agent.lock, agent.options.state or None)
        finally:
            routes.agent = routes.live = None

    async def _answer(self, request: web.BaseRequest) -> Response:
        started, operation = perf_counter(), operation_at(request.path)
        route, metrics = operation.path if operation else "other", self.routes.request_metrics
        try:
            response = await self._perform(request, operation)
        except RequestError as error:
            metrics.errors.labels(route, error.code).inc()
            response = _refusal(request, error)
        metrics.durations.labels(route).observe(perf_counter() - started)
        return response

    async def _perform(self, request: web.BaseRequest, operation: Operation | None) -> Response:
        if self._access.is_foreign(request):
            text = "without a token, only loopback names are served, and no other site's pages"
            raise RequestError(Code.FOREIGN_ORIGIN, text)
        if (operation is None or operation.needs_token) and self._access.lacks_token(request):
            text = "send the header Authorization: Bearer TOKEN"
            raise RequestError(Code.UNAUTHORIZED, text, {"WWW-Authenticate": "Bearer"})
        if operation is None:
            raise RequestError(Code.UNKNOWN_PATH, "no such path; /openapi.json lists them")
        _check_method(request, operation)
        if request.query_string:
            _check_query(request, operation)
        body = await read_body(request)
        if body and operation.body is None:
            raise RequestError(Code.MALFORMED, f"{operation.path} takes no body")
        try:
            return await self.routes.handlers[operation.name](request, body)
        except MeshbanditError as error:
            raise RequestError.of(error) from None


def _check_method(request: web.BaseRequest, operation: Operation) -> None:
    methods = ("GET", "HEAD") if operation.method == "GET" else (operation.method,)
    if request.method not in methods:
        allowed = ",".join(methods)
        text = f"{operation.path} takes only {allowed}"
        raise RequestError(Code.WRONG_METHOD, text, {"Allow": allowed})


def _check_query(request: web.BaseRequest, operation: Operation) -> None:
    known = operation.query.__struct_fields__ if operation.query else ()
    for name in request.query:
        if name not in known:
            text = f"{operation.path} has no query parameter {name!r:.80}"
            if known:
                text += f"; {suggestion(name[:80], known)}"
            elif operation.body:
                text += "; its fields go in a JSON body"
            raise RequestError(Code.MALFORMED, text)
        if len(request.query.getall(name)) > 1:
            raise RequestError(Code.MALFORMED, f"the query has {name!r} more than once")


def _refusal(request: web.BaseRequest, error: RequestError) -> Response:
    wants_page = request.path == "/" and "text/html" in request.headers.get("Accept", "")
    if error.code is Code.UNAUTHORIZED and wants_page:
        response = status_page()  # It asks for the token.
        response.set_status(error.code.status)
    elif request.path.startswith(ofrep.FLAGS):
        response = ofrep.error_response(request, error)
    else:
        response = json_response(ErrorAnswer(str(error), error.code), error.code.status)
    response.headers.update(error.headers)
    return response
