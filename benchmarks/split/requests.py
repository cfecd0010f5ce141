"""The requests that split needs for a certificate, against a lower bound and against a peer."""

import json
import subprocess
import venv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Figure, data_folder
from meshbandit._stats import Floats
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario
from meshbandit_lab import Simulation, bounds, simulate

_TRIALS, _DELTA = 200, 0.05
_TARGETS = {
    "regions": 600_000,
    "ten-arms": 11_000,
    "clicks": 320_000,
    "classifiers": 130_000,
    "grenoble": 2_400_000,
}
_PEER = Path(__file__).parents[1] / "references" / "growthbook.py"


def measure(folder: Path) -> Iterator[Figure | str]:
    """The five reference cases, then tables on which no default was tuned."""
    data = data_folder()
    if data is None:
        yield "the reference cases were not measured: set MESHBANDIT_DATA"
    cases = {name: _reference(data, name) for name in _TARGETS} if data else {}
    for name, settings in (cases | _other_cases(folder)).items():
        result = _simulate(**settings)
        requests = result.requests_to_decision
        bound = bounds.certificate_lower_bound(_global_means(settings), _DELTA)
        yield Figure(f"{name}, requests", [requests.mean()], at_most=_TARGETS.get(name))
        yield (
            f"  standard error {requests.std(ddof=1) / np.sqrt(_TRIALS):,.0f};"
            f" {requests.mean() / bound:.2f} times the lower bound of {bound:,.0f};"
            f" {result.wrong.sum()} of {_TRIALS} wrong"
        )


def against_gbstats(folder: Path) -> Iterator[Figure | str]:
    """gbstats 0.8.0 needs numpy 1, so it gets an environment of its own."""
    data = data_folder()
    if data is None:
        yield "not measured: set MESHBANDIT_DATA"
        return
    venv.create(folder / "gbstats", with_pip=True)
    python = folder / "gbstats" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", "gbstats==0.8.0"], check=True)
    for name in _TARGETS:
        settings = _reference(data, name)
        order = {"means": _global_means(settings).tolist(), "delta": _DELTA, "trials": _TRIALS}
        printed = subprocess.check_output([python, "-I", _PEER], input=json.dumps(order), text=True)
        peer, own = json.loads(printed), _simulate(**settings).requests_to_decision.mean()
        yield (
            f"{name}: split {own:,.0f} requests; gbstats {peer['requests']:,.0f}, at its best"
            f" tuning of {peer['tuning']:,.0f}, with {peer['wrong']} of {_TRIALS} wrong"
        )
        yield Figure(f"{name}, split / gbstats", [own / peer["requests"]], at_most=1)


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


@cache  # Both benchmarks need the reference cases.
def _simulate(**settings: Any) -> Simulation:
    return simulate(policy="split", horizon=10**10, trials=_TRIALS, **settings)["split"]
