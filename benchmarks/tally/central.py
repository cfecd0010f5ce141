"""Tally's regret over a central learner's, as the mesh grows wider and deeper."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from meshbandit_lab._study import simulate

_CENTRAL = ["central", "central[sampler=rewards]"]
_TRIALS, _CENTRAL_TRIALS = 50, 20

# The built-in means with another seed, so none of these had a part in choosing tally's constants.
_CASES: dict[str, dict[str, Any]] = {
    "a path of 2": {"agents": 2, "topology": "path"},
    "a ring of 8": {"agents": 8, "topology": "ring:2"},
    "a ring of 8, 50 arms": {"agents": 8, "topology": "ring:2", "arms": 50},
    "a ring of 8, quiet rewards": {"agents": 8, "topology": "ring:2", "noise": "beta"},
    "a grid of 20": {"agents": 20, "topology": "grid"},
    "a complete graph of 100": {"agents": 100, "topology": "complete"},
    "a ring of 100": {"agents": 100, "topology": "ring:2"},
    "a path of 64": {"agents": 64, "topology": "path"},
    "a grid of 400": {"agents": 400, "topology": "grid"},
}


def against_central(folder: Path) -> Iterator[str]:
    for name, own in _CASES.items():
        settings = {"seed": 7, "horizon": 10**5, **own}
        central = _regrets(policy=_CENTRAL, trials=_CENTRAL_TRIALS, **settings)
        least = min(mean for mean, _ in central)
        (tally,), (live,) = (
            _regrets(policy="tally", trials=_TRIALS, **settings, **rule)
            for rule in ({}, {"rule": "live"})
        )
        yield (
            f"{name}: central {_shown(central[0])} with coins, {_shown(central[1])} with rewards;"
            f" tally {_shown(tally)}, or {tally[0] / least:.2f} times the lesser;"
            f" live {_shown(live)}, or {live[0] / least:.2f} times"
        )


def _regrets(**settings: Any) -> list[tuple[float, float]]:
    """Each policy's mean regret, and its standard error."""
    return [(row["regret"], row["regret_se"]) for row in simulate(**settings).table()]


def _shown(regret: tuple[float, float]) -> str:
    return "{:.3g} ± {:.2g}".format(*regret)
