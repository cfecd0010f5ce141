"""Watches a winner for a change: an alarm that rings when another arm has overtaken it.

A fresh stake is put on each rival in every period, so a change is found however late it comes.
The stakes add up to 1 over all time, which bounds the chance of a false alarm in an endless run.
"""

from collections.abc import Collection
from math import log, log2

import msgspec
import numpy as np
from msgspec.structs import replace

from meshbandit._numerics import Floats, betting
from meshbandit._policies.split.comparison import Count
from meshbandit._policies.split.packing import FLOAT_BYTES, pack, unpack
from meshbandit._policies.split.period import Allocation, PeriodTotals

# Each is a fraction of the smaller share of the pair, so none is ever lost. The contest cannot
# scale its bets so, because it weighs all periods alike. Here the winner is best in each of them.
_BETS = betting.Bets(0.5 * 2.5 ** -np.arange(8))


class Watch(msgspec.Struct, frozen=True, kw_only=True):
    """The log wealth of each rival and bet, over the periods planned from one stage on."""

    stage: Count
    rivals: tuple[Count, ...]
    threshold: float
    table: bytes
    periods: Count = 0

    def __post_init__(self) -> None:
        if len(self.table) != len(self.rivals) * len(_BETS) * FLOAT_BYTES:
            raise ValueError("a watch must have one row for each rival")

    @classmethod
    def begin(cls, stage: int, rivals: Collection[int], delta: float) -> "Watch":
        table = pack(np.full((len(rivals), len(_BETS)), -np.inf))
        return cls(stage=stage, rivals=(*rivals,), threshold=log(len(rivals) / delta), table=table)

    @property
    def is_ringing(self) -> bool:
        return bool((betting.log_sum_exp(self._rows + _BETS.log_parts) >= self.threshold).any())

    @property
    def _rows(self) -> Floats:
        return unpack(self.table).reshape(-1, len(_BETS))

    def count(
        self, winner: int, allocation: Allocation, totals: PeriodTotals, allowance: float
    ) -> "Watch":
        """Add a period, in which a rival's score may exceed the winner's by the allowance."""
        shares, rivals = allocation.shares, list(self.rivals)
        if allocation.stage < self.stage or not (totals.requests and rivals):
            return self
        unit = np.minimum(shares[rivals], shares[winner])
        advantage = unit * (totals.scores[rivals] - totals.scores[winner] - allowance)
        costs = _BETS.costs(totals.squares[rivals], unit / shares[rivals])
        costs += _BETS.costs(totals.squares[[winner]], unit / shares[winner])
        stake = 1 / log2(self.periods + 2) - 1 / log2(self.periods + 3)
        rows = np.logaddexp(self._rows, log(stake)) + _BETS.sizes * advantage[:, None] - costs
        return replace(self, table=pack(rows), periods=self.periods + 1)

    def without(self, gone: Collection[int]) -> "Watch":
        kept = [row for row, arm in enumerate(self.rivals) if arm not in gone]
        rivals = tuple(self.rivals[row] for row in kept)
        return replace(self, rivals=rivals, table=pack(self._rows[kept]))
