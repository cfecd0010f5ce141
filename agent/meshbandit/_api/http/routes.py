"""What the sidecar does for each operation of its interface."""

from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web

from meshbandit._api.http import metrics, ofrep
from meshbandit._api.http.aside import aside, encoded
from meshbandit._api.http.catalog import CatalogAnswers
from meshbandit._api.http.errors import Code, RequestError
from meshbandit._api.http.fields import (
    ChoiceRequest,
    HealthAnswer,
    RewardAnswer,
    RewardRequest,
    TrackRequest,
    read_fields,
)
from meshbandit._api.http.group_commit import GroupCommit
from meshbandit._api.http.interface import openapi
from meshbandit._api.http.messages import (
    Response,
    has_hung_up,
    json_response,
    response_in,
    response_of,
)
from meshbandit._api.http.page import GapHistory, document
from meshbandit._api.http.server import BoundedServer
from meshbandit._api.python import LiveAgent, status_of
from meshbandit._base import RunError
from meshbandit._results import LiveStatus, as_json
from meshbandit._site.runtime import Agent

_Handler = Callable[[web.BaseRequest, bytes], Awaitable[Response]]
"""Makes the answer from a request and its body."""

_Change = Callable[[LiveAgent, web.BaseRequest, bytes], Response]
"""Makes a choice or takes a reward, and gives the answer to send once that is stored."""

_Reading = Callable[[LiveAgent, web.BaseRequest], Response]
"""Makes an answer that changes nothing. It runs on another thread."""


class Routes:
    """The answers. None waits for the mesh, and those that need an agent raise without one."""

    def __init__(self, server: BoundedServer) -> None:
        self.agent: Agent | None = None
        self.live: LiveAgent | None = None
        self.progress = GapHistory()
        self.request_metrics = metrics.RequestMetrics()
        self._server, self._group = server, GroupCommit()
        self._catalogs = CatalogAnswers()
        self.handlers: dict[str, _Handler] = {
            "choose": partial(self._stored, _if_awaited(_choose)),
            "reward": partial(self._stored, _reward),
            "track": partial(self._stored, _track),
            "evaluateFlag": partial(self._stored, _if_awaited(ofrep.evaluate_one)),
            "evaluateFlags": partial(self._stored, _if_awaited(ofrep.evaluate_all)),
            "catalog": self._catalog,
            "status": partial(self._read, _status),
            "experiments": partial(self._read, self._experiments),
            "health": self._health,
            "metrics": partial(self._read, self._metrics),
            "openapi": self._openapi,
            "page": self._page,
        }

    def _joined(self) -> LiveAgent:
        if self.live is None:
            raise RequestError(Code.NOT_JOINED, "the agent is not in a run; try again shortly")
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

    async def _catalog(self, request: web.BaseRequest, body: bytes) -> Response:
        """It fails and waits as a choice would, since a client learns from it that all is well."""
        await self._health(request, body)
        agent = self.agent
        assert agent is not None
        response = self._catalogs.answer(agent, request)
        await agent.synced()
        return response

    async def _read(self, reading: _Reading, request: web.BaseRequest, body: bytes) -> Response:
        live, agent = self._joined(), self.agent
        assert agent is not None
        return await aside(partial(reading, live, request), agent.lock)

    def _experiments(self, live: LiveAgent, request: web.BaseRequest) -> Response:
        site, statuses = _statuses(live)
        return json_response(
            {
                "site": site.site,
                "neighbours": site.neighbours,
                "sites": live.sites(),
                # Each experiment's status has the site's own warnings, if there is any.
                "warnings": [] if statuses else site.warnings,
                "experiments": [
                    as_json(each, encoded) | {"progress": encoded(self.progress.of(each))}
                    for each in statuses
                ],
            }
        )

    async def _health(self, request: web.BaseRequest, body: bytes) -> Response:
        """Healthy means able to choose, which an agent that is cut off still is."""
        self._joined()
        if self.agent is not None and self.agent.failure is not None:
            raise RunError("the agent has failed")  # No token was asked for, so no details.
        return json_response(HealthAnswer("ok"))

    def _metrics(self, live: LiveAgent, request: web.BaseRequest) -> Response:
        site, statuses = _statuses(live)
        scrape = metrics.Scrape(site.site)
        scrape.add_site(site)
        for status in statuses:
            scrape.add_experiment(status)
        scrape.add_requests(self.request_metrics)
        scrape.add("http_connections", self._server.open_connections)
        scrape.add("http_connections_limit", self._server.most_connections)
        return response_in(scrape.pieces(), metrics.CONTENT_TYPE)

    async def _openapi(self, request: web.BaseRequest, body: bytes) -> Response:
        return json_response(openapi())

    async def _page(self, request: web.BaseRequest, body: bytes) -> Response:
        return status_page()


def _status(live: LiveAgent, request: web.BaseRequest) -> Response:
    return json_response(as_json(status_of(live, request.query.get("experiment")), encoded))


def _statuses(live: LiveAgent) -> tuple[LiveStatus, list[LiveStatus]]:
    """A status from which to read what concerns the site, and the status of each experiment."""
    statuses = [status_of(live, name) for name in live.experiments()]
    return statuses[0] if statuses else status_of(live), statuses


def status_page() -> Response:
    page, policy = document()
    response = response_of(page, "text/html; charset=utf-8")
    response.headers["Content-Security-Policy"] = policy
    return response


def _if_awaited(choose: _Change) -> _Change:
    """A caller that has given up has shown something else, so its visitor must not be counted."""

    def checked(live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
        if has_hung_up(request):
            raise RequestError(Code.TIMEOUT, "the caller has hung up")
        return choose(live, request, body)

    return checked


def _choose(live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
    fields = read_fields(body, ChoiceRequest)
    key = None if fields.key is None else str(fields.key)
    return json_response(
        live.choose(
            key,
            experiment=fields.experiment,
            among=fields.among,
            context=fields.context,
            ticket=fields.ticket,
        )
    )


def _track(live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
    fields = read_fields(body, TrackRequest)
    id = None if fields.id is None else str(fields.id)
    return json_response(
        RewardAnswer(
            live.track(str(fields.key), fields.event, fields.value, id=id, ticket=fields.ticket)
        )
    )


def _reward(live: LiveAgent, request: web.BaseRequest, body: bytes) -> Response:
    fields = read_fields(body, RewardRequest)
    if fields.id is not None:
        accepted = live.reward(fields.id, fields.value, event_id=fields.event_id)
    elif fields.key is not None:
        accepted = live.reward_key(
            str(fields.key),
            fields.value,
            experiment=fields.experiment,
            ticket=fields.ticket,
            event_id=fields.event_id,
        )
    else:
        raise RequestError(Code.MALFORMED, 'a reward needs the "id" of its choice, or its "key"')
    return json_response(RewardAnswer(accepted))
