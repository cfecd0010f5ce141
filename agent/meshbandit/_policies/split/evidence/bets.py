"""The grids of bets. Stored costs have a column for each bet, so a change is a change of format."""

from functools import lru_cache
from math import sqrt

import numpy as np

from meshbandit._config import Scale
from meshbandit._stats import Floats, betting

EXACT_ARMS = 64  # An experiment that begins with more pays one cost for all, in shorter messages.

_COARSE = 0.4 * 2.0 ** -np.arange(16)
_FINE: Floats = 0.48 * np.exp2(-np.append(np.arange(12) / 2, np.arange(6.0, 16)))
_SMALL_PART = 0.2  # Of the stake on an amount, for a lift that is far smaller than its noise.
_TOP_WEIGHT = 4  # The largest bet on an amount also stands for all that would have been larger.


def is_amount(scale: Scale) -> bool:
    """Whether a metric is one such as revenue or latency, and not a rate."""
    return scale.threshold is None and (scale.low, scale.high) != (0, 1)


@lru_cache(maxsize=64)
def bets_for(field: int, is_exact: bool = False, is_amount: bool = False) -> betting.Bets:
    """The bets of a comparison that begins with this many arms.

    For a rate, most of the stake is on those that win in runs of a thousand to a hundred million
    requests. An amount varies little beside its range, so under the exact cost larger bets win.
    None of the stake is on those that the first shares would lose at once.
    """
    if not is_exact:
        return betting.Bets(_COARSE, _around(0.05, 2.5, _COARSE, field))
    widths = -np.gradient(np.log(_FINE))
    parts = widths * _around(0.05, 2.5, _FINE, field)
    if is_amount:
        large = widths * _around(0.18, 1.2, _FINE, field)
        large[np.flatnonzero(large)[0]] *= _TOP_WEIGHT
        parts = _SMALL_PART * parts / parts.sum() + (1 - _SMALL_PART) * large / large.sum()
    return betting.Bets(_FINE, parts)


def _around(centre: float, spread: float, sizes: Floats, field: int) -> Floats:
    """A bell over the logarithms of the bets, with heavy tails."""
    distances = np.log(sizes * sqrt(field) / centre) / spread
    return np.asarray((field * sizes < 1) / (1 + distances**2) ** 2)
