"""How soon tally certifies, against the fewest samples that any method needs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Figure, data_folder
from benchmarks.regret import TRIALS, five_cases
from meshbandit._policies import DEFAULT_ERROR
from meshbandit_lab._study import simulate
from meshbandit_lab.bounds import certificate_lower_bound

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
        yield _deciding(name, means, {"trials": TRIALS, **settings})
    for name, own in _FRESH_CASES.items():
        settings = {"trials": _FRESH_TRIALS, "horizon": _ENDLESS, **own}
        yield _deciding(name, np.array(own["means"]), settings)


def _deciding(name: str, means: Any, settings: dict[str, Any]) -> str:
    (result,) = simulate(policy="tally[goal=decide]", **settings).values()
    slots = result.decided_at.mean()
    least = certificate_lower_bound(means.mean(axis=0), DEFAULT_ERROR) / len(means)
    return (
        f"{name}: {slots:,.0f} slots, {slots / least:.1f} times the lower bound of {least:,.0f};"
        f" {result.wrong.sum()} wrong"
    )
