"""The policies' regret, messages and error rates: the figures of docs/figures.md."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Figure, data_folder
from meshbandit._serving import Rewards
from meshbandit._site.plugins import find_policy
from meshbandit._stats import Floats, Integers, Moments
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario
from meshbandit_lab._simulation import job_of
from meshbandit_lab._study import simulate

_TIGHT, _DECIDE = "drrb[radius=tight]", "tally[goal=decide]"
TRIALS = 200
_TAIL_TRIALS = 1_000  # For the policies whose regret has a long tail.
_SLOW_TRIALS = 50  # For the central learner that draws each site's rewards.
_VALIDITY_TRIALS = 2_000

# For each hard case, every site's chance of a reward of 1 from the best arm and from the other.
_COIN_CASES = {
    "a tiny gap": [(0.501, 0.5)] * 4,
    "sites at 0 and 1": [(1, 0), (0, 1)] * 2 + [(0.51, 0.5)],
    "one site decides": [(0.49, 0.5)] * 7 + [(0.6, 0.5)],
    "two sites": [(0.9, 0.2), (0.1, 0.78)],
}
HARD_CASES = (*_COIN_CASES, "rare large rewards")


def five_cases(data: Path) -> dict[str, dict[str, Any]]:
    """The settings of the cases on which tally's constants were chosen."""
    cases: dict[str, dict[str, Any]] = {
        "ten-arms": {"horizon": 10**5},
        "clicks": {},
        "ring32": {"topology": "ring:2"},
        "classifiers": {},
        "grenoble": {"topology": data / "graphs/grenoble.edgelist"},
    }
    return {
        name: {"means": data / f"means/{name}.csv", "horizon": 10**6, **own}
        for name, own in cases.items()
    }


def measure(folder: Path) -> Iterator[Figure | str]:
    data = data_folder()
    if data is None:
        yield "not measured: set MESHBANDIT_DATA"
        return
    for name, settings in five_cases(data).items():
        for policies, trials in (
            (["tally", "central"], _TAIL_TRIALS),
            (["drrb", _TIGHT, _DECIDE], TRIALS),
            (["central[sampler=rewards]"], _SLOW_TRIALS),
        ):
            for result in simulate(policy=policies, trials=trials, **settings).values():
                yield f"{name}, {_line(result.summary())}"
    quiet = [_DECIDE, "tally[goal=decide,interval=bernoulli]"]
    logged = simulate(
        rewards=data / "rewards/classifiers.csv", horizon=10**6, policy=quiet, trials=TRIALS
    )
    yield from (f"logged classifiers, {_line(each.summary())}" for each in logged.values())
    ten_arms = data / "means/ten-arms.csv"
    conditions: list[dict[str, Any]] = [
        {"delay": 1},
        {"delay": 1_000},
        {"traffic": 100, "horizon": 10**7},
    ]
    for condition in conditions:
        paced = simulate(
            means=ten_arms, policy=["tally", _DECIDE, "drrb"], trials=TRIALS, **condition
        )
        yield from (
            f"ten-arms with {condition}, {_line(each.summary())}" for each in paced.values()
        )
    regret = regret_after_a_zero_batch(ten_arms, 1_000)
    yield Figure("ten-arms, best arm's first batch zero: mean regret", [regret.mean()], at_most=300)
    yield Figure("ten-arms, best arm's first batch zero: largest regret", [regret.max()])


def _line(summary: dict[str, Any]) -> str:
    tail = summary["regret_tail"]
    return (
        f"{summary['policy']}: regret {summary['regret']['individual_mean']:.1f}"
        f" ± {summary['sd']['regret']['individual_mean']:.1f}, p99 {tail['p99']:.0f},"
        f" max {tail['max']:.0f}; {summary['communication']['messages']:,.0f} messages;"
        f" {summary['decided_trials']} of {summary['trials']} decided,"
        f" at {summary['decided_at'] or 0:,.0f}; {summary['wrong_trials']} wrong"
    )


def regret_after_a_zero_batch(means: Path, trials: int) -> Floats:
    problem = load_problem(load_scenario(None, {"means": means, "policy": "tally"}))
    job = job_of(problem, problem.policies["tally"])

    class Unlucky(Rewards):
        def totals(
            self, cells: Integers, start: Integers, counts: Integers, random: np.random.Generator
        ) -> Moments:
            drawn = super().totals(cells, start, counts, random)
            is_kept = (start > 0) | (cells % job.arms != job.means.argmax())
            return Moments(drawn.counts, drawn.sums * is_kept, drawn.squares * is_kept)

    unlucky = replace(job, rewards=Unlucky("bernoulli", job.rewards.values, job.rewards.offsets))
    done = find_policy(job.policy).simulator.run(unlucky, range(trials))
    return np.array([each.regret[:, -1].mean() for each in done])


def hard_case(folder: Path, case: str) -> dict[str, Any]:
    """The settings of a case in which the best of two arms is hard to certify."""
    if case in _COIN_CASES:
        return {"means": _COIN_CASES[case]}
    cells = [("best", 1), *[("best", 0)] * 99, ("other", 0.009)]
    rows = [f"s{site},{arm},{value}\n" for site in range(4) for arm, value in cells]
    path = folder / "hard.csv"
    path.write_text("site,arm,reward\n" + "".join(rows))
    return {"rewards": path}


def validity(folder: Path) -> Iterator[Figure | str]:
    """Tally runs until it decides. drrb, which plays every round, gets 40,000 slots."""
    cases = {case: hard_case(folder, case) for case in HARD_CASES}
    cases["a tie"] = tie = {"agents": 4, "arms": 2, "gap": 0}
    for policy, horizon in ((_DECIDE, 10**9), ("tally", 10**9), (_TIGHT, 40_000)):
        for case, settings in cases.items():
            (row,) = simulate(
                policy=policy, delta=0.05, horizon=horizon, trials=_VALIDITY_TRIALS, **settings
            ).table()
            # Between equal arms any certificate is an error, which makes errors easiest to find.
            errors = row["decided_trials" if settings is tie else "wrong_trials"]
            name = f"{case}, {policy}, {row['decided_trials']} of {row['trials']} decided: wrong"
            yield Figure(name, [errors], at_most=0.05 * _VALIDITY_TRIALS)
