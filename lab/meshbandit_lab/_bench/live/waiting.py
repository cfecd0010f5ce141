"""Millions of waiting choices, each with a key, at one site: memory, restart and disk."""

import asyncio
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

import meshbandit
from meshbandit_lab._bench.live.application import TOKEN
from meshbandit_lab._bench.live.decisions import live_hub
from meshbandit_lab._bench.measuring import Figure

_FEW, _BURST = 100_000, 500


def many_waiting(folder: Path, many: int) -> Iterator[Figure | str]:
    yield from asyncio.run(_figures(folder, many))


async def _figures(folder: Path, many: int) -> list[Figure]:
    state = folder / "state"
    settings = {"policy": ["split"], "reward_window": "7d", "default_reward": 0}
    async with live_hub(folder, ["x"], **settings) as hub:
        url, context = str(hub.address), multiprocessing.get_context("spawn")
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_fill_and_die, args=(url, state, many, sender))
        child.start()
        sender.close()
        few_bytes, many_bytes, first_id = await asyncio.to_thread(receiver.recv)
        await asyncio.to_thread(child.join)
        full_bytes, started = _size(state), time.perf_counter()
        async with meshbandit.join(url, token=TOKEN, state=state) as agent:
            if agent.choose("visitor-0").id != first_id or agent.status()["pending"] != many:
                raise RuntimeError("the restart lost a choice or a key")
            restart_seconds = time.perf_counter() - started
        shortened = {"reward_window": 1, "sticky_for": 1}
        async with meshbandit.join(url, token=TOKEN, state=state, **shortened) as agent:
            while (status := agent.status())["pending"] or status["keys"]:
                await asyncio.sleep(1)
            empty_bytes = _size(state)
    return [
        Figure(f"MiB of memory with {_FEW:,} waiting choices and keys", [few_bytes / 2**20]),
        Figure(f"memory with {many:,} / with {_FEW:,}", [many_bytes / few_bytes], at_most=1.5),
        Figure("seconds from a restart after kill -9 to a choice", [restart_seconds], at_most=10),
        Figure("bytes of disk for each", [full_bytes / many]),
        Figure("MiB of disk after they have expired", [empty_bytes / 2**20], at_most=16),
    ]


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
