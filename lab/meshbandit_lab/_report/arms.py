"""The report's table of arms: their means, their intervals and when each left."""

from dataclasses import dataclass
from math import inf
from statistics import fmean

from meshbandit_coordinator._results import Estimate
from meshbandit_lab._report.saved import Saved
from meshbandit_lab._report.words import unmeasured_arms

MOST_ARMS = 100
_NO_ESTIMATE = Estimate(None, None, None)


@dataclass(frozen=True)
class Leaving:
    """When an arm left under one policy, over the trials in which it did."""

    trials: int
    mean: float
    first: int
    last: int


@dataclass(frozen=True)
class ArmRow:
    name: str
    is_leader: bool
    truth: float | None
    estimate: Estimate
    pulls: int
    left: dict[str, Leaving]


@dataclass(frozen=True)
class ArmTable:
    rows: list[ArmRow]
    low: float  # The ends of the axis that the means are drawn on.
    high: float
    eliminators: list[str]  # The policies that eliminated any arm.
    last_slot: int

    def percent(self, value: float) -> str:
        return f"{100 * (value - self.low) / (self.high - self.low):.2f}%"


def ranking(saved: Saved) -> list[int]:
    """The arms to show, best first: by the true means where known, else by the estimates."""
    arms, single = saved.instance.arms, saved.single
    scores = [0.0] * len(arms)
    if saved.unit_means is not None:
        scores = saved.global_means.tolist()
    elif single:
        means = (single.estimates[arm].mean for arm in arms)
        scores = [-inf if mean is None else saved.scale.to_unit(mean) for mean in means]
        if single.best_arm is not None:  # A dropped arm's estimate may be the higher.
            scores[arms.index(single.best_arm)] = inf
    shown = sorted(range(len(arms)), key=lambda arm: -scores[arm])[:MOST_ARMS]
    if single and single.best_arm is not None and arms.index(single.best_arm) not in shown:
        shown[-1] = arms.index(single.best_arm)
    return shown


def arm_table(saved: Saved, shown: list[int]) -> ArmTable:
    hidden = set(unmeasured_arms(saved))
    rows = [_row(saved, arm, hidden) for arm in shown]
    values = [
        value
        for row in rows
        for value in (row.truth, row.estimate.mean, row.estimate.low, row.estimate.high)
        if value is not None
    ]
    low, high = (min(values), max(values)) if len(set(values)) > 1 else saved.instance.range
    eliminators = [
        each.policy for each in saved.results if any(each.policy in row.left for row in rows)
    ]
    last_slot = max([1, *(left.last for row in rows for left in row.left.values())])
    return ArmTable(rows, low, high, eliminators, last_slot)


def _row(saved: Saved, arm: int, hidden: set[str]) -> ArmRow:
    name, single, means = saved.instance.arms[arm], saved.single, saved.unit_means
    return ArmRow(
        name=name,
        is_leader=bool(single and single.best_arm == name),
        truth=None if means is None else saved.scale.from_unit(float(saved.global_means[arm])),
        estimate=single.estimates[name] if single and name not in hidden else _NO_ESTIMATE,
        pulls=sum(each.get(name, 0) for each in single.pulls.values()) if single else 0,
        left={
            result.policy: Leaving(len(slots), fmean(slots), min(slots), max(slots))
            for result in saved.results
            if name not in result.retired and (slots := saved.left_at.get((result.policy, name)))
        },
    )
