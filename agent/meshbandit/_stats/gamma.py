"""The logarithm of the beta function, with the same bits as scipy gives.

A seeded run's intervals depend on those bits. ``math.lgamma`` rounds otherwise, so this uses the
approximations that scipy does: those of Moshier's Cephes library, whose coefficients follow.
"""

import math
from functools import lru_cache, reduce

import numpy as np

from meshbandit._stats.arrays import Floats

# Polynomials, from the highest power down.
# fmt: off
_GAMMA_ABOVE = (  # Γ(2 + x) on [0, 1) is this over the next.
    1.60119522476751861407e-4, 1.19135147006586384913e-3, 1.04213797561761569935e-2,
    4.76367800457137231464e-2, 2.07448227648435975150e-1, 4.94214826801497100753e-1, 1.0,
)
_GAMMA_BELOW = (
    -2.31581873324120129819e-5, 5.39605580493303397842e-4, -4.45641913851797240494e-3,
    1.18139785222060435552e-2, 3.58236398605498653373e-2, -2.34591795718243348568e-1,
    7.14304917030273074085e-2, 1.0,
)
_LOG_GAMMA_ABOVE = (  # ln Γ(2 + x)/x on [0, 1) is this over the next.
    -1.37825152569120859100e3, -3.88016315134637840924e4, -3.31612992738871184744e5,
    -1.16237097492762307383e6, -1.72173700820839662146e6, -8.53555664245765465627e5,
)
_LOG_GAMMA_BELOW = (
    1.0, -3.51815701436523470549e2, -1.70642106651881159223e4, -2.20528590553854454839e5,
    -1.13933444367982507207e6, -2.53252307177582951285e6, -2.01889141433532773231e6,
)
_STIRLING = (  # The correction to Stirling's formula, in 1/x.
    7.87311395793093628397e-4, -2.29549961613378126380e-4, -2.68132617805781232825e-3,
    3.47222221605458667310e-3, 8.33333333333482257126e-2, 1.0,
)
_LOG_STIRLING = (  # x times the correction to its logarithm, in 1/x².
    8.11614167470508450300e-4, -5.95061904284301438324e-4, 7.93650340457716943945e-4,
    -2.77777777730099687205e-3, 8.33333333333331927722e-2,
)
# fmt: on
_ROOT_TWO_PI, _LOG_ROOT_TWO_PI = 2.50662827463100050242, 0.91893853320467274178
_LARGEST_GAMMA = 171.624376956302725  # Beyond this argument, Γ overflows.
_LOPSIDED = 1e6  # Past this ratio, a difference of two log gammas would lose too many digits.


def log_beta(first: Floats, second: Floats) -> Floats:
    """ln B(first, second), for arguments of at least 1.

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
    fits = large + small <= _LARGEST_GAMMA
    result[fits] = list(map(_small_log_beta, large[fits].tolist(), small[fits].tolist()))
    return result


def _log_gamma(values: Floats) -> Floats:
    correction = np.polyval(_LOG_STIRLING, 1 / (values * values)) / values
    result: Floats = (values - 0.5) * np.log(values) - values + _LOG_ROOT_TWO_PI + correction
    is_small = values < 13
    result[is_small] = list(map(_small_log_gamma, values[is_small].tolist()))
    return result


@lru_cache(4_096)  # Counts of coin flips repeat.
def _small_log_beta(large: float, small: float) -> float:
    of_large, of_small, inverse = _gamma(large), _gamma(small), 1 / _gamma(large + small)
    if abs(of_large * inverse - 1) > abs(of_small * inverse - 1):
        return math.log(of_small * inverse * of_large)
    return math.log(of_large * inverse * of_small)


@lru_cache(4_096)
def _small_log_gamma(value: float) -> float:
    factor, x = _shift(value)[0], value % 1
    return math.log(factor) + x * _at(_LOG_GAMMA_ABOVE, x) / _at(_LOG_GAMMA_BELOW, x)


def _gamma(value: float) -> float:
    if value <= 33:
        factor, x = _shift(value)
        return factor * _at(_GAMMA_ABOVE, x) / _at(_GAMMA_BELOW, x)
    if value <= 143.01608:
        power = math.pow(value, value - 0.5) / math.exp(value)
    else:  # The whole power would overflow.
        root = math.pow(value, 0.5 * value - 0.25)
        power = root * (root / math.exp(value))
    return _ROOT_TWO_PI * power * _at(_STIRLING, 1 / value)


def _shift(value: float) -> tuple[float, float]:
    """A factor, and an x in [0, 1), such that Γ(value) = factor·Γ(2 + x)."""
    if value < 2:
        return 1 / value, value + 1 - 2
    return math.prod(value - step for step in range(1, int(value) - 1)), value % 1


def _at(polynomial: tuple[float, ...], x: float) -> float:
    return reduce(lambda total, coefficient: total * x + coefficient, polynomial)
