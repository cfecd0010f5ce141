"""``choose`` plus ``reward`` in a real mesh, against river's Thompson sampler."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import meshbandit
from meshbandit._protocol import StartExperiment
from meshbandit._transport import Endpoint
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._server import Coordinator, send_command
from meshbandit_coordinator._settings import load_scenario
from meshbandit_lab._bench.measuring import Figure, interleaved, ratios

TOKEN = "benchmark"

_MEANS = {f"arm-{arm}": min(0.3 + 0.05 * arm, 0.7) for arm in range(10)}  # Tied: it never ends.
_BURST = 100


class _Case(NamedTuple):
    """A mesh, and how many decisions each of its sites makes."""

    policy: str
    decisions: int = 30_000
    sites: int = 3
    experiments: int = 1
    journals: bool = False
    keys_and_log: bool = False
    only_calls: bool = False  # Leave out the mesh's own work, which each idle experiment adds to.


_CASES = {
    "tally": _Case("tally"),
    "split": _Case("split"),
    "tally with state": _Case("tally", 10_000, journals=True),
    "split with state": _Case("split", 10_000, journals=True),
    "split with state, keys and a log": _Case("split", 10_000, journals=True, keys_and_log=True),
}


def measure(folder: Path) -> Iterator[Figure | str]:
    def cost_of(case: _Case) -> Any:
        return lambda: asyncio.run(_mesh(folder, case))[0]

    cases = {name: cost_of(case) for name, case in _CASES.items()}
    costs = interleaved(5, {"river": lambda: _river(30_000), **cases})
    yield from (Figure(f"{name}, µs of CPU a decision", values) for name, values in costs.items())
    yield Figure("tally / river", ratios(costs["tally"], costs["river"]), at_most=1)
    yield Figure("split / river", ratios(costs["split"], costs["river"]), at_most=0.5)
    eights = {str(n): cost_of(_Case("split", 20_000, 8, n, only_calls=True)) for n in (1, 100)}
    costs = interleaved(3, eights)
    yield Figure("100 experiments / one, on 8 sites", ratios(costs["100"], costs["1"]), at_most=1.2)
    sizes = asyncio.run(_mesh(folder, _Case("tally", 1_000_000)))[1]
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
    started = time.process_time()
    for _ in range(count):
        arm = policy.pull(arms)
        policy.update(arm, draw.random() < _MEANS[arm])
    return 1e6 * (time.process_time() - started) / count


@asynccontextmanager
async def live_hub(
    folder: Path, sites: Sequence[str], settings: dict[str, Any]
) -> AsyncIterator[Coordinator]:
    """A coordinator on this event loop."""
    settings = {"live": True, "sites": list(sites), "arm_names": list(_MEANS), **settings}
    problem = load_problem(load_scenario(None, settings))
    async with Coordinator(problem, TOKEN, Endpoint("127.0.0.1", 0), folder) as hub:
        serving = asyncio.create_task(hub.serve())
        try:
            yield hub
        finally:
            serving.cancel()


async def _mesh(folder: Path, case: _Case) -> tuple[float, list[float]]:
    """Microseconds a decision, and MiB after each tenth of them."""
    sites = [f"site-{number}" for number in range(case.sites)]
    async with AsyncExitStack() as stack:
        hub = await stack.enter_async_context(live_hub(folder, sites, {"policy": [case.policy]}))
        agents = []
        for site in sites:
            state = hub.folder / site if case.journals else None
            log = hub.folder / "log" if case.keys_and_log else None
            joining = meshbandit.join(
                str(hub.address), site=site, token=TOKEN, state=state, decision_log=log
            )
            agents.append(await stack.enter_async_context(joining))
        while any(agent.status()["epoch"] is None for agent in agents):
            await asyncio.sleep(0.01)
        for number in range(1, case.experiments):
            settings = {"arm_names": list(_MEANS), "policy": [case.policy]}
            start = StartExperiment(name=f"experiment-{number}", settings=settings)
            await send_command(hub.address, TOKEN, start, timeout_seconds=60)
        await asyncio.sleep(0.5)  # For the first plan to reach every site.
        result = await _decide(agents, case)
        await asyncio.sleep(0.5)
        if not agents[0].status()["rounds"]:
            raise RuntimeError("the mesh learned nothing, so the figure would mean nothing")
    return result


async def _decide(agents: list[meshbandit.LiveAgent], case: _Case) -> tuple[float, list[float]]:
    draw, sizes, in_calls = random.Random(0), [], 0.0
    started = time.process_time()
    for first in range(0, case.decisions, _BURST):
        in_calls -= time.thread_time()
        for agent in agents:
            for number in range(first, first + _BURST):
                choice = agent.choose(f"visitor-{number}" if case.keys_and_log else None)
                agent.reward(choice.id, draw.random() < _MEANS[choice.arm])
        in_calls += time.thread_time()
        await asyncio.sleep(0)
        if (first + _BURST) % (case.decisions // 10) == 0:
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    seconds = in_calls if case.only_calls else time.process_time() - started
    return 1e6 * seconds / (case.decisions * len(agents)), sizes
