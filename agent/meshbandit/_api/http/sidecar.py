"""The HTTP sidecar: live choices and rewards for applications in any language."""

from contextlib import AsyncExitStack
from pathlib import Path
from time import perf_counter

from aiohttp import web

from meshbandit._api.http import ofrep
from meshbandit._api.http.access import Access
from meshbandit._api.http.messages import RequestError, Response, json_response, read_body
from meshbandit._api.http.page import Progress
from meshbandit._api.http.routes import Route, Routes, status_page
from meshbandit._api.http.server import BoundedServer
from meshbandit._api.python import LiveAgent
from meshbandit._base import (
    InputError,
    MeshbanditError,
    OutOfRangeError,
    UnknownChoiceError,
    UnknownExperimentError,
)
from meshbandit._base.system import log
from meshbandit._site.runtime import Agent

# The HTTP status and the code for each of the agent's errors. The first that fits applies.
_REFUSALS = (
    (UnknownChoiceError, 404, "unknown_choice"),
    (UnknownExperimentError, 404, "unknown_experiment"),
    (OutOfRangeError, 422, "out_of_range"),
    (InputError, 422, "invalid_field"),
    (MeshbanditError, 503, "failed"),
)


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
        routes.agent, routes.live, routes.progress = agent, live, Progress()
        try:
            await routes.progress.follow(live, agent.options.state or None)
        finally:
            routes.agent = routes.live = None

    async def _answer(self, request: web.BaseRequest) -> Response:
        started = perf_counter()
        try:
            route = self._admit(request)
        except RequestError as error:
            return self._refuse(request, error)
        try:
            response = await route.answer(request, await read_body(request))
        except RequestError as error:
            response = self._refuse(request, error)
        except MeshbanditError as error:
            _, status, code = next(each for each in _REFUSALS if isinstance(error, each[0]))
            response = self._refuse(request, RequestError(status, code, str(error)))
        self.routes.counts.observe(route.path, perf_counter() - started)
        return response

    def _admit(self, request: web.BaseRequest) -> Route:
        """The route of a request that passes the guards."""
        path = request.path
        if self._access.is_foreign(request):
            text = "without a token, only loopback names are served, and no other site's pages"
            raise RequestError(403, "foreign_origin", text)
        if path != "/healthz" and self._access.lacks_token(request):
            text = "send the header Authorization: Bearer TOKEN"
            raise RequestError(401, "unauthorized", text, {"WWW-Authenticate": "Bearer"})
        route = self.routes.find(path)
        if route is None:
            raise RequestError(404, "unknown_path", "no such path; /openapi.json lists them")
        methods = ("GET", "HEAD") if route.method == "GET" else (route.method,)
        if request.method not in methods:
            allowed = ",".join(methods)
            text = f"{route.path} takes only {allowed}"
            raise RequestError(405, "wrong_method", text, {"Allow": allowed})
        if "?" in request.raw_path and (route.parameters or route.method == "POST"):
            place = f"the query of {route.method} {route.path}"
            self.routes.ignored.names(place, request.query, route.parameters)
        return route

    def _refuse(self, request: web.BaseRequest, error: RequestError) -> Response:
        self.routes.counts.errors[error.code] += 1
        wants_page = request.path == "/" and "text/html" in request.headers.get("Accept", "")
        if error.status == 401 and wants_page:
            response = status_page()  # It asks for the token.
            response.set_status(401)
        elif request.path.startswith(ofrep.FLAGS):
            response = ofrep.error_response(request, error)
        else:
            response = json_response({"error": str(error), "code": error.code}, error.status)
        response.headers.update(error.headers)
        return response
