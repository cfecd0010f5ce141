"""The cost of ``choose`` plus ``reward`` in a real mesh, with the mesh's own work included."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.live.application import MEANS, SITES, TOKEN, decide, joined
from benchmarks.measuring import Figure, interleaved, ratios
from meshbandit._mesh.messages import StartExperiment
from meshbandit._mesh.transport import Credentials, Endpoint
from meshbandit_coordinator._client import send_command
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._server import Coordinator
from meshbandit_coordinator._settings import load_scenario


@asynccontextmanager
async def live_hub(
    folder: Path, sites: Sequence[str], **settings: Any
) -> AsyncIterator[Coordinator]:
    """A coordinator on this event loop. It waits for lost sites, so periods are counted at once."""
    usual = {"live": True, "sites": list(sites), "arm_names": list(MEANS), "on_loss": "wait"}
    problem = load_problem(load_scenario(None, usual | settings))
    async with Coordinator(problem, TOKEN, Endpoint("127.0.0.1", 0), folder) as hub:
        serving = asyncio.create_task(hub.serve())
        try:
            yield hub
        finally:
            serving.cancel()


def against_river(folder: Path) -> Iterator[Figure]:
    """Each policy beside river's Thompson sampler, and what a journal, keys and a log add."""

    async def cost(policy: str, count: int, state: bool = False, keys: bool = False) -> float:
        async with live_hub(folder, SITES, policy=[policy]) as hub:
            journals, log = hub.folder if state else None, hub.folder / "log" if keys else None
            async with joined(str(hub.address), SITES, journals, decision_log=log) as agents:
                return (await decide(agents, count, keys=keys)).in_all

    cases: dict[str, Callable[[], float]] = {
        "river": partial(_river, 30_000),
        "tally": lambda: asyncio.run(cost("tally", 30_000)),
        "split": lambda: asyncio.run(cost("split", 30_000)),
        "split with state": lambda: asyncio.run(cost("split", 5_000, True)),
        "split with state, keys and a log": lambda: asyncio.run(cost("split", 5_000, True, True)),
    }
    costs = interleaved(5, cases)
    yield from (Figure(f"{name}, µs of CPU a decision", values) for name, values in costs.items())
    yield Figure("tally / river", ratios(costs["tally"], costs["river"]), at_most=1)
    yield Figure("split / river", ratios(costs["split"], costs["river"]), at_most=0.5)
    gained = asyncio.run(_memory_gained(folder)) / 2**20
    yield Figure("MiB gained from 100,000 to a million decisions a site", [gained], at_most=2)


def _river(count: int) -> float:
    from river import bandit, proba

    policy = bandit.ThompsonSampling(proba.Beta(), seed=0)
    arms, draw, started = list(MEANS), random.Random(0), time.process_time()
    for _ in range(count):
        arm = policy.pull(arms)
        policy.update(arm, draw.random() < MEANS[arm])
    return 1e6 * (time.process_time() - started) / count


async def _memory_gained(folder: Path) -> float:
    async with live_hub(folder, SITES) as hub, joined(str(hub.address), SITES) as agents:
        await decide(agents, 100_000)
        early: int = psutil.Process().memory_info().rss
        await decide(agents, 900_000)
        return float(psutil.Process().memory_info().rss - early)


def many_experiments(folder: Path) -> Iterator[Figure]:
    """One experiment's decisions on a mesh of 8, alone and beside 99 that get no requests."""
    sites = [f"site-{number}" for number in range(8)]

    async def cost(experiments: int) -> float:
        async with live_hub(folder, sites, policy=["split"]) as hub:
            credentials = Credentials.of_site(TOKEN)
            for number in range(1, experiments):
                settings = {"arm_names": list(MEANS), "policy": ["split"]}
                start = StartExperiment(name=f"experiment-{number}", settings=settings)
                await send_command(hub.address, credentials, start, timeout_seconds=60)
            async with joined(str(hub.address), sites) as agents:
                if {len(agent.experiments()) for agent in agents} != {experiments}:
                    raise RuntimeError("an experiment did not start")
                return (await decide(agents, 4_000)).in_calls

    costs = interleaved(
        3, {"1": lambda: asyncio.run(cost(1)), "100": lambda: asyncio.run(cost(100))}
    )
    yield Figure(
        "calls with 100 experiments / with one", ratios(costs["100"], costs["1"]), at_most=1.2
    )
