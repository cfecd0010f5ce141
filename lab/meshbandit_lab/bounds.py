"""The bounds of Zhang et al. (UAI 2025) as printed, and one on the samples for a certificate.

Gaps (Δ) are distances from the best global mean, on a scale where rewards lie in [0, 1]. Give one
for every arm, with 0 for the best. For rewards in other units, multiply a regret by their range.

The upper bounds are on the expectation, for ``drrb`` with the paper's radius and δ = 1/T².
``q`` is the Q of that radius, by default √N.

>>> ring = dict(agents=8, horizon=100_000, diameter=2, lambda2=0.4828)
>>> bound = regret_upper_bound([0, 0.1, 0.2], **ring)
>>> round(bound.individual), round(bound.group)
(435, 3471)
"""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._base import InputError
from meshbandit._stats import Floats

__all__ = [
    "Regret",
    "certificate_lower_bound",
    "communication_upper_bound",
    "gap_free_upper_bound",
    "mixing_free_upper_bound",
    "regret_lower_bound",
    "regret_upper_bound",
    "round_robin_lower_bound",
]

_TIE = 1e-12  # A smaller gap is only the rounding of two equal means.
_BISECTIONS = 60


class Regret(NamedTuple):
    """A bound on each agent's regret, and one on the sum over all agents."""

    individual: float
    group: float


def regret_upper_bound(
    gaps: ArrayLike,
    *,
    agents: int,
    horizon: int,
    diameter: int,
    lambda2: float,
    q: float | None = None,
) -> Regret:
    """Theorem 1: Σ 16 ln T/(NΔ) + (D + 1) ΣΔ + 8Q(K − 1)/(1 − λ₂) + 1 for one agent.

    >>> bound = regret_upper_bound([0, 0.5], agents=4, horizon=1_000, diameter=1, lambda2=0)
    >>> round(bound.individual, 1)
    73.3
    """
    _check(agents, horizon, diameter, lambda2, q)
    positive, arms = _positive(gaps)
    mixing = 8 * _q(q, agents) * (arms - 1) / (1 - lambda2)
    return _upper(_by_gaps(positive, agents, horizon, diameter) + mixing, agents)


def mixing_free_upper_bound(
    gaps: ArrayLike, *, agents: int, horizon: int, diameter: int, q: float | None = None
) -> Regret:
    """Corollary 1: Theorem 1 with 8KQDN² for the term that holds λ₂.

    >>> bound = mixing_free_upper_bound([0, 0.5], agents=4, horizon=1_000, diameter=1)
    >>> round(bound.individual, 1)
    569.3
    """
    _check(agents, horizon, diameter, q=q)
    positive, arms = _positive(gaps)
    mixing = 8 * arms * _q(q, agents) * diameter * agents**2
    return _upper(_by_gaps(positive, agents, horizon, diameter) + mixing, agents)


def gap_free_upper_bound(
    arms: int, *, agents: int, horizon: int, diameter: int, lambda2: float, q: float | None = None
) -> Regret:
    """Corollary 2, for any means: 8√(KT ln T/N) + K(D + 1) + 8QK/(1 − λ₂) + 1 for one agent.

    >>> round(gap_free_upper_bound(2, agents=4, horizon=1_000, diameter=1, lambda2=0).individual)
    507
    """
    _check(agents, horizon, diameter, lambda2, q)
    if arms < 1:
        raise InputError(f"arms must be 1 or more, not {arms}")
    sampling = 8 * sqrt(arms * horizon * log(horizon) / agents)
    mixing = 8 * _q(q, agents) * arms / (1 - lambda2)
    return _upper(sampling + arms * (diameter + 1) + mixing, agents)


def communication_upper_bound(
    gaps: ArrayLike,
    *,
    agents: int,
    horizon: int,
    diameter: int,
    lambda2: float,
    q: float | None = None,
) -> float:
    """Theorem 2, on ``sends``: 16K ln T/Δ² + 8KNQ/((1 − λ₂)Δ) + KN(D + 1) for the least gap Δ.

    The proof needs one best arm. Agents never stop comparing two, so a tie gives infinity.

    >>> round(communication_upper_bound([0, 0.5], agents=4, horizon=1_000, diameter=1, lambda2=0))
    1156
    """
    _check(agents, horizon, diameter, lambda2, q)
    positive, arms = _positive(gaps)
    if len(positive) < arms - 1:
        return inf
    least = float(positive.min(initial=inf))
    mixing = 8 * agents * _q(q, agents) / ((1 - lambda2) * least)
    return arms * (16 * log(horizon) / least**2 + mixing + agents * (diameter + 1))


def regret_lower_bound(gaps: ArrayLike, *, agents: int, horizon: int, sigma: float = 1.0) -> Regret:
    """Theorem 3, for any algorithm: Σ 2 ln T/(N²Δ) for one agent.

    The theorem is asymptotic, and for Gaussian rewards of variance 1. This is its rate times ln T,
    so a finite run, or one with rewards in [0, 1], can lie below it. With another standard
    deviation ``sigma`` it is σ² times as large, as scaling the rewards shows.

    >>> round(regret_lower_bound([0, 0.5], agents=4, horizon=1_000).individual, 2)
    1.73
    """
    individual, group = round_robin_lower_bound(gaps, agents=agents, horizon=horizon, sigma=sigma)
    return Regret(individual / agents, group / agents)


