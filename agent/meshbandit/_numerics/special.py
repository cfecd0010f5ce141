"""The three special functions that agents need, so that they can do without scipy."""

from math import lgamma

import numpy as np

from meshbandit._numerics.arrays import Floats

_LOG_ROOT_TWO_PI = 0.91893853320467274178
_STIRLING_FROM = 13  # From here on, the terms below leave an error under 1e-17.
_STIRLING_TERMS = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_LOPSIDED = 1e6  # Past this ratio, a difference of two log gammas would lose too many digits.
_NEWTON_STEPS = 6


def log_beta(first: Floats, second: Floats) -> Floats:
    """ln B(first, second), for arguments of at least 1.

    Seeded results depend on its last bit, and so on the order of these operations.

    >>> round(float(np.exp(log_beta(np.array(2.0), np.array(3.0)))), 6)
    0.083333
    """
    large, small = np.maximum(first, second), np.minimum(first, second)
    of_large, of_small, of_sum = _log_gamma(np.stack([large, small, large + small]))
    spread = small * (1 - small)
    series = (
        of_small
        - small * np.log(large)
        + spread / (2 * large)
        + spread * (1 - 2 * small) / (12 * large * large)
        - spread * spread / (12 * large * large * large)
    )
    result: Floats = np.where(large > _LOPSIDED * small, series, of_large + (of_small - of_sum))
    return result


def _log_gamma(values: Floats) -> Floats:
    correction = np.polyval(_STIRLING_TERMS, 1 / (values * values)) / values
    result: Floats = (values - 0.5) * np.log(values) - values + _LOG_ROOT_TWO_PI + correction
    is_small = values < _STIRLING_FROM
    result[is_small] = [lgamma(value) for value in values[is_small].tolist()]
    return result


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
