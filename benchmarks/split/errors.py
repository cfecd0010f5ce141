"""How often split errs where that is likeliest, and how soon its watch finds a change."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import pi, sin
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.measuring import Figure, data_folder
from benchmarks.split import traffic
from meshbandit._policies.split.evidence import Evidence, Rules
from meshbandit._stats import Floats
from meshbandit_lab import simulate

_TRIALS, _DELTA = 2_000, 0.05
_ALLOWED = _DELTA * _TRIALS
_PERIODS_A_DAY = 7
STEADY = Rules(delta=_DELTA, is_exact=True, is_steady=True)

Contest = Callable[[Rules, traffic.Random], Iterable[Evidence]]


def _wave(period: int) -> float:
    return sin(2 * pi * period / _PERIODS_A_DAY)


def _daily_cycle(period: int) -> tuple[Floats, Floats]:
    return np.full(2, 0.5), np.array([[0.5, 0.5], [0.4, 0.4]]) + 0.35 * _wave(period)


def _swinging_traffic(period: int) -> tuple[Floats, Floats]:
    first = 0.5 + 0.475 * _wave(period)
    return np.array([first, 1 - first]), np.array([[0.9, 0.9], [0.1, 0.1]])


def _contest(world: traffic.World, requests: int) -> Contest:
    return lambda rules, random: traffic.contest(world, rules, requests, random)


# In each, all arms have the same mean over the requests, at every time.
_TWO_ARMS: dict[str, Contest] = {
    "sites that disagree": _contest(traffic.steady([[0.9, 0.1], [0.1, 0.9]]), 10_000),
    "a daily cycle": _contest(_daily_cycle, 10_000),
    "traffic that swings between unlike sites": _contest(_swinging_traffic, 10_000),
    "good rewards come sooner": lambda rules, random: traffic.contest_with_late_losses(
        rules, 50, random
    ),
    "rare rewards": _contest(traffic.steady([[0.01, 0.01], [0.002, 0.002]]), 100_000),
}
_NEAR_ONE = {"five arms near 1": _contest(traffic.steady([[0.99] * 5, [0.998] * 5]), 100_000)}
_MANY_ARMS = {"50 arms": _contest(traffic.steady([0.5] * 50), 100_000)}
TIES, STEADY_TIES = _TWO_ARMS | _MANY_ARMS, _TWO_ARMS | _NEAR_ONE | _MANY_ARMS


def uneven_tie(folder: Path) -> dict[str, Any]:
    """The settings of a tie between a busy site and many quiet ones, which favour the other arm."""
    quiet = [f"quiet-{site}" for site in range(10)]
    means, weights = folder / "tie.csv", folder / "tie-weights.csv"
    means.write_text("site,a,b\nbusy,1,0.7\n" + "".join(f"{site},0,1\n" for site in quiet))
    weights.write_text("site,weight\nbusy,1\n" + "".join(f"{site},0.03\n" for site in quiet))
    return {"policy": "split", "means": means, "weights": weights}


def drops_the_first_arm(run: Iterable[Evidence]) -> bool:
    return any(0 in evidence.dropped for evidence in run)


def mistakes(run: Iterable[Evidence], means: ArrayLike = 0.0) -> tuple[bool, bool]:
    """Whether the first arm was ever dropped, and whether any interval ever left out its gap."""
    dropped = missed = False
    for evidence in run:
        truth = np.broadcast_to(means, evidence.arms)
        gaps = (truth[evidence.leader] - truth).tolist()
        dropped |= 0 in evidence.dropped
        missed |= any(not gap.low <= gaps[arm] <= gap.high for arm, gap in evidence.gaps().items())
    return dropped, missed


def steady_validity(folder: Path) -> Iterator[Figure | str]:
    random, trials = np.random.default_rng(0), _TRIALS // 2
    figure = partial(Figure, at_most=_DELTA * trials)
    runs = (traffic.contest_with_a_late_rival(STEADY, random) for _ in range(trials))
    misled = sum(map(drops_the_first_arm, runs))
    yield figure(f"gaps that drift: the best so far dropped, of {trials}", [misled])
    for name, contest in STEADY_TIES.items():
        dropped = sum(drops_the_first_arm(contest(STEADY, random)) for _ in range(trials))
        yield figure(f"{name}: a given arm dropped, of {trials}", [dropped])
    result = simulate(**uneven_tie(folder), horizon=300, trials=trials)["split"]
    most = np.isfinite(result.eliminated_at).sum(axis=0).max()
    yield figure(f"uneven weights: the arm dropped most, of {trials}", [most])


def validity(folder: Path) -> Iterator[Figure | str]:
    """Of the test for drift."""
    random, rules = np.random.default_rng(0), Rules(delta=_DELTA)
    figure = partial(Figure, at_most=_ALLOWED)
    for name, contest in TIES.items():
        dropped = sum(drops_the_first_arm(contest(rules, random)) for _ in range(_TRIALS))
        yield figure(f"{name}: a given arm dropped, of {_TRIALS}", [dropped])
    for order in ([0, 1, 2, 3], [2, 3, 0, 1]):
        lost = sum(traffic.loses_an_arm_to_changes(order, rules, random) for _ in range(_TRIALS))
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
