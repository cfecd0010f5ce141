"""The test for steady means: each arm has one wealth, which bets on its challenger."""

from typing import Self

import msgspec
import numpy as np

from meshbandit._policies.split.evidence.packing import FLOAT_BYTES, pack, unpack
from meshbandit._policies.split.evidence.period import PeriodTotals
from meshbandit._stats import Flags, Floats, Integers, betting, challengers

# Each is a fraction of the smaller share of the pair, so none is ever lost. Most of the wealth is
# on those that suit gaps of a fiftieth to a half of the variance. The largest also stands for all
# that would be larger still, which quiet rewards and wide gaps call for.
_HALVINGS = np.arange(16)
_BETS = betting.Bets(
    0.95 * 2.0**-_HALVINGS, 1 / (1 + ((_HALVINGS - 5) / 4) ** 2) ** 2 + 0.5 * (_HALVINGS == 0)
)


class Duels(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The log wealth against each arm of a comparison, by row and bet."""

    threshold: float
    table: bytes

    @classmethod
    def begin(cls, arms: int, threshold: float) -> Self:
        return cls(threshold, pack(np.zeros((arms, len(_BETS)))))

    def count(
        self, arms: Integers, shares: Floats, totals: PeriodTotals, earlier_scores: Floats
    ) -> "Duels":
        """Add a period. ``shares`` and the scores before it are by row."""
        rivals, scores = challengers(earlier_scores), totals.scores[arms]
        stakes = np.minimum(shares, shares[rivals])
        advantage = stakes * (scores[rivals] - scores - totals.slack)
        as_winner = totals.costs(_BETS, arms[rivals], shares[rivals] / stakes, sides=2)[:, 0]
        as_loser = totals.costs(_BETS, arms, shares / stakes, sides=2)[:, -1]
        gains = _BETS.sizes * advantage[:, None] - as_winner - as_loser
        return Duels(self.threshold, pack(self._rows + gains))

    @property
    def are_lost(self) -> Flags:
        """By row, whether the arm is shown not to be the best."""
        return betting.log_sum_exp(self._rows + _BETS.log_parts) >= self.threshold

    def keeping(self, rows: list[int]) -> "Duels":
        return Duels(self.threshold, pack(self._rows[rows]))

    def fits(self, arms: int) -> bool:
        """Those from another process may not."""
        is_whole = len(self.table) == arms * len(_BETS) * FLOAT_BYTES
        return is_whole and bool((np.abs([*unpack(self.table), self.threshold]) < 1e100).all())

    @property
    def _rows(self) -> Floats:
        return unpack(self.table).reshape(-1, len(_BETS))
