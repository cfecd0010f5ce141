"""How far the estimated gap between two arms of a log can be from the true one."""

import math
from collections.abc import Iterable
from statistics import NormalDist

import numpy as np

from meshbandit._policies.split.whole.bound import deviation_bound, variance_bound
from meshbandit._policies.split.whole.parts import MeshLog

COST_OF_A_ROW = 5  # The heaviest row adds about this many times its weight to a margin.
_VARIANCE_SHARE = 0.1  # Of δ, for the chance that a variance is greater than it seems.


def pairs_among(arms: int) -> int:
    return max(arms * (arms - 1) // 2, 1)


def margin(total: MeshLog, first: int, second: int, chance: float) -> float:
    """Half the width of an interval for the gap, which fails with at most this chance."""
    steps, set_aside = zip(*(_set_aside(total, arm) for arm in (first, second)), strict=True)
    estimate = float(total.variances[first] + total.variances[second])
    variance = variance_bound(estimate, max(steps), _VARIANCE_SHARE * chance)
    each_side = (1 - _VARIANCE_SHARE) * chance / 2
    return deviation_bound(variance, max(steps), each_side) + float(sum(set_aside))


def one_sided_margin(total: MeshLog, first: int, second: int, chance: float) -> float:
    """One end of an interval fails by its own tail, or by the variance."""
    return margin(total, first, second, chance / ((1 + _VARIANCE_SHARE) / 2))


def exception(total: MeshLog, leader: int, arms: Iterable[int], delta: float) -> int | None:
    """Of these arms, the one that is shown to beat the leader by most, if any is."""
    chance = delta / pairs_among(len(total.means))
    # No margin is less than a normal one, and that is far quicker to work out.
    errors = np.sqrt(total.variances + total.variances[leader])
    leads = total.means - total.means[leader]
    may_lead = leads > -NormalDist().inv_cdf(max(chance / 2, math.ulp(0))) * errors
    lows = {arm: leads[arm] - margin(total, arm, leader, chance) for arm in arms if may_lead[arm]}
    return max((arm for arm in lows if lows[arm] > 0), key=lows.__getitem__, default=None)


def _set_aside(total: MeshLog, arm: int) -> tuple[float, float]:
    """The greatest weight of a row, once some sites are set aside, and the weight of those sites.

    A site's mean is off by at most 1, so setting it aside adds its weight to a margin. For a site
    with very few rows that is less than its rows would add. The choice must not look at rewards.
    """
    order = np.argsort(-total.row_weights[:, arm], kind="stable")
    steps = np.append(total.row_weights[order, arm], 0)
    weights = np.append(0, np.cumsum(total.weights[order]))
    count = (COST_OF_A_ROW * steps + weights).argmin()
    return float(steps[count]), float(weights[count])
