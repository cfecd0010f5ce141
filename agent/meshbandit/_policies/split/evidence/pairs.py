"""Totals from which any two arms can be compared, over the periods in which both were served.

The contest forgets an arm when it drops it. Lifts, guardrails and exceptions still need that arm.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from meshbandit._base import Count, limits
from meshbandit._mesh.messages import WIDEST_MARGIN, Contrast
from meshbandit._policies.split.evidence.bets import bets_for
from meshbandit._policies.split.evidence.packing import FLOAT_BYTES, pack, unpack
from meshbandit._policies.split.evidence.period import Allocation, PeriodTotals
from meshbandit._stats import Floats

_REQUESTS, _SLACK, _SCORE, _EXCESS, _COSTS = range(5)
_COLUMNS = _COSTS + 2 * len(bets_for(2, is_exact=True))


class PairTotals(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """For each set of arms that were served together, a table with a row for each of them.

    >>> from meshbandit._stats import Moments
    >>> from meshbandit._policies.split.evidence.period import site_totals
    >>> shares, rewards = np.full(2, 0.5), Moments.of([900, 900], [90, 180], [90, 180])
    >>> period = site_totals(shares, np.zeros(2), rewards)
    >>> totals = PairTotals(2).count(Allocation(pack(shares)), period)
    >>> [round(each, 2) for each in totals.contrasts(0, threshold=3.0)[1].difference]
    [0.1, 0.04, 0.16]
    """

    field: Annotated[int, msgspec.Meta(ge=1, le=limits.ARMS)]  # The number of arms at the start.
    packed: tuple[tuple[tuple[Count, ...], bytes], ...] = ()

    @cached_property
    def tables(self) -> dict[tuple[int, ...], bytes]:
        return dict(self.packed)

    def count(self, allocation: Allocation, totals: PeriodTotals) -> "PairTotals":
        """Periods after a certificate are left out, as their small shares would lose the bets."""
        arms = np.flatnonzero(allocation.shares)
        if len(arms) < 2 or allocation.is_decided or not totals.requests:
            return self
        excess = totals.left_out.amounts("range", len(allocation.shares))[arms]
        costs = totals.costs(bets_for(self.field, is_exact=True), arms, allocation.shares[arms], 2)
        rows = np.empty((len(arms), _COLUMNS))
        rows[:, _REQUESTS], rows[:, _SLACK] = totals.requests, totals.slack
        rows[:, _SCORE], rows[:, _EXCESS] = totals.scores[arms], excess
        rows[:, _COSTS:] = costs.reshape(len(arms), -1)
        return self + PairTotals(self.field, ((tuple(arms.tolist()), pack(rows)),))

    def __add__(self, other: "PairTotals") -> "PairTotals":
        shared = self.tables.keys() & other.tables.keys()
        sums = {key: pack(self._rows(key) + other._rows(key)) for key in shared}
        return replace(self, packed=(*(self.tables | other.tables | sums).items(),))

    def contrasts(
        self, base: int, threshold: float | Callable[[int], float], *, is_amount: bool = False
    ) -> dict[int, Contrast]:
        """For each arm that was served with the base.

        ``threshold`` is ln(1/error) for one end, and may depend on the arm.
        """
        keys = [key for key in self.tables if base in key]
        if not keys:
            return {}
        own, bases = np.zeros((2, max(map(max, keys)) + 1, _COLUMNS))
        for key in keys:
            own[[*key]] += (rows := self._rows(key))
            bases[[*key]] += rows[key.index(base)]
        arms = np.flatnonzero(own[:, _REQUESTS])
        own, bases, bets = own[arms], bases[arms], bets_for(self.field, True, is_amount)
        levels = [threshold(arm) if callable(threshold) else threshold for arm in arms.tolist()]
        costs, base_costs = (each[:, _COSTS:].reshape(-1, 2, len(bets)) for each in (own, bases))
        margins = bets.margin(costs + base_costs[:, ::-1], np.array(levels)[:, None])
        margins += own[:, [_SLACK]]
        sums = own[:, _SCORE], bases[:, _SCORE], *margins.T, own[:, _EXCESS], bases[:, _EXCESS]
        means = np.column_stack(sums) / own[:, [_REQUESTS]]
        means[:, 2:4] = means[:, 2:4].clip(0, WIDEST_MARGIN)
        return {
            arm: Contrast(round(requests), *row)
            for arm, requests, row in zip(
                arms.tolist(), own[:, _REQUESTS].tolist(), means.tolist(), strict=True
            )
        }

    def requests_of(self, arm: int) -> float:
        """Those on which it could be drawn."""
        return sum(float(self._rows(key)[0, _REQUESTS]) for key in self.tables if arm in key)

    @property
    def size(self) -> int:
        return sum(map(len, self.tables))

    def fits(self, arms: int) -> bool:
        """Totals from another process may not. A cost may be infinite."""
        return all(
            len(set(key)) == len(key) > 1
            and max(key) < arms
            and len(table) == len(key) * _COLUMNS * FLOAT_BYTES
            and (np.abs((rows := self._rows(key))[:, :_COSTS]) < 1e30).all()
            and (rows[:, _REQUESTS] >= 1).all()
            and (rows[:, _REQUESTS] < 2**53).all()
            and (rows[:, _COSTS:] >= -1).all()
            for key, table in self.tables.items()
        )

    def _rows(self, key: tuple[int, ...]) -> Floats:
        return unpack(self.tables[key]).reshape(-1, _COLUMNS)
