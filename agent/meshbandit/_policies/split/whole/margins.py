"""How far the estimated gap between two arms of a log can be from the true one."""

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
