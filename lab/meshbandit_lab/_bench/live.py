"""``choose`` plus ``reward`` in a real mesh of three, against river's Thompson sampler."""

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

import meshbandit
from meshbandit._transport import Endpoint
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._server import Coordinator
from meshbandit_coordinator._settings import load_scenario
from meshbandit_lab._bench.measuring import Figure, interleaved, ratios

_MEANS = {f"arm-{arm}": min(0.3 + 0.05 * arm, 0.7) for arm in range(10)}  # Tied: it never ends.
_SITES, _TOKEN, _BURST = ("x", "y", "z"), "benchmark", 100


def measure(folder: Path) -> Iterator[Figure | str]:
    costs = interleaved(
        5,
        {
            "river": lambda: _river(30_000),
            "meshbandit": lambda: asyncio.run(_mesh(folder, 30_000))[0],
            "meshbandit with state": lambda: asyncio.run(_mesh(folder, 10_000, journals=True))[0],
        },
    )
    yield from (Figure(f"{name}, µs a decision", values) for name, values in costs.items())
    yield Figure("meshbandit / river", ratios(costs["meshbandit"], costs["river"]), at_most=1)
    sizes = asyncio.run(_mesh(folder, 1_000_000))[1]
    yield Figure(
        "MiB gained from 100,000 to a million decisions a site", [sizes[-1] - sizes[0]], at_most=2
    )


def _river(count: int) -> float:
    from river import bandit, proba

    policy, arms, draw = (
        bandit.ThompsonSampling(proba.Beta(), seed=0),
        list(_MEANS),
        random.Random(0),
    )
    started = time.perf_counter()
    for _ in range(count):
        arm = policy.pull(arms)
        policy.update(arm, draw.random() < _MEANS[arm])
    return 1e6 * (time.perf_counter() - started) / count


async def _mesh(folder: Path, count: int, journals: bool = False) -> tuple[float, list[float]]:
    """Microseconds a decision, the mesh's own work included, and MiB after each tenth."""
    settings = {"live": True, "sites": list(_SITES), "arm_names": list(_MEANS)}
    problem, draw, sizes = load_problem(load_scenario(None, settings)), random.Random(0), []
    async with AsyncExitStack() as stack:
        hub = await stack.enter_async_context(
            Coordinator(problem, _TOKEN, Endpoint("127.0.0.1", 0), folder)
        )
        stack.callback(asyncio.create_task(hub.serve()).cancel)
        agents = [
            await stack.enter_async_context(
                meshbandit.join(
                    str(hub.address),
                    site=site,
                    token=_TOKEN,
                    state=hub.folder / site if journals else None,
                )
            )
            for site in _SITES
        ]
        started = time.perf_counter()
        for burst in range(1, count // _BURST + 1):
            for agent in agents:
                for _ in range(_BURST):
                    choice = agent.choose()
                    agent.reward(choice.id, draw.random() < _MEANS[choice.arm])
            await asyncio.sleep(0)
            if burst * _BURST % (count // 10) == 0:
                sizes.append(psutil.Process().memory_info().rss / 2**20)
        seconds = time.perf_counter() - started
        if not agents[0].status()["rounds"]:
            raise RuntimeError("the mesh learned nothing, so the figure would mean nothing")
    return 1e6 * seconds / (count * len(agents)), sizes
