"""Intervals for a global mean that hold at all times at once. docs/guarantees.md has the proofs.

``total`` is the sum of ``count`` rewards in [0, 1], of which every site gave equally many.
``threshold`` is ln(1/error) for one arm.
"""

from math import lgamma, log

import numpy as np

from meshbandit._stats.arrays import Flags, Floats

_NEWTON_STEPS = 12
_ROUNDING = 1e-14  # Bounds the error of a sum of log gammas, as a share of its largest term.
_BETS = 0.9 * 2.0 ** -np.arange(12)
_PENALTIES = -np.log1p(-_BETS) - _BETS


def bernoulli_upper(total: Floats, count: Floats | float, threshold: float) -> Floats:
    """The mean above which the uniform mixture of likelihood ratios passes the threshold.

    The log of that ratio is convex in logit μ. So from its first step on Newton's method stays on
    the far side of the root, and the bound is valid however early it stops.
    """
    wins = np.clip(total, 0, count * (1 - 1e-12))  # For any more, the bound is 1.
    losses = count - wins
    # The level is the threshold less ln B(1 + wins, 1 + losses). Its terms nearly cancel, as do
    # those of the excess below, so it is raised by more than rounding could take from either.
    largest = _log_gamma(count + 2)
    level = threshold + largest - _log_gamma(1 + wins) - _log_gamma(1 + losses)
    level += _ROUNDING * (largest + threshold)
    logit = np.log((wins + 1) / losses) + np.sqrt(
        2 * (threshold + np.log1p(count)) * (1 / (wins + 1) + 1 / (losses + 1))
    )
    for _ in range(_NEWTON_STEPS):
        surprise = np.logaddexp(0, -logit)  # −ln μ
        excess = count * surprise + losses * logit - level
        logit = logit - excess / (losses + count * np.expm1(-surprise))
    upper: Floats = np.where(total > wins, 1.0, np.exp(-np.logaddexp(0, -logit)))
    return upper


def bernoulli_interval(
    low_total: Floats, high_total: Floats, count: Floats | float, threshold: float
) -> tuple[Floats, Floats]:
    """The interval for a total that is known to lie between two values.

    >>> low, high = bernoulli_interval(np.array([700.0]), np.array([700.0]), 1000, log(200))
    >>> round(float(low[0]), 3), round(float(high[0]), 3)
    (0.638, 0.758)
    """
    mirrored, high = bernoulli_upper(np.stack([count - low_total, high_total]), count, threshold)
    return 1 - mirrored, high


def least_squared_gap(count: int, threshold: float) -> float:
    """Intervals overlap unless the squared gap between their means, over v, is larger than this.

    The log ratio at μ is at most count·(mean − μ)²/(2v) less the penalty below, where v is the
    least μ(1 − μ) between the two means.
    """
    penalty = lgamma(count + 2) - 2 * lgamma(count / 2 + 1) - count * log(2)
    return 7.99 * (threshold + penalty) / count


def separated(lower: Floats, higher: Floats, count: int, threshold: float) -> Flags:
    """Whether the interval around the mean ``lower`` lies wholly below that around ``higher``."""
    gap = higher - lower
    variance = np.minimum(lower * (1 - lower), higher * (1 - higher))
    result: Flags = gap * np.abs(gap) > variance * least_squared_gap(count, threshold)
    if result.any():  # Finding roots is costly, and most pairs are ruled out by now.
        tops = np.broadcast_to(higher, lower.shape)[result]
        low, high = bernoulli_interval(tops * count, lower[result] * count, count, threshold)
        result[result] = high < low
    return result


def bernstein_radius(deviations: Floats, count: Floats, threshold: float) -> Floats:
    """Half the width of the empirical-Bernstein interval around total/count.

    ``deviations`` is Σ(x − m)², where each m was fixed before its reward x was seen.
    """
    level = threshold + log(2 * len(_BETS))
    radius: Floats = ((level + _PENALTIES * deviations[..., None]) / _BETS).min(axis=-1) / count
    return radius


def _log_gamma(values: Floats | float) -> Floats:
    return np.reshape([*map(lgamma, np.ravel(values).tolist())], np.shape(values))
