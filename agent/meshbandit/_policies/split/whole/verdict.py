"""From the sum of all sites' parts to the answer. Rewards are in [0, 1], and larger is better."""

import math
from dataclasses import dataclass

import numpy as np

from meshbandit._policies.split.whole.bound import deviation_bound, variance_bound
from meshbandit._policies.split.whole.parts import MeshLog, read_total
from meshbandit._stats import Floats, Integers

_VARIANCE_SHARE = 0.1  # Of δ, for the chance that a variance is greater than it seems.
_COST_OF_A_ROW = 5  # The heaviest row adds about this many times its weight to a margin.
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
    """With chance 1 − δ, all the gaps' intervals hold at once.

    The leader is certified exactly if every gap's `low` is above minus the tolerance.
    """

    means: Floats
    visitors: Integers
    leader: int
    gaps: dict[int, Interval]  # For each other arm.
    is_certified: bool
    held_back_by: tuple[ThinCell, ...]  # One a site, worst first. None if the log is just small.
    sizes_differ: bool  # Whether the arms' visitors differ by more than an even split explains.


def judge(
    total: Integers, sites: int, arms: int, delta: float, tolerance: float = 0.0, absent: int = 0
) -> LogVerdict:
    """`total` is the sum of the parts of all but `absent` sites. Raises ValueError if it is not."""
    sums = read_total(total, sites, arms, absent)
    leader = int(sums.means.argmax())
    margins = {arm: _margin(sums, leader, arm, delta) for arm in range(arms) if arm != leader}
    gaps = {}
    for arm, margin in margins.items():
        gap = float(sums.means[leader] - sums.means[arm])
        gaps[arm] = Interval(gap, max(gap - margin, -1.0), min(gap + margin, 1.0))
    unbeaten = [arm for arm, gap in gaps.items() if gap.low <= -tolerance]
    thin: tuple[ThinCell, ...] = ()
    if unbeaten:
        thin = _thin_cells(sums, [leader, *unbeaten], max(margins[arm] for arm in unbeaten))
    return LogVerdict(
        sums.means, sums.visitors, leader, gaps, not unbeaten, thin, _sizes_differ(sums.visitors)
    )


def _margin(total: MeshLog, first: int, second: int, delta: float) -> float:
    """Half the width of the interval for the gap between two arms."""
    arms = len(total.means)
    chance = delta / (arms * (arms - 1) / 2)
    steps, set_aside = zip(*(_set_aside(total, arm) for arm in (first, second)), strict=True)
    estimate = float(total.variances[first] + total.variances[second])
    variance = variance_bound(estimate, max(steps), _VARIANCE_SHARE * chance)
    each_side = (1 - _VARIANCE_SHARE) * chance / 2
    return deviation_bound(variance, max(steps), each_side) + float(sum(set_aside))


def _set_aside(total: MeshLog, arm: int) -> tuple[float, float]:
    """The greatest weight of a row, once some sites are set aside, and the weight of those sites.

    A site's mean is off by at most 1, so setting it aside adds its weight to a margin. For a site
    with very few rows that is less than its rows would add. The choice must not look at rewards.
    """
    order = np.argsort(-total.row_weights[:, arm], kind="stable")
    steps = np.append(total.row_weights[order, arm], 0)
    weights = np.append(0, np.cumsum(total.weights[order]))
    count = (_COST_OF_A_ROW * steps + weights).argmin()
    return float(steps[count]), float(weights[count])


def _thin_cells(total: MeshLog, arms: list[int], margin: float) -> tuple[ThinCell, ...]:
    """The thin cells of these arms, if they make up much of the variance or of the margin."""
    row_weights = total.row_weights[:, arms]
    heavy = np.where(row_weights * total.visitors[arms] >= _HEAVY, row_weights, 0)
    # A site adds at most a quarter of its weight times its heaviest row's to the variance.
    variances = total.weights * heavy.max(axis=1)
    is_much_of_variance = 2 * variances.sum() >= total.weights @ row_weights.max(axis=1)
    if not is_much_of_variance and _COST_OF_A_ROW * heavy.max() < margin / 4:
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
