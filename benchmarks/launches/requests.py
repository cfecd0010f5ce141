"""The requests that a served experiment needs: beside a peer, and beside the coarse bets."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.launches import cases
from benchmarks.measuring import Figure, data_folder, gbstats_python
from meshbandit._config import Scale
from meshbandit._inputs.tables import read_means, read_weights
from meshbandit._stats import Floats
from meshbandit_lab._launches import SimulatedExperiment, Visitors

_PEER = Path(__file__).parents[1] / "references" / "growthbook_cuped.py"
_LIFT = 1.1
# By the top of the range, and whether the covariate is used.
REVENUE_TARGETS = {(1_000, False): 37_840, (1_000, True): 25_960, (6_000, True): 41_470}
# By the errors of the arm that sells best.
GUARDRAIL_TARGETS = {0.01: 133_400, 0.03: 158_700, 0.015: 271_400, 0.0125: 244_950}
STOPPING_TARGET = 8_970


def revenue(data: Path, high: int, has_covariate: bool) -> SimulatedExperiment:
    path = data / "customers" / "cdnow.csv"
    before, spend = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    visitors = Visitors.of([[spend, _LIFT * spend]], covariates=before if has_covariate else ())
    return cases.experiment(visitors, [cases.amount(high)])


def against_gbstats(folder: Path, trials: int = 1_000) -> Iterator[Figure | str]:
    """Both get the same clipped values, and look as often."""
    if (data := data_folder()) is None:
        yield "not measured: set MESHBANDIT_DATA"
        return
    python = gbstats_python(folder)
    for high, has_covariate in (*REVENUE_TARGETS, (60_000, True)):
        case = revenue(data, high, has_covariate)
        name = f"range 0:{high}" + (", with the covariate" if has_covariate else "")
        target = REVENUE_TARGETS.get((high, has_covariate))
        results = cases.outcomes(case, trials if target else trials // 10)
        requests = cases.requests_of(results)
        yield Figure(f"{name}, requests", [requests.mean()], at_most=target)
        order = {
            "values": case.visitors.values[0].clip(0, high).tolist(),
            "covariate": case.visitors.covariates[0].tolist() if has_covariate else None,
            "delta": cases.DELTA,
            "trials": trials,
        }
        printed = subprocess.check_output([python, "-I", _PEER], input=json.dumps(order), text=True)
        peer = json.loads(printed)
        yield (
            f"  standard error {_error(requests):,.0f}, with"
            f" {sum(each.winner != 1 for each in results)} of {len(results)} wrong; gbstats"
            f" {peer['requests']:,.0f} at its best tuning of {peer['tuning']:,.0f}, with"
            f" {peer['wrong']} of {trials} wrong; ratio {requests.mean() / peer['requests']:.2f}"
        )


def guardrails(folder: Path, trials: int = 300) -> Iterator[Figure | str]:
    for errors, target in GUARDRAIL_TARGETS.items():
        results = cases.outcomes(cases.guarded(errors, first_period=500), trials)
        requests, name = cases.requests_of(results), f"the best seller has {errors:.2%} errors"
        yield Figure(f"{name}, requests", [requests.mean()], at_most=target)
        stops = [each.harmful[2].requests for each in results if 2 in each.harmful]
        wins = [sum(each.winner == arm for each in results) for arm in range(4)]
        yield f"  standard error {_error(requests):,.0f}; wins {wins}; stopped in {len(stops)}"
        if stops:
            limit = STOPPING_TARGET if errors == 0.03 else None
            yield Figure("  requests to the stop", [float(np.mean(stops))], at_most=limit)


def against_coarse(folder: Path, trials: int = 200) -> Iterator[Figure | str]:
    """Each pair of runs has the same seed. No weight was tuned on any of these cases."""
    for name, case in _other_cases().items():
        coarse = replace(case, rules=msgspec.structs.replace(case.rules, is_exact=False))
        own, old = (cases.requests_of(cases.outcomes(each, trials)) for each in (case, coarse))
        yield Figure(f"{name}, exact / coarse", [own.mean() / old.mean()], at_most=1)
        yield f"  {own.mean():,.0f} requests; standard error {_error(own - old) / old.mean():.3f}"


def _other_cases() -> dict[str, SimulatedExperiment]:
    def shops(*factors: float) -> Visitors:
        sites = [
            cases.shoppers(factors, 0.1 * (1 + seed), 60 - 15 * seed, seed) for seed in range(3)
        ]
        return Visitors.mixed(sites, [6, 3, 1])

    def plain(visitors: Visitors) -> Visitors:
        return replace(visitors, covariates=visitors.covariates[:0])

    others = {
        "revenue at 3 sites, 15% more": (shops(1, 1.15), 1_000),
        "the same with 4 arms": (shops(1, 1.15, 1, 0.9), 1_000),
        "the same with 2 arms and no covariate, 2% more": (plain(shops(1, 1.02)), 1_000),
    }
    found = {
        name: cases.experiment(visitors, [cases.amount(high)], first_period=500, growth=0.1)
        for name, (visitors, high) in others.items()
    }
    if data := data_folder():
        for name in ("clicks", "regions"):
            found[name] = cases.experiment(_rates(data, name), first_period=500, growth=0.1)
    return found


def _rates(data: Path, name: str) -> Visitors:
    table, path = (
        read_means(data / "means" / f"{name}.csv", Scale()),
        data / "weights" / f"{name}.csv",
    )
    weights = read_weights(path, table.sites) if path.exists() else np.ones(len(table.sites))
    return Visitors.mixed([Visitors.of_rates(row) for row in table.means], weights)


def _error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))
