"""The grids of bets. Stored costs have a column for each bet, so a change is a change of format."""

from functools import lru_cache
from math import sqrt

import numpy as np

from meshbandit._stats import betting

EXACT_ARMS = 64  # An experiment that begins with more pays one cost for all, in shorter messages.

_COARSE = 0.4 * 2.0 ** -np.arange(16)
_FINE = 0.48 * 2.0 ** -np.append(np.arange(12) / 2, np.arange(6, 16))


@lru_cache(maxsize=64)
def bets_for(field: int, is_exact: bool = False) -> betting.Bets:
    """The bets of a comparison that begins with this many arms.

    Most of the stake is on those that win in runs of a thousand to a hundred million requests.
    None is on those that the first shares would lose at once. Under the exact cost, large bets
    do well on skewed values such as revenue, so there are more of them.
    """
    if not is_exact:
        distances = np.log(_COARSE * sqrt(field) / 0.05) / 2.5
        return betting.Bets(_COARSE, (field * _COARSE < 1) / (1 + distances**2) ** 2)
    distances, widths = (
        np.log(_FINE * sqrt(field) / 0.15) / 3,
        np.where(np.arange(len(_FINE)) < 12, 1, 2),
    )
    return betting.Bets(_FINE, (field * _FINE < 1) * widths / (1 + distances**2) ** 2)
