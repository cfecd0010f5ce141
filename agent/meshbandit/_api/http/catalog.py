"""GET /catalog. Every client asks each second, so an answer that has not changed costs little."""

import hashlib

import msgspec
from aiohttp import web

from meshbandit._api.calls import Catalog
from meshbandit._api.http.messages import Response, response_of
from meshbandit._api.python import listing_of
from meshbandit._site.runtime import Agent


class CatalogAnswers:
    """Keeps the last one. An experiment that has ended changes only with the configuration."""

    def __init__(self) -> None:
        self._made_from: object = None
        self._body, self._tag = b"", ""

    def answer(self, agent: Agent, request: web.BaseRequest) -> Response:
        with agent.lock:
            experiments = agent.core.experiments
            assert experiments is not None
            samplers = [each.tracker.sampler for each in experiments.visits.running]
            made_from = experiments.mesh, [(len(each.retired), each.winner) for each in samplers]
            if made_from != self._made_from:
                listings = {name: listing_of(each) for name, each in experiments.by_name.items()}
                self._body = msgspec.json.encode(Catalog(listings)) + b"\n"
                self._tag = hashlib.blake2s(self._body, digest_size=12).hexdigest()
            self._made_from = made_from
        if any(each.value == self._tag for each in request.if_none_match or ()):
            response = web.Response(status=304)
        else:
            response = response_of(self._body, "application/json")
        response.etag = self._tag
        return response
