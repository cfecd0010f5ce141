"""Millions of waiting choices, each with a key, at one site: memory, restart and disk."""

import asyncio
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

import meshbandit
from benchmarks.live.application import TOKEN
from benchmarks.live.decisions import live_hub
from benchmarks.measuring import Figure

_FEW, _BURST = 100_000, 500


def many_waiting(folder: Path, many: int) -> Iterator[Figure]:
    """It takes long, so each figure is given as soon as it is known."""
    state, settings = folder / "state", {"reward_window": "7d", "default_reward": 0}
    with asyncio.Runner() as runner:
        stack, hub = AsyncExitStack(), live_hub(folder, ["x"], policy=["split"], **settings)
        url = str(runner.run(stack.enter_async_context(hub)).address)
        try:
            few_bytes, many_bytes, first_id = runner.run(asyncio.to_thread(_fill, url, state, many))
            yield Figure(
                f"MiB of memory with {_FEW:,} waiting choices and keys", [few_bytes / 2**20]
            )
            yield Figure(
                f"memory with {many:,} / with {_FEW:,}", [many_bytes / few_bytes], at_most=1.5
            )
            yield Figure("bytes of disk for each", [_size(state) / many])
            seconds = runner.run(_restart(url, state, many, first_id))
            yield Figure("seconds from a restart after kill -9 to a choice", [seconds], at_most=10)
            left = runner.run(_expire(url, state)) / 2**20
            yield Figure("MiB of disk after they have expired", [left], at_most=16)
        finally:
            runner.run(stack.aclose())


async def _restart(url: str, state: Path, many: int, first_id: str) -> float:
    started = time.perf_counter()
    async with meshbandit.join(url, token=TOKEN, state=state) as agent:
        if agent.choose("visitor-0").id != first_id or agent.status()["pending"] != many:
            raise RuntimeError("the restart lost a choice or a key")
        return time.perf_counter() - started


async def _expire(url: str, state: Path) -> int:
    """Shorten the times, and give the bytes that the running agent has on the disk afterwards."""
    shortened = {"reward_window": 1, "sticky_for": 1}
    async with meshbandit.join(url, token=TOKEN, state=state, **shortened) as agent:
        while (status := agent.status())["pending"] or status["keys"]:
            await asyncio.sleep(1)
        return _size(state)


def _fill(url: str, state: Path, many: int) -> tuple[int, int, str]:
    """Another process makes the choices. Its memory with few and with many, and its first id."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_fill_and_die, args=(url, state, many, sender))
    child.start()
    sender.close()
    results: tuple[int, int, str] = receiver.recv()
    child.join()
    return results


def _fill_and_die(url: str, state: Path, many: int, results: Connection) -> None:
    async def fill() -> None:
        async with meshbandit.join(url, token=TOKEN, state=state) as agent:
            while not agent.status()["shares"]:
                await asyncio.sleep(0.1)
            sizes, first_id = [], agent.choose("visitor-0").id
            for start in range(0, many, _BURST):
                with agent.batch():
                    for number in range(start, start + _BURST):
                        agent.choose(f"visitor-{number}")
                await asyncio.sleep(0)
                if start + _BURST in (_FEW, many):
                    sizes.append(psutil.Process().memory_info().rss)
            results.send((*sizes, first_id))
            os.kill(os.getpid(), signal.SIGKILL)

    asyncio.run(fill())


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())
