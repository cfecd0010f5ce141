"""An application that makes decisions as fast as it can, at every site of a mesh."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import meshbandit

TOKEN = "benchmark"
SITES = ("x", "y", "z")
MEANS = {f"arm-{arm}": min(0.3 + 0.05 * arm, 0.7) for arm in range(10)}  # Tied: it never ends.

_BURST = 100


class Cost(NamedTuple):
    """Microseconds of CPU for one choice and its reward."""

    in_all: float  # With the mesh's own work.
    in_calls: float


@asynccontextmanager
async def joined(
    url: str, sites: Sequence[str], state: Path | None = None, **options: Any
) -> AsyncIterator[list[meshbandit.LiveAgent]]:
    """An agent for each site, once all of them learn."""
    async with AsyncExitStack() as stack:
        agents = []
        for site in sites:
            own_state = False if state is None else state / site
            joining = meshbandit.join(url, site=site, token=TOKEN, state=own_state, **options)
            agents.append(await stack.enter_async_context(joining))
        while not all(agent.status()["rounds"] for agent in agents):
            await decide(agents, _BURST)
            await asyncio.sleep(0.02)
        yield agents


async def decide(agents: list[meshbandit.LiveAgent], count: int, *, keys: bool = False) -> Cost:
    """Make this many decisions at each site, in bursts between which the mesh has its turn."""
    draw, in_calls, started = random.Random(count), 0.0, time.process_time()
    for first in range(0, count, _BURST):
        in_calls -= time.thread_time()
        for agent in agents:
            for number in range(first, first + _BURST):
                choice = agent.choose(f"visitor-{number}") if keys else agent.choose()
                agent.reward(choice.id, draw.random() < MEANS[choice.arm])
        in_calls += time.thread_time()
        await asyncio.sleep(0)
    scale = 1e6 / (count * len(agents))
    return Cost(scale * (time.process_time() - started), scale * in_calls)
