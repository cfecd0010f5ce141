"""From the sum of all sites' parts to the answer. Rewards are in [0, 1], and larger is better."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from meshbandit._policies.split.whole.margins import COST_OF_A_ROW, margin, pairs_among
from meshbandit._policies.split.whole.parts import MeshLog
from meshbandit._stats import Floats, Integers

_HEAVY = 5  # A cell is thin if its rows weigh this many times as much as its arm's average row.
_SIZES_CHANCE = 0.001


@dataclass(frozen=True)
class Interval:
    """By how much the leader is ahead of another arm."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class ThinCell:
    """A cell with too few rows for its weight. The stratum is an index among the site's own."""

    site: int
    stratum: int
    arm: int
    visitors: int
    site_weight: float  # As a share of the mesh.


@dataclass(frozen=True, eq=False)
class LogVerdict:
    """With chance 1 − δ, all the gaps' intervals hold at once."""

    means: Floats
    visitors: Integers
    leader: int
    gaps: dict[int, Interval]  # For each other arm.
    rivals: list[int]  # Those that may be better than the best safe arm by the tolerance.
    ruled_out: set[int]
    held_back_by: tuple[ThinCell, ...]  # One a site, worst first. None if the log is just small.
    sizes_differ: bool  # Whether the arms' visitors differ by more than an even split explains.

    @property
    def is_certified(self) -> bool:
        return not self.rivals


def verdict_of(
    sums: MeshLog,
    delta: float,
    tolerance: float,
    harmful: Collection[int] = (),
    unproven: Collection[int] = (),
) -> LogVerdict:
    """Only a safe arm, which is neither harmful nor unproven, rules others out or is certified."""
    chance = delta / pairs_among(len(sums.means))
    ranked = [arm for arm in np.argsort(-sums.means, kind="stable").tolist() if arm not in harmful]
    safest = next(arm for arm in ranked if arm not in unproven)
    gaps, margins = _behind(sums, safest, chance)
    ruled_out = {*harmful, *(arm for arm, gap in gaps.items() if gap.low > 0)}
    rivals = [arm for arm in ranked if arm != safest and gaps[arm].low <= -tolerance]
    thin: tuple[ThinCell, ...] = ()
    if rivals:
        thin = _thin_cells(sums, [safest, *rivals], max(margins[arm] for arm in rivals))
    leader = ranked[0] if rivals else safest
    if leader != safest:
        gaps, _ = _behind(sums, leader, chance)
    return LogVerdict(
        sums.means,
        sums.visitors,
        leader,
        gaps,
        rivals,
        ruled_out,
        thin,
        _sizes_differ(sums.visitors),
    )


def _behind(
    sums: MeshLog, leader: int, chance: float
) -> tuple[dict[int, Interval], dict[int, float]]:
    """For each other arm its gap, and the margin of that."""
    others = (arm for arm in range(len(sums.means)) if arm != leader)
    margins = {arm: margin(sums, leader, arm, chance) for arm in others}
    leads = (sums.means[leader] - sums.means).clip(-1, 1).tolist()
    gaps = {
        arm: Interval(leads[arm], max(leads[arm] - width, -1.0), min(leads[arm] + width, 1.0))
        for arm, width in margins.items()
    }
    return gaps, margins


def _thin_cells(total: MeshLog, arms: list[int], width: float) -> tuple[ThinCell, ...]:
    """The thin cells of these arms, if they make up much of the variance or of the margin."""
    row_weights = total.row_weights[:, arms]
    heavy = np.where(row_weights * total.visitors[arms] >= _HEAVY, row_weights, 0)
    # A site adds at most a quarter of its weight times its heaviest row's to the variance.
    variances = total.weights * heavy.max(axis=1)
    is_much_of_variance = 2 * variances.sum() >= total.weights @ row_weights.max(axis=1)
    if not is_much_of_variance and COST_OF_A_ROW * heavy.max() < width / 4:
        return ()
    cells = []
    for site in np.argsort(-variances, kind="stable")[: np.count_nonzero(variances)].tolist():
        arm = arms[heavy[site].argmax()]
        stratum, visitors = int(total.strata[site, arm]), int(total.rows[site, arm])
        cells.append(ThinCell(site, stratum, arm, visitors, float(total.weights[site])))
    return tuple(cells)


def _sizes_differ(visitors: Integers) -> bool:
    """Hoeffding's inequality for a fair coin between two arms, with allowance for every pair."""
    most, fewest, arms = int(visitors.max()), int(visitors.min()), len(visitors)
    surprise = (most - fewest) ** 2 / (2 * (most + fewest))
    return arms > 1 and surprise > math.log(arms * (arms - 1) / _SIZES_CHANCE)
