"""A second score for each arm, from the rewards that the evidence leaves out.

A test sees a reward only after clipping, and only if it was its choice's first and came inside the
window. What is left out can change which arm is best. So it is added up too, and nothing is dropped
or certified against it. That only skips tests, and so leaves every error bound true.

Amounts are on the scale on which the range of rewards is 0 to 1, and larger is better.
"""

from typing import Annotated, get_args

import numpy as np
from msgspec import Meta, Struct

from meshbandit._base import Count, Hold, LeftOutCause, limits
from meshbandit._stats.arrays import Flags, Floats, Integers

LEFT_OUT_COLUMNS = len(get_args(LeftOutCause)) + 2
_Amounts = Annotated[
    list[Annotated[float, Meta(ge=-1e100, le=1e100)]],
    Meta(min_length=LEFT_OUT_COLUMNS, max_length=LEFT_OUT_COLUMNS),
]
LeftOutRows = dict[Annotated[int, Meta(ge=0, lt=limits.ARMS)], _Amounts]
"""By arm, the sum of what each cause left out, and then two sums of squares. See ``LeftOut``."""


CAUSES: tuple[LeftOutCause, ...] = get_args(LeftOutCause)
_MISSING = CAUSES.index("missing")
_SQUARES, _MISSING_SQUARES = len(CAUSES), len(CAUSES) + 1

# A few huge orders can put an arm ahead by luck, so a lead must survive this many standard errors
# of what was left out.
MARGIN = 2.0
# A missing reward may well be harmless, and is taken for the worst value only as far as one arm
# lacks more of them than chance allows.
MISSING_ALLOWANCE = 3.0


