"""How many runs decide within the time that `plan` gives them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.launches import cases
from benchmarks.measuring import COMMAND, Figure, timed
from meshbandit_lab._launches import DAY_SECONDS, SimulatedExperiment, Visitors

_WEEK = 7 * DAY_SECONDS
_Case = tuple[list[object], SimulatedExperiment]  # What `plan` is told, and the experiment itself.


def _rates(baseline: float, lift: float, arms: int, per_day: int, *flags: str) -> _Case:
    """`plan` is not told that there are three sites, whose rates differ by a fifth."""
    rates = np.array([baseline] * (arms - 1) + [baseline * (1 + lift / 100)])
    visitors = Visitors.mixed([Visitors.of_rates(rates * f) for f in (0.9, 1, 1.1)], [1, 3, 1])
    metric = cases.amount(1, minimize=lift < 0)
    words = ["--baseline", baseline, f"--lift={lift}%", "--arms", arms, "--per-day", per_day]
    return [*words, *flags], cases.experiment(visitors, [metric], _WEEK, per_day=per_day)


def _log(folder: Path, high: int, per_day: int, *flags: str) -> _Case:
    visitors = cases.shoppers([1, 1.12], 0.4, seed=5)
    path, rows = folder / "past.csv", np.vstack([visitors.values[0, 0], visitors.covariates]).T
    np.savetxt(path, rows, "%.4f", ",", header="spend,before", comments="")
    visitors = visitors if flags else replace(visitors, covariates=visitors.covariates[:0])
    words = ["--rewards", path, "--metric", "spend", "--range", f"0:{high}", "--lift", "12%"]
    case = cases.experiment(visitors, [cases.amount(high)], _WEEK, per_day=per_day)
    return [*words, "--per-day", per_day, *flags], case


CASES: dict[str, Callable[[Path], _Case]] = {
    "3% and 5% more": lambda _: _rates(0.03, 5, 2, 20_000),
    "40% and 3% more, 5 arms": lambda _: _rates(0.4, 3, 5, 3_000),
    "0.2% and 30% less, 3 arms": lambda _: _rates(0.002, -30, 3, 10_000, "--minimize"),
    "10% and 10% more, in little over a week": lambda _: _rates(0.1, 10, 2, 5_000),
    "revenue with a covariate": lambda folder: _log(folder, 500, 1_000, "--covariates", "before"),
    "revenue in a wide range": lambda folder: _log(folder, 5_000, 3_000),
}


def shares_in_time(name: str, folder: Path, trials: int) -> tuple[dict[str, float], float]:
    """By the chance that `plan` names, the share of runs that had decided. Then its CPU seconds.

    The runs have short periods, as real ones do, and the default window of a day.
    """
    words, case = CASES[name](folder)
    done = timed(*COMMAND, "plan", *words, "--json", cwd=folder)
    metrics = [msgspec.structs.replace(case.metrics[0], window=DAY_SECONDS)]
    quick_until = done.summary["requests"]["50"] // 8
    case = replace(case, metrics=metrics, first_period=20, quick_until=quick_until, growth=0.03)
    days = cases.requests_of(cases.outcomes(case, trials)) / case.per_day + 1
    shares = {chance: float((days <= most).mean()) for chance, most in done.summary["days"].items()}
    return shares, done.cpu_seconds


def accuracy(folder: Path, trials: int = 250) -> Iterator[Figure | str]:
    for name in CASES:
        shares, seconds = shares_in_time(name, folder, trials)
        yield Figure(f"{name}, share that met the 80%", [shares["80"]], at_least=0.75, at_most=0.9)
        yield f"  the 50%: {shares['50']:.2f}; the 95%: {shares['95']:.2f}; {seconds:.1f} s of CPU"
