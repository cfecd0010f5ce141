"""``meshbandit agent``, with a visitor of its own who comes again and again and notes each wait.

``GET /healthz`` gives the most CPU that the process has spent between two visits, since it was last
asked. The first argument names what the agent is filled with before it answers.
"""

import asyncio
import os
import random
import sys
import time
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.serving.backlog import key_of
from meshbandit._api.command import main
from meshbandit._api.http import Sidecar
from meshbandit._api.http.messages import Response, json_response
from meshbandit._api.python import LiveAgent
from meshbandit._base import limits
from meshbandit._policies.split.live import root
from meshbandit._site.runtime import Agent

ATTRIBUTES = {name: [f"{name}{value}" for value in range(8)] for name in "abcd"}
EVENTS = [f"event{number}" for number in range(limits.METRICS)]
DAY_OF_PERIODS = 1_440
_VISITS_IN_A_PERIOD = {"arms": 10, "launch": 10, "crowd": 70}  # By filling.


class _WatchedSidecar(Sidecar):
    """It answers 503 until it is filled."""

    filling = ""

    async def __call__(self, agent: Agent) -> None:
        self._live, self._numbers, self._longest = LiveAgent(agent), count(), 0.0
        while self._live.status()["epoch"] is None:
            await asyncio.sleep(0.1)
        if self.filling == "transit":
            await self._fill_transit(agent)
        elif self.filling != "nothing":
            await self._fill_periods(agent)
        self.routes.handlers["health"] = self._report
        await asyncio.gather(super().__call__(agent), self._keep_visiting())

    async def _fill_periods(self, agent: Agent) -> None:
        """A day of periods, each of which ends as soon as it has had its visitors."""
        assert agent.core.experiments is not None
        sampler: Any = agent.core.experiments.tracked[0].tracker.sampler
        while len(sampler.books[0].periods) < DAY_OF_PERIODS:
            with self._live.batch():
                for _ in range(_VISITS_IN_A_PERIOD[self.filling]):
                    self._visit(rewards=False)
            verdicts = iter([True])
            with patch.object(root, "is_over", lambda *_, once=verdicts: next(once, False)):
                agent._guarded(agent._on_tick)
            await asyncio.sleep(0)

    async def _fill_transit(self, agent: Agent) -> None:
        """Events for the other site, which is stopped once it has given out a ticket."""
        ticket = await asyncio.to_thread(_wait_for_ticket)
        for _ in range(limits.EVENTS_IN_TRANSIT // 100):
            with self._live.batch():
                for _ in range(100):
                    self._live.track("traveller", EVENTS[0], ticket=ticket)
            await asyncio.sleep(0)

    def _visit(self, *, rewards: bool) -> None:
        """A new visitor, and now and then the outcome of one from any earlier time."""
        number = next(self._numbers)
        context = {name: random.choice(values) for name, values in ATTRIBUTES.items()}
        self._live.choose(key_of(number), context=context if self.filling == "launch" else None)
        if rewards and number % 10 == 0:
            earlier = key_of(random.randrange(number + 1))
            if self.filling in ("launch", "transit"):
                self._live.track(earlier, random.choice(EVENTS))
            else:
                self._live.reward_key(earlier, random.random())

    async def _keep_visiting(self) -> None:
        while True:
            before = time.process_time()
            await asyncio.sleep(0.001)
            self._visit(rewards=True)
            self._longest = max(self._longest, time.process_time() - before)

    async def _report(self, *request: object) -> Response:
        longest, self._longest = self._longest, 0.0
        return json_response({"seconds": longest})


def _wait_for_ticket() -> str:
    while not (path := Path("ticket")).exists():
        time.sleep(0.1)
    return path.read_text()


if __name__ == "__main__":
    # On another core, a thread would add to the wait whenever the system held the visitor up.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    _WatchedSidecar.filling = sys.argv.pop(1)
    with patch("meshbandit._api.http.Sidecar", _WatchedSidecar):
        main()