class LeftOut(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Totals of what was left out, at one site or at many."""

    rows: LeftOutRows = {}
    untracked: Count = 0  # Requests that would have counted, had their site not been past a limit.

    def __bool__(self) -> bool:
        return bool(self.rows or self.untracked)

    def __add__(self, other: "LeftOut") -> "LeftOut":
        rows = {arm: list(row) for arm, row in self.rows.items()}
        for arm, row in other.rows.items():
            rows[arm] = np.add(rows.get(arm, 0.0), row).tolist()
        return LeftOut(rows, self.untracked + other.untracked)

    def add(self, arm: int, cause: LeftOutCause, amount: float, instead_of: float = 0.0) -> None:
        """``instead_of`` is what had been added for the same visitor before."""
        row = self.rows.setdefault(arm, [0.0] * LEFT_OUT_COLUMNS)
        row[CAUSES.index(cause)] += amount - instead_of
        row[_MISSING_SQUARES if cause == "missing" else _SQUARES] += amount**2 - instead_of**2

    def amounts(self, cause: LeftOutCause, arms: int) -> Floats:
        return self.table(arms)[:, CAUSES.index(cause)]

    def table(self, arms: int) -> Floats:
        """A row for each of the first so many arms."""
        table = np.zeros((arms, LEFT_OUT_COLUMNS))
        for arm, row in self.rows.items():
            if arm < arms:
                table[arm] = row
        return table

    @classmethod
    def of_table(cls, table: Floats, untracked: int = 0) -> "LeftOut":
        arms = np.flatnonzero(table.any(axis=1))
        return cls(dict(zip(arms.tolist(), table[arms].tolist(), strict=True)), untracked)

    @classmethod
    def known(cls, cause: LeftOutCause, amounts: Floats) -> "LeftOut":
        """An amount for each arm that has no error."""
        table = np.zeros((len(amounts), LEFT_OUT_COLUMNS))
        table[:, CAUSES.index(cause)] = amounts
        return cls.of_table(table)

    @classmethod
    def of_excess(cls, arms: int, drawn: Integers, amounts: Floats, times: Floats) -> "LeftOut":
        """As after ``add`` for what the range took off each of many requests."""
        if not amounts.any():
            return cls()
        table = np.zeros((arms, LEFT_OUT_COLUMNS))
        table[:, CAUSES.index("range")] = np.bincount(drawn, times * amounts, arms)
        table[:, _SQUARES] = np.bincount(drawn, times * amounts**2, arms)
        return cls.of_table(table)

    def numbers(self) -> list[float]:
        """For a sum over sites: the untracked requests, then the rows. Empty if it is all zero."""
        arms = max(self.rows, default=-1) + 1
        return [float(self.untracked), *self.table(arms).ravel().tolist()] if self else []

    @classmethod
    def of_numbers(cls, numbers: Floats) -> "LeftOut":
        if not len(numbers):
            return cls()
        arms = min((len(numbers) - 1) // LEFT_OUT_COLUMNS, limits.ARMS)
        table = numbers[1 : 1 + arms * LEFT_OUT_COLUMNS].reshape(arms, LEFT_OUT_COLUMNS)
        return cls.of_table(table, min(max(round(numbers[0]), 0), 2**53))

    def divided(self, counts: Floats | Integers) -> "LeftOut":
        """For one request of each arm, given how many the totals are of. Squares give variances."""
        table, sizes = self.table(len(counts)), np.maximum(counts, 1.0)[:, None]
        table[:, :_SQUARES] /= sizes
        table[:, _SQUARES:] /= sizes**2
        return LeftOut.of_table(table, self.untracked)


class BothScores:
    """Compares the arms by their means together with what was left out of those.

    >>> left_out = LeftOut()
    >>> for _ in range(100):
    ...     left_out.add(1, "late", 1.0)
    >>> both = BothScores(np.array([0.10, 0.06]), left_out, counts=np.array([1_000, 1_000]))
    >>> both.overtakers(0).tolist(), both.hold(0, 1).cause
    ([1], 'late')
    """

    def __init__(
        self, means: Floats, left_out: LeftOut, counts: Floats | Integers, tolerance: float = 0.0
    ) -> None:
        """``means`` is NaN for an arm that has none, and such an arm is never ahead or behind."""
        self._means, self._tolerance = means, tolerance
        self._table = left_out.divided(counts).table(len(means))
        self._table[:, _SQUARES:] = np.abs(self._table[:, _SQUARES:])  # A peer may send any sign.
        # An untracked request may have been the best for one arm, and the worst for the other.
        self._unknown = left_out.untracked / max(float(counts.max()), 1.0)

    def confirms(self, ahead: int, allowance: float = 0.0) -> Flags:
        """For each arm, whether ``ahead`` stays clear of it with what was left out."""
        shifts = self._shifts(ahead).sum(axis=1)
        margins = MARGIN * np.sqrt(self._table[ahead, _SQUARES] + self._table[:, _SQUARES])
        leads, needed = self._means[ahead] - self._means + allowance, shifts + margins
        is_clear: Flags = (leads > needed) | (needed <= 0)
        return is_clear

    def overtakers(self, leader: int) -> Integers:
        """The arms that what was left out puts ahead of the leader, with the best first."""
        shifts = self._shifts(leader).sum(axis=1)
        leads = self._means + shifts - self._means[leader] - self._tolerance
        leads[leader] = 0
        arms = np.flatnonzero((leads > 0) & (shifts > 0))
        return arms[np.argsort(-leads[arms], kind="stable")]

    def hold(self, leader: int, rival: int) -> Hold:
        """Names the cause that does the most for the rival, or else that leaves out the most."""
        shifts = self._shifts(leader)[rival]
        if shifts.max() <= 0:
            sizes = np.abs(self._table[[leader, rival], :_MISSING]).sum(axis=0)
            return Hold(CAUSES[int(sizes.argmax())], leader, rival)
        place = int(shifts.argmax())
        return Hold(CAUSES[place] if place < len(CAUSES) else "limit", leader, rival)

    def _shifts(self, leader: int) -> Floats:
        """By arm, how much each cause and then the untracked requests move it past the leader."""
        table = self._table
        shifts = table[:, :_SQUARES] - table[leader, :_SQUARES]
        luck = MISSING_ALLOWANCE * np.sqrt(
            table[leader, _MISSING_SQUARES] + table[:, _MISSING_SQUARES]
        )
        shifts[:, _MISSING] -= np.clip(shifts[:, _MISSING], -luck, luck)
        return np.column_stack((shifts, np.full(len(shifts), self._unknown)))
