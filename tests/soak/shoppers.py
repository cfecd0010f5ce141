"""A launch whose visitors take their tickets to other sites, and order there."""

import asyncio
from collections import Counter
from itertools import count

from soak.mesh import SITES, SPLIT, WINDOWS
from soak.traffic import VISITS_PER_SECOND

NAME = "shop"
_LAUNCH = (
    *("--arm-names", "a,b", "--control", "a", "--metric", "revenue[event=purchase,range=0:100]"),
    *("--guardrail", "errors[minimize,margin=0.01]", "--covariates", "spend"),
    *("--segment", "device=phone,desktop"),
)


class Shoppers:
    """The arms tie. Each event has an id, so it is safe to send again."""

    def __init__(self, mesh, traffic, random):
        self._mesh, self._traffic, self._random = mesh, traffic, random
        self._keys, self._is_open = count(), True
        self._arms, self._events, self._switched = Counter(), Counter(), 0

    async def open(self):
        await self._mesh.command("experiment", "start", NAME, *_LAUNCH, *SPLIT, *WINDOWS)
        for site in SITES:
            await self._traffic.wait_for_status(site, bool, NAME)
        self._tasks = [asyncio.create_task(self._keep_visiting(site)) for site in SITES]

    async def close(self):
        """Gives what the result has wrong."""
        self._is_open = False
        await asyncio.gather(*self._tasks)
        summary = await self._mesh.command("experiment", "end", NAME, "--serve", "a")
        served = Counter({arm: each["served"] for arm, each in summary["rewards"].items()})
        events = Counter(
            {name: each["counted"] + each["late"] for name, each in summary["events"].items()}
        )
        print(f"{NAME}: {served.total():,} visitors, and the events {summary['events']}")
        found = [f"{self._switched} visitors saw two arms"] if self._switched else []
        found += [f"served {served}, not {self._arms}"] if served != self._arms else []
        found += [f"it has {events}, not {self._events}"] if events != self._events else []
        return [f"{NAME}: {text}" for text in found]

    async def _keep_visiting(self, home):
        while self._is_open:
            await self._visit(home, f"shopper-{next(self._keys)}")
            await asyncio.sleep(1 / VISITS_PER_SECOND)

    async def _visit(self, home, key):
        random, call = self._random, self._traffic.call
        context = {"spend": random.random(), "device": random.choice(("phone", "desktop"))}
        body = {"key": key, "experiment": NAME, "context": context}
        first, _ = await call(home, "POST", "/choose", body)
        self._arms[first["arm"]] += 1
        site, known = random.choice(SITES), {"key": key, "ticket": first["ticket"]}
        again, _ = await call(site, "POST", "/choose", body | known)
        self._switched += again["arm"] != first["arm"]
        for id, event, value in (("1", "purchase", 60), ("2", "purchase", -20), ("3", "errors", 1)):
            if random.random() < 0.3:
                await call(
                    site, "POST", "/track", {**known, "event": event, "value": value, "id": id}
                )
                self._events[event] += 1
