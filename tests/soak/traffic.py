"""An application's steady visitors, and its own record of what the agents told it."""

import asyncio
import time
from dataclasses import dataclass
from itertools import count

import aiohttp

from soak.mesh import DEADLINE_SECONDS, HTTP_TOKEN

VISITS_PER_SECOND = 5  # To each experiment at each site.
UNREPORTED = 0.2  # The share of visits that get no reward, and so expire.
# The arms a, b and c tie, so that the default experiment never stops learning.
RATES = {"a": 0.5, "b": 0.5, "c": 0.5, "poor": 0.1, "good": 0.9}


@dataclass
class Visit:
    """`accepted` is None if an agent died with the reward on its way, and may have stored it."""

    experiment: str
    site: str
    key: str
    id: str
    arm: str
    reward: int | None = None
    accepted: bool | None = False


class Traffic:
    """Requests go on while agents are killed. Each has a key, so it is safe to send again."""

    def __init__(self, mesh, random):
        self._mesh, self._random, self._keys = mesh, random, count()
        self.sites, self.experiments = set(mesh.sites), {"default"}
        self.visits, self.retries, self._under_way = [], 0, {}

    async def __aenter__(self):
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {HTTP_TOKEN}"},
            timeout=aiohttp.ClientTimeout(DEADLINE_SECONDS),
        )
        return self

    async def __aexit__(self, *details):
        await self._session.close()

    async def run(self):
        """Each experiment has one visitor at a time at each site."""
        while True:
            for place in [(each, site) for each in self.experiments for site in self.sites]:
                if place in self._under_way and self._under_way[place].done():
                    self._under_way.pop(place).result()
                if place not in self._under_way:
                    self._under_way[place] = asyncio.create_task(self._visit(*place))
            await asyncio.sleep(1 / VISITS_PER_SECOND)

    async def close(self, *names):
        """No request is under way to these sites or experiments once this returns."""
        self.sites -= set(names)
        self.experiments -= set(names)
        closing = [place for place in self._under_way if set(place) & set(names)]
        await asyncio.gather(*map(self._under_way.pop, closing))

    async def wait_for_status(self, site, is_met, experiment="default"):
        async with asyncio.timeout(DEADLINE_SECONDS):
            while True:
                status, _ = await self.call(site, "GET", "/status")
                if experiment in status["experiments"]:
                    status, _ = await self.call(site, "GET", f"/status?experiment={experiment}")
                    if is_met(status):
                        return status
                await asyncio.sleep(0.5)

    async def _visit(self, experiment, site):
        key = f"visitor-{next(self._keys)}"
        choice, _ = await self.call(site, "POST", "/choose", {"key": key, "experiment": experiment})
        self.visits.append(visit := Visit(experiment, site, key, choice["id"], choice["arm"]))
        if self._random.random() >= UNREPORTED:
            visit.reward = int(self._random.random() < RATES[visit.arm])
            body = {"id": visit.id, "value": visit.reward}
            answer, was_retried = await self.call(site, "POST", "/reward", body)
            visit.accepted = answer["accepted"] or (None if was_retried else False)

    async def call(self, site, method, path, body=None):
        """The answer, and whether the request had to be sent more than once."""
        url, deadline = self._mesh.url_of(site) + path, time.monotonic() + DEADLINE_SECONDS
        is_retry = False
        while True:
            try:
                async with self._session.request(method, url, json=body) as response:
                    answer = await response.json()
                if response.status == 200:
                    return answer, is_retry
                assert answer["code"] == "not_joined", f"{site} {path} {body}: {answer}"
            except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError):
                self.retries += not is_retry and method == "POST"
            assert time.monotonic() < deadline, f"{site} does not answer"
            is_retry = True
            await asyncio.sleep(0.25)