def round_robin_lower_bound(
    gaps: ArrayLike, *, agents: int, horizon: int, sigma: float = 1.0
) -> Regret:
    """Theorem 4, for algorithms that pull their candidates in turn: Σ 2 ln T/(NΔ) for one agent.

    Like Theorem 3 it is asymptotic, and for Gaussian rewards of standard deviation ``sigma``.

    >>> round(round_robin_lower_bound([0, 0.5], agents=4, horizon=1_000).individual, 2)
    6.91
    """
    _check(agents, horizon)
    group = 2 * sigma**2 * log(horizon) * float((1 / _positive(gaps)[0]).sum())
    return Regret(group / agents, group)


def certificate_lower_bound(means: ArrayLike, delta: float) -> float:
    """The fewest samples, over all sites, in which any method can expect to certify the best arm.

    This is T*·kl(δ, 1 − δ), Theorem 1 of Garivier and Kaufmann (COLT 2016), for rewards of 0 or 1
    with these global means and a chance of error of at most δ. A tie for first gives infinity.
    A method can beat it if the rewards vary less than such coins, or if the site explains some.

    >>> round(certificate_lower_bound([0.5, 0.45, 0.43, 0.4], delta=0.1))
    1740
    """
    values = np.sort(np.asarray(means, np.float64), axis=None)
    if np.ndim(means) != 1 or len(values) < 2 or not 0 <= values[0] <= values[-1] <= 1:
        raise InputError("means must list a number from 0 to 1 for each of two or more arms")
    if not 0 < delta < 0.5:
        raise InputError(f"delta must be above 0 and below 0.5, not {delta}")
    best, others = values[-1], values[:-1]
    if best - others[-1] <= _TIE:
        return inf
    # Each rival gets the samples at which it is as hard to tell from the best as any other. The
    # best shares are at the difficulty where these ratios of divergences add up to 1.
    low, high = 0.0, min(float(_divergence(best, others[-1])), 50.0)
    for _ in range(_BISECTIONS):
        difficulty = (low + high) / 2
        pooled = _pooled_means(best, others, difficulty)
        with np.errstate(divide="ignore"):
            is_short = (_divergence(best, pooled) / _divergence(others, pooled)).sum() < 1
        low, high = (difficulty, high) if is_short else (low, difficulty)
    samples = 1 + ((best - pooled) / (pooled - others)).sum()
    return float(samples / difficulty * _divergence(delta, 1 - delta))


def _pooled_means(best: float, others: Floats, difficulty: float) -> Floats:
    """Each pair's common mean, when the rival has the samples that give this much evidence."""
    low, high = others, np.full_like(others, best)
    for _ in range(_BISECTIONS):
        pooled = (low + high) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            samples = (best - pooled) / (pooled - others)
            evidence = _divergence(best, pooled) + samples * _divergence(others, pooled)
        is_short = evidence < difficulty
        low, high = np.where(is_short, low, pooled), np.where(is_short, pooled, high)
    return pooled


def _divergence(mean: Floats | float, other: Floats | float) -> Floats:
    """Kullback and Leibler's, between two coins."""
    from scipy.special import rel_entr  # It is slow to load, and the report does without it.

    return np.asarray(rel_entr(mean, other) + rel_entr(1 - mean, 1 - other))


def _by_gaps(gaps: Floats, agents: int, horizon: int, diameter: int) -> float:
    return float((16 * log(horizon) / (agents * gaps) + (diameter + 1) * gaps).sum())


def _upper(each: float, agents: int) -> Regret:
    """The paper adds 1 for a wrong elimination: once for an agent, and once for the group."""
    return Regret(each + 1, agents * each + 1)


def _q(q: float | None, agents: int) -> float:
    return sqrt(agents) if q is None else q


def _positive(gaps: ArrayLike) -> tuple[Floats, int]:
    """The gaps of the worse arms, and the number of all arms."""
    values = np.asarray(gaps, np.float64)
    in_range = ((values >= 0) & (values <= 1 + _TIE)).all()
    if values.ndim != 1 or not in_range or not (values <= _TIE).any():
        raise InputError("gaps must list a number from 0 to 1 for every arm, with 0 for the best")
    return values[values > _TIE], len(values)


def _check(
    agents: int, horizon: int, diameter: int = 0, lambda2: float = 0, q: float | None = None
) -> None:
    for name, value, least in (
        ("agents", agents, 1),
        ("horizon", horizon, 1),
        ("diameter", diameter, 0),
        ("q", q or 0, 0),
    ):
        if not value >= least:
            raise InputError(f"{name} must be {least} or more, not {value}")
    if not 0 <= lambda2 < 1:
        raise InputError(f"lambda2 must be at least 0 and below 1, not {lambda2}")
