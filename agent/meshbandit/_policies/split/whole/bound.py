"""How far a weighted sum of independent rewards can stray. docs/guarantees.md has the proof."""

import math

import numpy as np

# A greater `step` is always allowed. Raising it to this share of the standard deviation keeps the
# Poisson sum short, and widens the bound by under 1%.
_LEAST_STEP = 0.02


def variance_bound(estimate: float, step: float, chance: float) -> float:
    """The true variance is above this with at most that chance, if no row weighs over `step`."""
    allowance = step**2 * math.log(1 / chance) / 2
    return (math.sqrt(estimate + allowance) + math.sqrt(allowance)) ** 2


def deviation_bound(variance: float, step: float, chance: float) -> float:
    """A sum is over its mean by more than this with at most that chance. It is Bentkus's bound.

    The sum has at most this variance, and no term can be over its own mean by more than `step`.
    Its upper tail is then no heavier than that of `step` times a Poisson count of equal variance.

    >>> round(deviation_bound(1.0, 0.0, 0.025), 2)  # Bernstein's inequality gives 2.72.
    2.45
    """
    if variance == 0:
        return 0.0
    step = max(step, _LEAST_STEP * math.sqrt(variance))
    mean = variance / step**2
    deviation, surprise = math.sqrt(mean), math.log(1 / chance)
    # Every start from the mean up gives a true bound, and the best of these is taken.
    starts = mean + np.linspace(0, deviation * math.sqrt(2 * surprise) + surprise, 64)
    # The chance of a count beyond the last is too small for a float to hold.
    counts = np.arange(math.floor(mean) + 1, math.ceil(mean + 40 * deviation + 500))
    log_factorials = math.lgamma(counts[0]) + np.cumsum(np.log(counts))
    chances = np.exp(counts * math.log(mean) - mean - log_factorials)
    excess = (np.maximum(counts - starts[:, None], 0) ** 2 * chances).sum(axis=1)
    return step * float((starts - mean + np.sqrt(excess / chance)).min())
