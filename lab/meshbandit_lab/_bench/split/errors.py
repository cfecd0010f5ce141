"""How often split errs where that is likeliest, and how soon its watch finds a change."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from meshbandit._policies.split import Rules
from meshbandit_lab import simulate
from meshbandit_lab._bench.measuring import Figure, data_folder
from meshbandit_lab._bench.split import traffic

_TRIALS, _DELTA = 2_000, 0.05
_ALLOWED = _DELTA * _TRIALS

# In each, all arms have the same mean over the requests, at every time.
TIES: dict[str, dict[str, Any]] = {
    "sites that disagree": {"means": [[0.9, 0.1], [0.1, 0.9]], "horizon": 1_000},
    "a daily cycle": {
        "means": [[0.5, 0.5], [0.4, 0.4]],
        "drift": "daily[day=240,by=0.35]",
        "horizon": 1_000,
    },
    "traffic that swings between unlike sites": {
        "means": [[0.9, 0.9], [0.1, 0.1]],
        "drift": "daily[day=240,traffic=0.95]",
        "horizon": 1_000,
    },
    "rare rewards": {"means": [[0.01, 0.01], [0.002, 0.002]], "horizon": 30_000},
    "50 arms": {"means": [[0.5] * 50] * 2, "horizon": 10_000},
}


def times_dropped(situation: str, trials: int, delta: float, workers: int | None = None) -> int:
    """In how many trials the first arm of a tie is dropped."""
    settings = {"policy": "split", "delta": delta, "trials": trials, **TIES[situation]}
    return int((simulate(workers=workers, **settings)["split"].eliminated_at[:, 0] > 0).sum())


def validity(folder: Path) -> Iterator[Figure | str]:
    random, rules = np.random.default_rng(0), Rules(delta=_DELTA)
    for situation in TIES:
        dropped = times_dropped(situation, _TRIALS, _DELTA)
        yield Figure(f"{situation}: a given arm dropped, of {_TRIALS}", [dropped], at_most=_ALLOWED)
    late = (traffic.contest_with_late_losses(rules, 80, random) for _ in range(_TRIALS))
    dropped = sum(0 in evidence.dropped for evidence in late)
    yield Figure(f"good rewards come sooner: dropped, of {_TRIALS}", [dropped], at_most=_ALLOWED)
    for name, means in {
        "2 tied arms": np.full(2, 0.5),
        "10 arms 0.01 apart": 0.5 + 0.01 * np.arange(10),
        "50 tied arms": np.full(50, 0.5),
    }.items():
        requests = 2_000 * len(means)
        missed = sum(
            traffic.an_interval_misses(means, rules, requests, random) for _ in range(_TRIALS)
        )
        yield Figure(f"{name}: some interval ever missed, of {_TRIALS}", [missed], at_most=_ALLOWED)
    for order in ([0, 1, 2, 3], [2, 3, 0, 1]):
        lost = sum(
            bool(traffic.loses_an_arm_to_changes(order, rules, random)) for _ in range(_TRIALS)
        )
        name = f"two arms added and one retired, best first {order}: the best dropped, of {_TRIALS}"
        yield Figure(name, [lost], at_most=round(_ALLOWED * (1 + 1 + 2 / 3)))


def watching(folder: Path) -> Iterator[Figure | str]:
    """With ``--watch 0.05``, in periods of 5,000 requests."""
    random, rules = np.random.default_rng(0), Rules(delta=_DELTA, watch=0.05)
    tied = traffic.certified(0, 2, rules)
    alarms = sum(
        traffic.requests_to_alarm(tied, np.full(2, 0.04), 5_000, 200, random) is not None
        for _ in range(400)
    )
    yield Figure(
        "a tied rival, false alarms in 400 runs of a million requests", [alarms], at_most=20
    )
    data = data_folder()
    if data is None:
        yield "regions was not measured: set MESHBANDIT_DATA"
        return
    table = np.loadtxt(data / "means/regions.csv", delimiter=",", skiprows=1, usecols=range(1, 5))
    weights = np.loadtxt(data / "weights/regions.csv", delimiter=",", skiprows=1, usecols=1)
    means = np.average(table, axis=0, weights=weights)
    risen = means + np.array([0, 0.015, 0, 0])  # The second arm is short-form.
    watched, delays, alarms = traffic.certified(int(means.argmax()), 4, rules), [], 0
    for _ in range(200):
        delays.append(traffic.requests_to_alarm(watched, risen, 5_000, 10_000, random))
        alarms += traffic.requests_to_alarm(watched, means, 50_000, 200, random) is not None
    yield Figure("regions, false alarms in 200 runs of ten million requests", [alarms], at_most=10)
    yield Figure(
        "regions, requests until a rise of 0.015 in short-form reopens the contest",
        [float(np.mean(np.array(delays, float)))],
        at_most=800_000,
    )
    quiet = watched
    for _ in range(2_000):
        quiet = quiet.count(*traffic.serve(quiet, means, 5_000, random))
    late = [traffic.requests_to_alarm(quiet, risen, 5_000, 10_000, random) for _ in range(200)]
    yield Figure("the same, after ten million quiet requests", [np.mean(np.array(late, float))])
