"""How soon the test on pairs certifies, against separate intervals and against any method."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Figure, data_folder
from benchmarks.regret import TRIALS, five_cases
from meshbandit._policies import DEFAULT_ERROR
from meshbandit_lab._simulation import Simulation
from meshbandit_lab._study import simulate
from meshbandit_lab.bounds import certificate_lower_bound

_TARGET = 0.55
_ENDLESS = 10**9
_FRESH_TRIALS = 100

# None of these had a part in choosing the test's constants.
_FRESH_CASES: dict[str, dict[str, Any]] = {
    "two sites that disagree": {"means": [[0.9, 0.2, 0.5], [0.2, 0.8, 0.5]]},
    "two sites, a wide gap": {"means": [[0.8, 0.3], [0.7, 0.4]]},
    "one site": {"means": [[0.3, 0.25, 0.2, 0.1]]},
    "rates near 0": {"means": [[0.0004, 0.0002], [0.0008, 0.0004]] * 3},
    "rates near 1": {"means": [[0.999, 0.997, 0.99], [0.9998, 0.998, 0.999]] * 3},
    "one good arm in 50": {"means": [[0.3] * 49 + [0.4]] * 8},
    "one good arm in 500": {"means": [[0.05] * 499 + [0.1]] * 4, "trials": 20},
    "a tiny gap": {"means": [[0.5, 0.499]] * 8},
    "a path of 64": {"means": [[0.6, 0.57, 0.5, 0.4]] * 64, "topology": "path"},
}


def certificates(folder: Path) -> Iterator[Figure | str]:
    data = data_folder()
    if data is None:
        yield "the five cases are not measured: set MESHBANDIT_DATA"
    for name, settings in five_cases(data).items() if data else ():
        means = np.genfromtxt(settings["means"], delimiter=",", skip_header=1)[:, 1:]
        yield from _deciding(name, means, {"trials": TRIALS, **settings}, _TARGET)
        pairs, intervals = _both("reward", {"trials": TRIALS, **settings})
        yield Figure(f"{name}, goal reward: regret ratio", [_ratio(pairs, intervals)], at_most=1)
    for name, own in _FRESH_CASES.items():
        settings = {"trials": _FRESH_TRIALS, "horizon": _ENDLESS, **own}
        yield from _deciding(name, np.array(own["means"]), settings, None)
        pairs, intervals = _both("reward", {**settings, "rule": "live"})
        slots = np.nanmean(pairs.decided_at) / np.nanmean(intervals.decided_at)
        yield f"{name}, goal reward, live: slots {slots:.2f}, regret {_ratio(pairs, intervals):.2f}"


def _both(goal: str, settings: dict[str, Any]) -> list[Simulation]:
    return list(simulate(policy=["tally", "tally[test=intervals]"], goal=goal, **settings).values())


def _ratio(first: Simulation, second: Simulation) -> float:
    return float(first.regret[..., -1].mean() / second.regret[..., -1].mean())


def _deciding(
    name: str, means: Any, settings: dict[str, Any], target: float | None
) -> Iterator[Figure | str]:
    pairs, intervals = _both("decide", settings)
    slots, earlier = pairs.decided_at.mean(), intervals.decided_at.mean()
    least = certificate_lower_bound(means.mean(axis=0), DEFAULT_ERROR) / len(means)
    yield (
        f"{name}: {slots:,.0f} slots against {earlier:,.0f}; {slots / least:.1f} and"
        f" {earlier / least:.1f} times the lower bound of {least:,.0f};"
        f" regret ratio {_ratio(pairs, intervals):.2f}; {pairs.wrong.sum()} wrong"
    )
    yield Figure(f"{name}: ratio of slots", [slots / earlier], at_most=target)
