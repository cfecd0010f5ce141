"""The report's table of arms: their means, their intervals and when each left."""

from dataclasses import dataclass
from statistics import fmean

from meshbandit._results import Estimate
from meshbandit_lab._report.saved import SavedResult

MOST_ARMS = 100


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
    remark: str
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


def ranking(saved: SavedResult) -> list[int]:
    """The arms to show, best first: by the true means where known, else by the estimates."""
    arms, leader = saved.instance.arms, saved.answer.best_arm if saved.answer else None
    order = list(range(len(arms)))
    if saved.unit_means is not None:
        order.sort(key=lambda arm: -saved.global_means[arm])
    elif saved.wording:
        order = [arms.index(name) for name in saved.wording.ranking()]
    shown = order[:MOST_ARMS]
    if leader is not None and arms.index(leader) not in shown:
        shown[-1] = arms.index(leader)
    return shown


def arm_table(saved: SavedResult, shown: list[int]) -> ArmTable:
    rows = [_row(saved, arm) for arm in shown]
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


def _row(saved: SavedResult, arm: int) -> ArmRow:
    name, single, wording = saved.instance.arms[arm], saved.summary.single, saved.wording
    is_known, remark = saved.unit_means is not None, wording.remark(name) if wording else ""
    return ArmRow(
        name=name,
        is_leader=bool(wording and wording.state(name) == "leader"),
        remark=remark,
        truth=saved.scale.from_unit(float(saved.global_means[arm])) if is_known else None,
        estimate=wording.estimate(name) if wording else Estimate(),
        pulls=single.pulls_of(name) if single else 0,
        left={
            result.policy: Leaving(len(slots), fmean(slots), min(slots), max(slots))
            for result in saved.results
            if result.basis.is_sequential
            and not remark
            and (slots := saved.left_at.get((result.policy, name)))
        },
    )
