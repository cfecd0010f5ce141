"""What the sidecar answers at each path. openapi.json describes the same for clients."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

from aiohttp import web

from meshbandit._api.http import metrics, ofrep
from meshbandit._api.http.fields import ChooseFields, FieldReader, Ignored, RewardFields
from meshbandit._api.http.group_commit import GroupCommit
from meshbandit._api.http.messages import (
    QuickResponse,
    RequestError,
    Response,
    json_response,
    response_of,
)
from meshbandit._api.http.page import Progress, document
from meshbandit._api.http.server import BoundedServer
from meshbandit._api.python import LiveAgent
from meshbandit._base import InputError, RunError
from meshbandit._site.runtime import Agent

_ONE_FLAG = ofrep.FLAGS + "/{experiment}"
_NO_FIELDS = ChooseFields()

_Change = Callable[[LiveAgent, web.BaseRequest, bytes], Response]
"""Makes a choice or takes a reward, and gives the answer to send once that is stored."""


class Route(NamedTuple):
    """A path, its method, what makes the answer from a request and its body, and its query."""

    path: str
    method: str
    answer: Callable[[web.BaseRequest, bytes], Awaitable[Response]]
    parameters: tuple[str, ...] = ()


class Routes:
    """The answers. None waits for the mesh, and those that need an agent raise without one."""

    def __init__(self, server: BoundedServer) -> None:
        self.agent: Agent | None = None
        self.live: LiveAgent | None = None
        self.ignored = Ignored()
        self.progress = Progress()
        self.counts = metrics.RequestCounts()
        self._server, self._group = server, GroupCommit()
        self._choose_fields = FieldReader(ChooseFields, "POST /choose", self.ignored)
        self._reward_fields = FieldReader(RewardFields, "POST /reward", self.ignored)
        routes = (
            Route("/choose", "POST", partial(self._stored, self._choose)),
            Route("/reward", "POST", partial(self._stored, self._reward)),
            Route(_ONE_FLAG, "POST", partial(self._stored, self._one_flag)),
            Route(ofrep.FLAGS, "POST", partial(self._stored, self._all_flags)),
            Route("/status", "GET", self._status, ("experiment",)),
            Route("/experiments", "GET", self._experiments),
            Route("/healthz", "GET", self._health),
            Route("/metrics", "GET", self._metrics),
            Route("/openapi.json", "GET", self._openapi),
            Route("/", "GET", self._page),
        )
        self.by_path = {route.path: route for route in routes}

    def find(self, path: str) -> Route | None:
        return self.by_path.get(_ONE_FLAG if path.startswith(f"{ofrep.FLAGS}/") else path)

    def _joined(self) -> LiveAgent:
        if self.live is None:
            raise RequestError(503, "not_joined", "the agent is not in a run; try again shortly")
        return self.live

    async def _stored(self, change: _Change, request: web.BaseRequest, body: bytes) -> Response:
        live, agent = self._joined(), self.agent
        assert agent is not None
        if self._server.open_connections > 1:  # Only then can requests arrive together.
            response = await self._group.run(live, partial(change, live, request, body))
        else:
            response = change(live, request, body)
        await agent.synced()
        return response

    def _choose(self, live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
        fields = self._choose_fields.read(body) if body else _NO_FIELDS
        if fields is None:
            self.ignored.whole_body("the body of POST /choose")
            fields = _NO_FIELDS
        choice = live.choose(_as_key(fields.key), experiment=fields.experiment, among=fields.among)
        return QuickResponse(choice)

    def _reward(self, live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
        fields = self._reward_fields.read(body)
        if fields is None or (fields.id is None and fields.key is None):
            text = 'the body must be JSON like {"id": "...", "value": 0.5}, or have "key" for "id"'
            raise RequestError(400, "malformed", text)
        if fields.id is not None:
            accepted = live.reward(fields.id, fields.value)
        elif isinstance(fields.experiment, str | None):
            key = _as_key(fields.key)
            accepted = live.reward_key(key, fields.value, experiment=fields.experiment)
        else:
            raise InputError("the experiment must be a name")
        return QuickResponse({"accepted": accepted})

    def _one_flag(self, live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
        return ofrep.evaluate_one(live, request, body, self.ignored)

    def _all_flags(self, live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
        return ofrep.evaluate_all(live, request, body, self.ignored)

    async def _status(self, request: web.BaseRequest, body: bytes) -> Response:
        status = self._joined().status(request.query.get("experiment"))
        return json_response({**status, "warnings": status["warnings"] + self.ignored.warnings})

    async def _experiments(self, request: web.BaseRequest, body: bytes) -> Response:
        site, statuses = await self._statuses()
        return json_response(
            {
                "site": site["site"],
                "neighbours": site["neighbours"],
                # Each experiment's status has the site's own warnings, if there is any.
                "warnings": ([] if statuses else site["warnings"]) + self.ignored.warnings,
                "experiments": [{**each, "progress": self.progress.of(each)} for each in statuses],
            }
        )

    async def _health(self, request: web.BaseRequest, body: bytes) -> Response:
        """Healthy means able to choose, which an agent that is cut off still is."""
        self._joined()
        if self.agent is not None and self.agent.failure is not None:
            raise RunError("the agent has failed")  # No token was asked for, so no details.
        return json_response({"status": "ok"})

    async def _metrics(self, request: web.BaseRequest, body: bytes) -> Response:
        site, statuses = await self._statuses()
        scrape = metrics.Scrape(site["site"])
        scrape.add_site(site)
        for status in statuses:
            scrape.add_experiment(status)
        scrape.add_requests(self.counts)
        scrape.add("http_connections", self._server.open_connections)
        scrape.add("http_connections_limit", self._server.most_connections)
        scrape.add("http_unknown_fields", len(self.ignored.warnings))
        return response_of(scrape.text(), metrics.CONTENT_TYPE)

    async def _openapi(self, request: web.BaseRequest, body: bytes) -> Response:
        description = files(__package__).joinpath("openapi.json").read_bytes()
        return response_of(description, "application/json")

    async def _page(self, request: web.BaseRequest, body: bytes) -> Response:
        return status_page()

    async def _statuses(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """A status from which to read what concerns the site, and the status of each experiment."""
        live, statuses = self._joined(), []
        for name in live.experiments():
            statuses.append(live.status(name))
            await asyncio.sleep(0)  # There may be hundreds, and choices must not wait for them all.
        return statuses[0] if statuses else live.status(), statuses


def status_page() -> Response:
    page, policy = document()
    response = response_of(page, "text/html; charset=utf-8")
    response.headers["Content-Security-Policy"] = policy
    return response


def _as_key(given: Any) -> Any:
    """Applications often number their visitors. The agent checks whatever else a key may be."""
    return str(given) if type(given) is int else given
