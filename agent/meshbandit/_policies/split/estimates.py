"""Best guesses at the candidates' means, and the shares that follow from them.

They name the leader and steer the traffic. No guarantee rests on them.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from meshbandit._numerics import Floats
from meshbandit._policies.split.comparison import Comparison


def estimate_means(comparisons: Sequence[Comparison], arms: int) -> Floats:
    """Each candidate's mean, and NaN for other arms and those with no period counted yet.

    The level of the rewards may have moved by the time an arm enters. So an entrant is placed by
    its difference from the best of the earlier arms, over the periods that they have in common.
    """
    means = np.full(arms, np.nan)
    for comparison in comparisons:
        if comparison.requests and not comparison.is_repeat:
            members, entrants = np.array(comparison.arms), comparison.entrants
            own = comparison.scores / comparison.requests
            earlier = means[members]
            if not np.isnan(earlier).all():
                anchor = np.nanargmax(earlier)
                own = own + earlier[anchor] - own[anchor]
            means[members[:entrants]] = own[:entrants]
    return means


def contest_shares(candidates: Sequence[int], leader: int, arms: int) -> Floats:
    """The leader is in every comparison, so it gets √(k − 1) times the share of each other arm."""
    shares = np.zeros(arms)
    shares[list(candidates)] = 1
    shares[leader] = sqrt(max(len(candidates) - 1, 1))
    return shares / float(shares.sum())
