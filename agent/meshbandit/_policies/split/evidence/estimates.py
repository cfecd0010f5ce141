"""Best guesses at the candidates' means, and the shares that follow from them.

They name the leader and steer the traffic. No guarantee rests on them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from meshbandit._policies.split.evidence.comparison import Comparison
from meshbandit._stats import Floats

EVEN_PART = 0.4  # Of the rivals' requests. With less, an unlucky arm loses the bets it will need.
OPTIMISM = 0.5  # A rival is taken to be this many standard errors nearer than it seems.
CLOSENESS = 1.5  # Rivals within this many standard errors of the leader get about the same share.


class Standings(NamedTuple):
    """By arm. A mean is NaN unless the arm is a candidate with some period counted."""

    means: Floats
    variances: Floats  # Of those means.


def estimate(comparisons: Sequence[Comparison], arms: int) -> Standings:
    """From the comparison in which each arm entered, or a repeat of it that is more precise.

    The level of the rewards may have moved by the time an arm enters. So an entrant is placed by
    its difference from the best of the earlier arms, over the periods that they have in common.
    """
    means, variances = np.full((2, arms), np.nan)
    least_noise = np.inf
    for comparison in comparisons:
        if not (requests := comparison.requests):
            continue
        members, own = np.array(comparison.arms), comparison.scores / requests
        if comparison.entrants < len(members):
            earlier = means[members]
            if not np.isnan(earlier).all():
                anchor = np.nanargmax(earlier)
                own += earlier[anchor] - own[anchor]
        noise = comparison.noise.sum() / requests**2
        if not comparison.is_repeat or noise < least_noise:
            entrants = members[: comparison.entrants]
            means[entrants] = own[: len(entrants)]
            variances[entrants] = comparison.variances[: len(entrants)] / requests**2
            least_noise = noise
    return Standings(means, variances)


def leader_of(standings: Standings, candidates: Sequence[int]) -> int:
    """The candidate with the highest mean, or the first while none has any."""
    return candidates[int(np.fmax(standings.means[candidates], -np.inf).argmax())]


def contest_shares(standings: Standings, candidates: Sequence[int]) -> Floats:
    """Close rivals get more than distant ones, as the requests they need go with 1/gap².

    The leader is in every comparison, so its share is the root of the sum of the others' squares.
    With k equally close candidates that is 1/(1 + √(k − 1)).
    """
    means, variances = standings
    leader = leader_of(standings, candidates)
    shares, rivals = np.zeros(len(means)), np.array([arm for arm in candidates if arm != leader])
    if not len(rivals):
        shares[leader] = 1
        return shares
    errors = np.sqrt(variances[leader] + variances[rivals])
    gaps = np.fmax(means[leader] - means[rivals] - OPTIMISM * errors, 0)  # 0 if it is unknown.
    needs = 1 / (gaps**2 + (CLOSENESS * np.fmin.reduce(errors, initial=1.0)) ** 2)
    shares[rivals] = (1 - EVEN_PART) * needs / needs.sum() + EVEN_PART / len(rivals)
    shares[leader] = np.sqrt(shares @ shares)
    return shares / float(shares.sum())
