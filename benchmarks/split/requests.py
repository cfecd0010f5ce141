"""The requests that split needs for a certificate, against a lower bound and two yardsticks."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Figure, data_folder, gbstats_python
from benchmarks.references import top_two
from meshbandit._stats import Floats
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario
from meshbandit_lab import Simulation, bounds, simulate

_DELTA = 0.05
_TRIALS = {"steady": 400, "drift": 200}
_PEER_TRIALS = 1_000
_TARGETS = {
    "regions": {"steady": 380_000, "drift": 600_000},
    "ten-arms": {"steady": 5_200, "drift": 11_000},
    "clicks": {"steady": 160_000, "drift": 320_000},
    "classifiers": {"steady": 63_000, "drift": 130_000},
    "grenoble": {"steady": 1_250_000, "drift": 2_400_000},
}
_PEER = Path(__file__).parents[1] / "references" / "growthbook.py"


def measure(folder: Path) -> Iterator[Figure | str]:
    """The five reference cases, then tables on which no default was tuned."""
    if data_folder() is None:
        yield "the reference cases were not measured: set MESHBANDIT_DATA"
    for name, settings in _cases(folder).items():
        bound = bounds.certificate_lower_bound(_global_means(settings), _DELTA)
        for test, trials in _TRIALS.items():
            result = _simulate(test, settings)
            requests, target = result.requests_to_decision, _TARGETS.get(name, {}).get(test)
            yield Figure(f"{name}, {test} test, requests", [requests.mean()], at_most=target)
            yield (
                f"  standard error {requests.std(ddof=1) / np.sqrt(trials):,.0f};"
                f" {requests.mean() / bound:.2f} times the lower bound of {bound:,.0f};"
                f" {result.wrong.sum()} of {trials} wrong"
            )


def against_peers(folder: Path) -> Iterator[Figure | str]:
    """What the yardsticks need on the same cases."""
    if data_folder() is None:
        yield "the reference cases were not measured: set MESHBANDIT_DATA"
    python = gbstats_python(folder)
    for name, settings in _cases(folder).items():
        means = _global_means(settings)
        order = {"means": means.tolist(), "delta": _DELTA, "trials": _PEER_TRIALS}
        printed = subprocess.check_output([python, "-I", _PEER], input=json.dumps(order), text=True)
        peers = {
            "gbstats": json.loads(printed),
            "Top Two": top_two.at_its_best(means, _DELTA, _PEER_TRIALS)._asdict(),
        }
        for peer, found in peers.items():
            yield f"{name}, {peer} at its best over {_PEER_TRIALS} trials: {found}"
            for test in _TRIALS:
                own = _simulate(test, settings).requests_to_decision.mean()
                yield Figure(f"{name}, {test} test / {peer}", [own / found["requests"]])


def site_exceptions(folder: Path) -> Iterator[str]:
    """What grenoble's radios deliver when each follows its exception, if it has one."""
    data = data_folder()
    if data is None:
        yield "not measured: set MESHBANDIT_DATA"
        return
    path = data / "means/grenoble.csv"
    table = np.genfromtxt(path, delimiter=",", skip_header=1)[:, 1:]
    found, delivered, wrong = [], [], 0
    for seed in range(5):
        result = simulate(policy="split", means=path, horizon=10**10, trials=1, seed=seed)["split"]
        summary = result.summary()
        winner, exceptions = summary["best_arm"], summary["exceptions"]
        served = [result.arms.index(exceptions.get(f"site={at}", winner)) for at in result.sites]
        rates = table[np.arange(len(table)), served]
        found.append(len(exceptions))
        delivered.append(rates.mean())
        wrong += int((rates < table[:, result.arms.index(winner)]).sum())
    yield (
        f"over 5 seeds, {np.mean(found):.1f} of {len(table)} sites have an exception"
        f" ({min(found)} to {max(found)}), and {wrong} in all are wrong. Serving them delivers"
        f" {np.mean(delivered):.1%} ({min(delivered):.1%} to {max(delivered):.1%}), the best arm"
        f" {table.mean(axis=0).max():.1%}, and each site's own best {table.max(axis=1).mean():.1%}"
    )


def _cases(folder: Path) -> dict[str, dict[str, Any]]:
    data = data_folder()
    references = {name: _reference(data, name) for name in _TARGETS} if data else {}
    return references | _other_cases(folder)


def _reference(data: Path, name: str) -> dict[str, Any]:
    weights = data / "weights" / f"{name}.csv"
    return {
        "means": data / "means" / f"{name}.csv",
        "weights": weights if weights.exists() else None,
    }


def _other_cases(folder: Path) -> dict[str, dict[str, Any]]:
    """Six sites with random weights, each of which strays from these means in its own way."""
    shapes = {
        "two arms": [0.10, 0.11],
        "rare rewards": [0.0010, 0.0012, 0.0015],
        "rates near 1": [0.990, 0.993, 0.995, 0.98],
        "a wide gap": [0.2, 0.8, 0.3],
        "one good arm of 30": [0.5] + [0.42] * 29,
    }
    random, cases = np.random.default_rng(0), {}
    sites = [f"site-{site}" for site in range(6)]
    for number, (name, shape) in enumerate(shapes.items()):
        means, weights = np.array(shape), random.lognormal(0, 1.5, len(sites))
        strays = random.uniform(-0.4, 0.4, (len(sites), len(means))) * np.minimum(means, 1 - means)
        table = means + strays - np.average(strays, axis=0, weights=weights)
        arms = [f"arm-{arm}" for arm in range(len(means))]
        cases[name] = {
            "means": _write(folder / f"means-{number}.csv", sites, arms, table),
            "weights": _write(
                folder / f"weights-{number}.csv", sites, ["weight"], weights[:, None]
            ),
        }
    return cases


def _write(path: Path, sites: list[str], columns: list[str], values: Floats) -> Path:
    rows = [[site, *map(repr, row)] for site, row in zip(sites, values.tolist(), strict=True)]
    path.write_text("".join(",".join(row) + "\n" for row in [["site", *columns], *rows]))
    return path


def _global_means(settings: dict[str, Any]) -> Floats:
    return load_problem(load_scenario(None, settings)).global_means


_SIMULATED: dict[tuple[str, bytes], Simulation] = {}  # Two benchmarks need each.


def _simulate(test: str, settings: dict[str, Any]) -> Simulation:
    key, rule = (test, settings["means"].read_bytes()), "live" if test == "drift" else "horizon"
    if key not in _SIMULATED:
        run = simulate(policy="split", rule=rule, horizon=10**10, trials=_TRIALS[test], **settings)
        _SIMULATED[key] = run["split"]
    return _SIMULATED[key]
