"""Periods without a clock, for tables and measurements: how many requests each site serves.

The busiest site serves one request in each slot. A site's ``rate`` is its weight divided by the
largest weight, so the requests that it is *due* to serve are seldom a whole number. Where sites
disagree, a surplus at one of them must not pass for a difference between the arms.

The test for drift weighs all periods alike, so sites round their running totals, and it allows for
the little that is left. The test for steady means weighs each period differently, so each must be
fair by itself: sites round at random, and score the requests that were due.
"""

from dataclasses import replace
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._policies.split.evidence import Allocation, PeriodTotals, site_totals
from meshbandit._stats import Floats, Integers, Moments, Residuals

GROWTH = 0.05  # A period's length as a share of the run so far. Less costs more messages.


def period_end(slot: int, arms: int, total_rate: float) -> int:
    """The last slot of the period that follows ``slot``. ``total_rate`` is the sum over sites.

    >>> period_end(0, arms=10, total_rate=8.0), period_end(1_000, arms=10, total_rate=8.0)
    (3, 1050)
    """
    return slot + ceil(max(GROWTH * slot, 2 * arms / total_rate))


def deal(due: Floats, is_steady: bool, random: np.random.Generator) -> Integers:
    """The requests to serve between some slots. ``due`` has, by slot, those due by then.

    >>> deal(np.array([0.0, 0.4, 0.8, 5.0]), False, np.random.default_rng(0)).tolist()
    [0, 1, 4]
    """
    if not is_steady:
        return np.diff(_rounded(due), axis=0)
    whole, fraction = np.divmod(np.diff(due, axis=0), 1)
    return np.asarray(whole + (random.random(fraction.shape) < fraction), np.int64)


def period_totals(
    allocation: Allocation, guesses: Floats, rewards: Moments, is_binary: bool
) -> PeriodTotals:
    """As ``site_totals``. Rewards of 0 or 1 are known in full, so they can pay the exact cost."""
    totals = site_totals(allocation.shares, guesses, rewards)
    if not (allocation.is_exact and is_binary):
        return totals
    return replace(totals, by_size=Residuals.of_binary(rewards, guesses).squares)


def balanced(
    totals: PeriodTotals, guesses: Floats, due: Floats, served: Floats, is_steady: bool
) -> PeriodTotals:
    """A period's totals for the weighted means, at one site or with a row for each.

    ``due`` and ``served`` are the running totals of requests at the period's start and end. The
    ``imbalance`` is the most by which their difference can have moved a gap over the whole run.
    """
    if not is_steady:
        # A site's gap and the mesh's each lie in [−1, 1], so they differ by at most 2.
        return replace(totals, imbalance=2 * float(np.abs(_rounded(due[-1]) - due[-1]).sum()))
    surplus = served - due
    # Only differences between arms are tested, so their common level stays that of the requests.
    leads = guesses - guesses.mean(axis=-1, keepdims=True)
    scores = totals.scores - np.dot(surplus[-1] - surplus[0], leads)
    return replace(totals, scores=scores, imbalance=float(np.abs(surplus[-1]).sum()))


def _rounded(requests: ArrayLike) -> Integers:
    return np.asarray(np.floor(np.asarray(requests) + 0.5), np.int64)
