"""What metrics, covariates and tickets add to the cost of a visitor, with the default journal."""

import asyncio
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.live.application import SITES, TOKEN
from benchmarks.live.decisions import live_hub
from benchmarks.measuring import Figure, interleaved, ratios
from meshbandit import LiveAgent, join

_VISITORS, _BURST = 6_000, 100
_WINDOW_SECONDS = 0.3  # So that the end of each visitor's window is paid for too.
_LAUNCH = {
    "control": "arm-0",
    "metric": ["revenue[event=purchase,range=0:1000]", "conversion[event=purchase,combine=any]"],
    "guardrail": ["errors[minimize,margin=0.005]"],
    "covariates": ["spend_before"],
}

_Visit = Callable[[list[LiveAgent], str], object]


def launches_and_tickets(folder: Path) -> Iterator[Figure]:
    """A private experiment gives no ticket, so it shows what ``choose`` costs without one."""
    draw, tickets = random.Random(0), dict[str, str | None]()

    def rewarded(agents: list[LiveAgent], key: str) -> None:
        agents[0].reward(agents[0].choose(key).id, draw.random() < 0.5)

    def tracked(agents: list[LiveAgent], key: str) -> None:
        agents[0].choose(key, context={"spend_before": (spend := 100 * draw.random())})
        agents[0].track(key, "purchase", spend + 100 * draw.random(), id="order")

    def first(agents: list[LiveAgent], key: str) -> None:
        tickets[key] = agents[0].choose(key).ticket

    def again(site: int, agents: list[LiveAgent], key: str) -> None:
        agents[site].choose(key, ticket=tickets[key])

    def case(*visits: _Visit, in_all: bool = False, **settings: Any) -> Callable[[], float]:
        return lambda: asyncio.run(_cost(folder, visits, in_all, settings))

    costs = interleaved(
        5,
        {
            "a choice and its reward": case(rewarded, in_all=True),
            "a choice and one event, with three metrics": case(tracked, in_all=True, **_LAUNCH),
            "a first choice with no ticket": case(first, private=True),
            "a first choice": case(first),
            "a return with no ticket": case(first, partial(again, 0), private=True),
            "a return": case(first, partial(again, 0)),
            "a return at another site": case(first, partial(again, 1)),
        },
    )
    yield from (Figure(f"{name}, µs of CPU", values) for name, values in costs.items())
    plain, launch, bare, issued, bare_return, home, away = costs.values()
    yield Figure("three metrics and a covariate / one reward", ratios(launch, plain), at_most=2)
    yield Figure("first choice, with a ticket / without", ratios(issued, bare), at_most=1.25)
    yield Figure("return, with a ticket / without", ratios(home, bare_return), at_most=1.25)
    yield Figure("return at another site / without", ratios(away, bare_return), at_most=1.25)


async def _cost(
    folder: Path, visits: tuple[_Visit, ...], in_all: bool, settings: dict[str, Any]
) -> float:
    """Of the last visit. ``in_all`` adds the mesh's own work, until every visitor is counted."""
    window = {"reward_window": _WINDOW_SECONDS} if in_all else {}
    async with (
        live_hub(folder, SITES, topology="complete", **window, **settings) as hub,
        join(str(hub.address), site=SITES[0], token=TOKEN, state=hub.folder / "x") as x,
        join(str(hub.address), site=SITES[1], token=TOKEN, state=hub.folder / "y") as y,
        join(str(hub.address), site=SITES[2], token=TOKEN, state=hub.folder / "z") as z,
    ):
        agents = [x, y, z]
        while not all(each.choose(f"probe-{time.monotonic()}").counted for each in agents):
            await asyncio.sleep(0.02)
        for visit in visits:
            in_calls, started = 0.0, time.process_time()
            for burst in range(0, _VISITORS, _BURST):
                keys = [f"visitor-{number}" for number in range(burst, burst + _BURST)]
                in_calls -= time.thread_time()
                for key in keys:
                    visit(agents, key)
                in_calls += time.thread_time()
                await asyncio.sleep(0)
        while in_all and x.status()["pending"]:
            await asyncio.sleep(_WINDOW_SECONDS)
        return 1e6 * (time.process_time() - started if in_all else in_calls) / _VISITORS
