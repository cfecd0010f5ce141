"""What tally and split share of the test for steady means. docs/guarantees.md has the proofs.

Each arm has one wealth, which bets in every step that its *challenger* will do better. Nothing does
better than the best arm, whichever arms challenge it. So an arm can be dropped at a wealth of 1/δ,
where a test of pairs needs (K − 1)/δ to protect the best arm from each of its K − 1 rivals.
A duel does not show which arm is better, so it cannot show that the leader is within a tolerance.
"""

import numpy as np

from meshbandit._stats.arrays import Floats, Integers


def challengers(means: Floats) -> Integers:
    """For each arm, the other one with the highest mean. Give −inf for an arm that is out.

    >>> challengers(np.array([0.2, 0.7, 0.5, -np.inf])).tolist()
    [1, 2, 1, 1]
    """
    ranked = np.argsort(-means, axis=-1, kind="stable")
    first, second = ranked[..., :1], ranked[..., 1:2]
    return np.where(np.arange(means.shape[-1]) == first, second, first)
