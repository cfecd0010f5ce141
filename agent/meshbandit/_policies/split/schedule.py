"""Periods without a clock, for tables and measurements: how many requests each site serves.

The busiest site serves one request in each slot. A site's ``rate`` is its weight divided by the
largest weight. Requests are dealt by rounding and never at random, because a lucky deal between
sites that disagree would pass for a difference between the arms.
"""

from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._stats import Integers

GROWTH = 0.05  # A period's length as a share of the run so far. Less costs more messages.


def period_end(slot: int, arms: int, total_rate: float) -> int:
    """The last slot of the period that follows ``slot``. ``total_rate`` is the sum over sites.

    >>> period_end(0, arms=10, total_rate=8.0), period_end(1_000, arms=10, total_rate=8.0)
    (3, 1050)
    """
    return slot + ceil(max(GROWTH * slot, 2 * arms / total_rate))


def served(slot: int, rate: ArrayLike) -> Integers:
    """The requests that a site has served in all by the end of a slot.

    >>> served(10, [1.0, 0.38, 0.0]).tolist()
    [10, 4, 0]
    """
    return np.asarray(np.floor(slot * np.asarray(rate) + 0.5), np.int64)


def imbalance(slot: int, rate: ArrayLike) -> float:
    """The most by which rounding those requests can have moved a difference between two arms.

    A site reports it for the last slot of each period. It is zero when all weights are equal.
    The factor is 2 because a site's gap and the mesh's each lie in [−1, 1].
    """
    return 2 * float(np.abs(served(slot, rate) - slot * np.asarray(rate)).sum())
