"""The three measurements of a sidecar."""

import json
import random
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Figure, interleaved, ratios
from benchmarks.serving import backlog, load
from benchmarks.serving.processes import (
    AGENT,
    ARMS,
    Server,
    bare_server,
    run_command,
    sidecars,
)

_VISITS = 3_200
_EXPERIMENTS = 10


def cost(folder: Path) -> Iterator[Figure]:
    """The server's CPU for a choice and its reward, the mesh's own work included."""
    agents = AGENT, (*AGENT, "--decision-log", "decisions")
    with (
        bare_server() as bare,
        bare_server(folder / "synced") as syncing,
        sidecars(folder, agents) as (plain, logging),
    ):
        for clients, name in (1, "one client"), (16, "16 clients"):
            costs = interleaved(
                7,
                {
                    "bare": partial(_microseconds, bare, clients, False),
                    "bare that syncs": partial(_microseconds, syncing, clients, False),
                    "sidecar": partial(_microseconds, plain, clients, False),
                    "with keys": partial(_microseconds, plain, clients, True),
                    "with keys and a decision log": partial(_microseconds, logging, clients, True),
                },
            )
            for case, values in costs.items():
                yield Figure(f"{name}, {case}, µs of CPU a choice and its reward", values)
            for case in list(costs)[1:]:
                found = ratios(costs[case], costs["bare"])
                target = 1.5 if case in ("sidecar", "with keys") else None
                yield Figure(f"{name}, {case} / bare", found, at_most=target)
            found = ratios(costs["with keys"], costs["bare that syncs"])
            yield Figure(f"{name}, with keys / bare that syncs", found)
        if not all(each.get("/status")["requests"] for each in (plain, logging)):
            raise RuntimeError("the mesh learned nothing, so the figure would mean nothing")


def _microseconds(server: Server, clients: int, with_keys: bool) -> float:
    before = server.cpu_seconds()
    load.visit(server.port, clients, _VISITS // clients, with_keys=with_keys)
    return 1e6 * (server.cpu_seconds() - before) / _VISITS


def latency(folder: Path, *, with_keys: bool = False) -> Iterator[Figure]:
    """The 99th percentile at a steady rate, while a million choices wait and the oldest expire."""
    settings = "--reward-window", backlog.WINDOW_SECONDS, "--default-reward", 0, "--period", 1
    filled = sys.executable, "-m", backlog.__name__, "keys" if with_keys else "ids"
    with (
        bare_server(folder / "synced") as bare,
        sidecars(folder, [filled, AGENT], settings) as (server, _),
    ):
        (buyers,) = folder.glob(f"*/{backlog.BUYERS}")
        before, requests = server.get("/status"), _traffic(buyers, with_keys)
        found = interleaved(
            5,
            {
                name: partial(_slowest_percent, each, requests)
                for name, each in (("bare that syncs", bare), ("sidecar", server))
            },
        )
        after = server.get("/status")
    for name, values in found.items():
        yield Figure(f"{name}, 99th percentile in ms", values)
    ratio = ratios(found["sidecar"], found["bare that syncs"])
    yield Figure("sidecar / bare that syncs", ratio, at_most=2)
    yield Figure("choices that were waiting at the end", [after["pending"]], at_least=1e6)
    for outcome in "rewarded", "defaulted":
        gained = _total(after, outcome) - _total(before, outcome)
        yield Figure(f"choices that were {outcome} meanwhile", [gained], at_least=1)
    gained = after["requests"] - before["requests"]
    yield Figure("requests in periods that were counted meanwhile", [gained], at_least=1)


def _total(status: dict[str, Any], outcome: str) -> int:
    return sum(counts[outcome] for counts in status["rewards"].values())


def _traffic(path: Path, with_keys: bool) -> Iterator[load.Request]:
    """New visitors, and in one request of twenty a purchase by one of those who wait."""
    buyers = json.loads(path.read_bytes())
    random.shuffle(buyers)
    for number in count(10 * backlog.CHOICES):
        yield b"/choose", {"key": backlog.key_of(number)} if with_keys else None
        if number % 19 == 0:
            yield b"/reward", {**buyers.pop(), "value": 1}


def _slowest_percent(server: Server, requests: Iterator[load.Request]) -> float:
    delays = load.delays(server.port, requests, backlog.PER_SECOND, seconds=6)
    return 1e3 * float(np.quantile(delays, 0.99))


def idle(folder: Path) -> Iterator[Figure]:
    """An agent's CPU when no request comes. Young experiments have the shortest periods."""
    with sidecars(folder, [AGENT] * 3) as (server, *_):
        for number in range(1, _EXPERIMENTS):
            flags = "--join", server.join, "--policy", "split", "--arm-names", ARMS
            run_command("experiment", "start", f"idle-{number}", *flags)
        if len(server.get("/experiments")["experiments"]) != _EXPERIMENTS:
            raise RuntimeError("an experiment did not start")
        for name, seconds in ("their first 20 s", 20), ("the 40 s after that", 40):
            before = server.cpu_seconds()
            time.sleep(seconds)
            percent = 100 * (server.cpu_seconds() - before) / seconds
            yield Figure(f"{_EXPERIMENTS} experiments, % of a core in {name}", [percent], at_most=1)
