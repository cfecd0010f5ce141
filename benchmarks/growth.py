"""Each feature of the commands at a usual size, and at ten times that."""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd  # type: ignore[import-untyped]

from benchmarks.measuring import COMMAND, Figure, ratios, tied_table, timed

_REPEATS = 3
_QUIET = "--no-report"

_Words = tuple[object, ...]


def measure(folder: Path) -> Iterator[Figure]:
    for name, words in (_tables(folder) | _launches(folder) | _studies()).items():
        runs = [
            [timed(*words(times), cwd=folder, tracks_memory=True) for times in (1, 10)]
            for _ in range(_REPEATS)
        ]
        seconds = [[each.cpu_seconds for each in side] for side in zip(*runs, strict=True)]
        memory = [large.peak_bytes / small.peak_bytes for small, large in runs]
        yield Figure(f"{name}: CPU seconds at first", seconds[0])
        yield Figure("  time, larger / smaller", ratios(seconds[1], seconds[0]), at_most=10)
        yield Figure(
            "  memory, larger / smaller", memory, at_most=1.1 if "rounds" in name else None
        )


def _tables(folder: Path) -> dict[str, Callable[[int], _Words]]:
    def tied(command: str, arms: int, rounds: int) -> _Words:
        alone = ("--workers", 1) if command == "simulate" else ()
        table = tied_table(folder, 8, arms)
        return *COMMAND, command, "--means", table, "--horizon", arms * rounds, _QUIET, *alone

    return {
        "run, 100 arms": lambda times: tied("run", 100 * times, 1_000),
        "run, 2,000 rounds": lambda times: tied("run", 10, 2_000 * times),
        "simulate, 100 arms": lambda times: tied("simulate", 100 * times, 300),
        "simulate, 5,000 rounds": lambda times: tied("simulate", 10, 5_000 * times),
    }


def _launches(folder: Path) -> dict[str, Callable[[int], _Words]]:
    def launch(
        command: str, rows: int = 60_000, arms: int = 3, metrics: int = 1, segments: int = 3
    ) -> _Words:
        return (
            *(*COMMAND, command, "--rewards", _log(folder, rows, arms, segments)),
            *(f"--metric=spend{each}[range=0:500]" for each in range(metrics)),
            *("--control", "a0", "--guardrail", "errors[minimize,margin=0.01]"),
            *("--covariates", "before", "--weights", "traffic"),
            *("--segment", "city=" + ",".join(f"c{each}" for each in range(segments))),
        )

    def plan(*words: object) -> _Words:
        return *COMMAND, "plan", "--per-day", 20_000, *words

    return {
        "check of a launch, 60,000 rows": lambda times: launch("check", rows=60_000 * times),
        "run of a launch, 60,000 rows": lambda times: launch("run", rows=60_000 * times),
        "run of a launch, 2 arms": lambda times: launch("run", arms=2 * times),
        "run of a launch, 1 metric": lambda times: launch("run", metrics=times),
        "run of a launch, 3 segments": lambda times: launch("run", segments=3 * times),
        "plan, 2 arms": lambda times: plan("--baseline", 0.1, "--lift", "10%", "--arms", 2 * times),
        "plan, a rate of 10% and a tenth of it": lambda times: plan(
            "--baseline", 0.1 / times, "--lift", "10%"
        ),
        "plan, 60,000 rows": lambda times: plan(
            *("--rewards", _log(folder, 60_000 * times, 3, 3), "--metric", "spend0"),
            *("--covariates", "before", "--lift", "10%"),
        ),
    }


def _studies() -> dict[str, Callable[[int], _Words]]:
    def simulate(times: int, *words: object) -> _Words:
        size = "--agents", 8 * times, "--trials", 10, "--horizon", 30_000, "--workers", 1
        return *COMMAND, "simulate", *size, _QUIET, *words

    def sweep(times: int) -> _Words:
        seeds = ",".join(map(str, range(3 * times)))
        size = "--trials", 10, "--horizon", 10_000, "--workers", 1
        return *COMMAND, "sweep", "--vary", f"seed={seeds}", "--policy", "tally", *size

    def in_python(call: str) -> _Words:
        return sys.executable, "-c", f"import meshbandit_lab; meshbandit_lab.{call}"

    return {
        "simulate of split, 8 sites": lambda times: simulate(times, "--policy", "split"),
        "simulate of tally, 8 sites": lambda times: simulate(times, "--policy", "tally"),
        "simulate with --link-up, 8 sites": lambda times: simulate(times, "--link-up", 0.5),
        "simulate with --personal, 8 sites": lambda times: simulate(times, "--personal", 0.5),
        "the same in Python": lambda times: in_python(
            f"simulate(agents={8 * times}, trials=10, horizon=30_000, workers=1, personal=0.5)"
        ),
        "sweep, 3 combinations": sweep,
        "the same in Python, which draws no figure": lambda times: in_python(
            f"sweep(vary={{'seed': list(range({3 * times}))}}, policy='tally', trials=10,"
            " horizon=10_000, workers=1)"
        ),
    }


@cache
def _log(folder: Path, rows: int, arms: int, segments: int) -> Path:
    """A shop's visitors at 8 sites. A tenth buy, the more so if they did before."""
    random, path = np.random.default_rng(0), folder / f"log-{rows}-{arms}-{segments}.csv"
    before, arm = random.exponential(50, rows).round(2), random.integers(arms, size=rows)
    columns = {
        "site": np.char.add("s", random.integers(8, size=rows).astype(str)),
        "arm": np.char.add("a", arm.astype(str)),
        "city": np.char.add("c", random.integers(segments, size=rows).astype(str)),
        "before": before,
        "errors": (random.random(rows) < 0.01).astype(int),
    }
    for metric in range(10):
        buys = random.random(rows) < 0.1 + 0.05 * (arm == 1)
        columns[f"spend{metric}"] = np.minimum(buys * (before + 20), 500).round(2)
    pd.DataFrame(columns).to_csv(path, index=False)
    return path
