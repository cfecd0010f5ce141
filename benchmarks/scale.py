"""Hundreds of agent processes: time to start, memory, and CPU per message."""

import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measuring import (
    COMMAND,
    Figure,
    data_folder,
    interleaved,
    meshbandit,
    ratios,
    tied_table,
    timed,
)

_REPEATS = 3


def measure(folder: Path) -> Iterator[Figure | str]:
    cases: dict[int, tuple[object, ...]] = {256: ("--agents", 256)}
    if data := data_folder():
        cases[197] = ("--topology", data / "graphs/Cogentco.gml")
    else:
        yield "Cogentco was not measured: set MESHBANDIT_DATA"
    for agents, words in cases.items():
        rows = [(*_start(folder, words), _spawn(agents)) for _ in range(_REPEATS)]
        starts, sizes, spawns = zip(*rows, strict=True)
        yield Figure(f"{agents} agents, seconds to start", starts)
        yield Figure(
            f"{agents} agents, start / plain spawning", ratios(starts, spawns), at_most=0.2
        )
        yield Figure(f"{agents} agents, GiB (PSS)", sizes, at_most=2.5)
        done = meshbandit("run", *words, "--policy", "tally", cwd=folder)
        yield Figure(
            f"{agents} agents, seconds for a {done.summary['status']} tally run", [done.seconds]
        )
    for name, cost in (("drrb", _cost), ("the floor", _floor_cost)):
        costs = interleaved(_REPEATS, {str(n): partial(cost, folder, n) for n in (8, 64)})
        yield from (Figure(f"{name}, CPU µs a message, {n} agents", costs[n]) for n in costs)
        yield Figure(f"{name}, 64 / 8 agents", ratios(costs["64"], costs["8"]))


def _start(folder: Path, words: tuple[object, ...]) -> tuple[float, float]:
    """Seconds from the command to every agent having joined, and GiB once they are at work."""
    endless = ("--gap", 0, "--horizon", 10**9, "--no-report")
    command, started = list(map(str, (*COMMAND, "run", *words, *endless))), time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.stderr is not None
        next(line for line in run.stderr if "are learning" in line)
        seconds = time.perf_counter() - started
        next(line for line in run.stderr if "are learning:" in line)  # The first progress line.
        launcher = psutil.Process(run.pid)
        size = sum(each.memory_full_info().pss for each in [launcher, *launcher.children(True)])
        run.send_signal(signal.SIGINT)
        run.stderr.read()
    return seconds, size / 2**30


def _spawn(count: int) -> float:
    started = time.perf_counter()
    for process in [
        subprocess.Popen([sys.executable, "-c", "import numpy, zmq"]) for _ in range(count)
    ]:
        process.wait()
    return time.perf_counter() - started


def _cost(folder: Path, agents: int) -> float:
    """From the difference between a long and a short run, which leaves out the start."""
    short, long = (
        meshbandit("run", "--means", tied_table(folder, agents), "--horizon", horizon, cwd=folder)
        for horizon in (100, 600_000 // agents)
    )
    more = long.summary["communication"]["messages"] - short.summary["communication"]["messages"]
    return float(1e6 * (long.cpu_seconds - short.cpu_seconds) / more)


def _floor_cost(folder: Path, agents: int) -> float:
    """The same difference, with no algorithm. Each agent sends four messages a round."""
    floor, rounds = (
        (sys.executable, "-m", "benchmarks.references.floor", agents),
        60_000 // agents,
    )
    short, long = (timed(*floor, count, 140, 1, cwd=folder) for count in (1, 1 + rounds))
    return 1e6 * (long.cpu_seconds - short.cpu_seconds) / (4 * agents * rounds)
