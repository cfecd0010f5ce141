"""Gives little traffic to arms that are clearly behind, until the minimum duration lets them go.

Shares carry no guarantee, so none of this needs a proof. The bench looks at recent periods more
than the test does. An arm that was poor at the weekend thus gets its share back on Monday, and not
only once it has made up the whole weekend.
"""

from collections.abc import Collection, Sequence

import msgspec
import numpy as np

from meshbandit._base import Count
from meshbandit._policies.split.evidence.packing import FLOAT_BYTES, pack, unpack
from meshbandit._policies.split.evidence.period import Allocation, PeriodTotals
from meshbandit._stats import Floats

SHARE = 0.1  # Of the requests, for all benched arms together.
HALF_LIFE = 1 / 28  # Of a period's weight, as a part of the minimum duration: six hours of a week.
# In standard errors behind the best recent score: an arm goes on the bench, and stays there.
CLEARLY, STILL = 4.0, 1.0


class Bench(msgspec.Struct, frozen=True, array_like=True):
    """The benched arms. ``table`` has every arm's discounted score, and then their variances."""

    table: bytes
    arms: tuple[Count, ...] = ()

    @classmethod
    def begin(cls, arms: int) -> "Bench":
        return cls(pack(np.zeros((2, arms))))

    def fits(self, arms: int) -> bool:
        return len(self.table) == 2 * arms * FLOAT_BYTES and max(self.arms, default=0) < arms

    def count(
        self, allocation: Allocation, totals: PeriodTotals, field: Sequence[int], age: float
    ) -> "Bench":
        """Add a period of ``age`` minimum durations, if it tried the whole field."""
        table, shares = unpack(self.table).reshape(2, -1), allocation.shares
        if not (totals.requests and max(field) < len(shares) and shares[field].all()):
            return self
        kept = 0.5 ** (age / HALF_LIFE)
        table = table * [[kept], [kept**2]]
        table[0, field] += totals.scores[field]
        table[1, field] += totals.squares[field] / shares[field] ** 2
        return Bench(pack(table), self.arms)

    def revised(self, field: Sequence[int], beaten: Collection[int], spared: set[int]) -> "Bench":
        """``beaten`` has the arms that the test would drop. The ``spared`` keep their share."""
        scores, variances = unpack(self.table).reshape(2, -1)[:, field]
        best = scores.argmax()
        # One more square of a whole reward keeps a few equal rewards from looking certain.
        errors = np.sqrt(np.abs(variances[best] + variances) + len(field) ** 2)
        arms = [
            arm
            for arm, behind in zip(field, ((scores[best] - scores) / errors).tolist(), strict=True)
            if behind > (0 if arm in beaten else STILL if arm in self.arms else CLEARLY)
        ]
        return Bench(self.table, tuple(arm for arm in arms if arm not in spared))


def with_bench(shares: Floats, benched: Collection[int]) -> Floats:
    """Shares in which the benched arms have at most their tenth, evenly.

    >>> with_bench(np.array([0.5, 0.25, 0.25]), [1, 2]).tolist()
    [0.9, 0.05, 0.05]
    """
    is_benched = np.zeros(len(shares), bool)
    is_benched[[*benched]] = shares[[*benched]] > 0
    if shares[is_benched].sum() <= SHARE or not shares[~is_benched].any():
        return shares
    others = (1 - SHARE) * shares / shares[~is_benched].sum()
    return np.asarray(np.where(is_benched, SHARE / is_benched.sum(), others))
