"""Watches a winner for a change: an alarm that rings when another arm has overtaken it.

Time is cut into blocks of the minimum duration, so that a rival which is ahead only at night or at
the weekend does not ring it. With no minimum, each period is a block. A fresh stake is put on each
rival in every block, so a change is found however late it comes. The stakes add up to 1 over all
time, which bounds the chance of a false alarm in an endless run.
"""

from collections.abc import Collection
from math import log, log2

import msgspec
import numpy as np
from msgspec.structs import replace

from meshbandit._base import Count, Moment
from meshbandit._policies.split.evidence.packing import FLOAT_BYTES, pack, unpack
from meshbandit._policies.split.evidence.period import Allocation, PeriodTotals
from meshbandit._stats import Floats, betting

# Each is a fraction of the smaller share of the pair, so none is ever lost. The contest cannot
# scale its bets so, because it weighs all periods alike. Here the winner is best in each block.
_BETS = betting.Bets(0.5 * 2.5 ** -np.arange(8))


class Watch(msgspec.Struct, frozen=True, kw_only=True):
    """The log wealth of each rival and bet, over the periods planned from one stage on."""

    stage: Count
    rivals: tuple[Count, ...]
    threshold: float
    table: bytes
    blocks: Count = 0  # Those that have begun.
    open_seconds: Moment | None = None  # How long the latest has lasted, until it is over.

    def __post_init__(self) -> None:
        if len(self.table) != len(self.rivals) * len(_BETS) * FLOAT_BYTES:
            raise ValueError("a watch must have one row for each rival")

    @classmethod
    def begin(cls, stage: int, rivals: Collection[int], delta: float) -> "Watch":
        table = pack(np.full((len(rivals), len(_BETS)), -np.inf))
        return cls(stage=stage, rivals=(*rivals,), threshold=log(len(rivals) / delta), table=table)

    @property
    def is_ringing(self) -> bool:
        wealths = betting.log_sum_exp(self._rows + _BETS.log_parts)
        return self.open_seconds is None and bool((wealths >= self.threshold).any())

    @property
    def _rows(self) -> Floats:
        return unpack(self.table).reshape(-1, len(_BETS))

    def count(
        self,
        winner: int,
        allocation: Allocation,
        totals: PeriodTotals,
        allowance: float,
        seconds: float,
        block_seconds: float,
    ) -> "Watch":
        """Add a period, in which a rival's score may exceed the winner's by the allowance."""
        shares, rivals = allocation.shares, list(self.rivals)
        is_idle = not totals.requests and self.open_seconds is None
        if allocation.stage < self.stage or is_idle or not rivals:
            return self
        unit = np.minimum(shares[rivals], shares[winner])
        advantage = unit * (totals.scores[rivals] - totals.scores[winner] - allowance)
        costs = _BETS.costs(totals.squares[rivals], unit / shares[rivals])
        costs += _BETS.costs(totals.squares[[winner]], unit / shares[winner])
        rows, blocks = self._rows, self.blocks
        if self.open_seconds is None:
            stake = 1 / log2(blocks + 2) - 1 / log2(blocks + 3)
            rows, blocks = np.logaddexp(rows, log(stake)), blocks + 1
        rows = rows + _BETS.sizes * advantage[:, None] - costs
        lasted = (self.open_seconds or 0.0) + seconds
        open_seconds = lasted if lasted < block_seconds else None
        return replace(self, table=pack(rows), blocks=blocks, open_seconds=open_seconds)

    def without(self, gone: Collection[int]) -> "Watch":
        kept = [row for row, arm in enumerate(self.rivals) if arm not in gone]
        rivals = tuple(self.rivals[row] for row in kept)
        return replace(self, rivals=rivals, table=pack(self._rows[kept]))
