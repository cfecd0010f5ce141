"""Two special functions that tally needs, so that agents can do without scipy."""

import numpy as np

from meshbandit._stats.arrays import Floats

_NEWTON_STEPS = 6


def wright_omega(values: Floats) -> Floats:
    """The w with w + ln w equal to each value.

    >>> wright_omega(np.array([1.0, 2 + np.log(2)])).round(12).tolist()
    [1.0, 2.0]
    """
    # In y = ln w the equation is convex, and both of these starts lie above its root.
    logs = np.where(values < 1, values, np.log(np.maximum(values, 1)))
    for _ in range(_NEWTON_STEPS):
        omega = np.exp(logs)
        logs = logs - (omega + logs - values) / (omega + 1)
    result: Floats = np.exp(logs)
    return result


def relative_entropy(share: Floats, other: Floats) -> Floats:
    """share·ln(share/other), which is 0 where ``share`` is. ``other`` is positive."""
    ratio = np.where(share > 0, share / other, 1)
    is_near = (ratio > 0.5) & (ratio < 2)
    near = np.log1p(np.where(is_near & (share > 0), (share - other) / other, 0))
    result: Floats = share * np.where(is_near, near, np.log(ratio))
    return result
