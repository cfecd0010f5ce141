"""Rewards less their guesses, with the squares kept by the size of the residual.

A request whose residual enters a bet as y costs it y − ln(1 + y), which is y²·h(y) for a convex h.
So a square is shared between the two ``KNOTS`` around its residual, and pricing each knot's squares
at that knot's h is an upper bound on the exact cost. It is within 1% for stakes up to a half.
"""

import numpy as np
from msgspec import Struct

from meshbandit._stats.arrays import Floats, Integers
from meshbandit._stats.moments import Moments

_STEPS = 4  # Between 0 and 1.
KNOTS: Floats = np.linspace(-1, 1, 2 * _STEPS + 1)
_COUNT, _SUM, _SHIFT, _SQUARES = range(4)
_LAST_GAP = len(KNOTS) - 2


class Residuals(Struct, forbid_unknown_fields=True, eq=False, gc=False):
    """By arm. A *shift* is what a request's covariates add to the guess for every arm.

    >>> residuals = Residuals.zeros(2)
    >>> residuals.add(1, 0.5, 0.0, 1)
    >>> residuals.sums.tolist(), residuals.squares[1].tolist()
    ([0.0, 0.5], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.25, 0.0, 0.0])
    """

    table: Floats

    @classmethod
    def zeros(cls, arms: int) -> "Residuals":
        return cls(np.zeros((arms, _SQUARES + len(KNOTS))))

    @classmethod
    def of(
        cls,
        arms: int,
        drawn: Integers,
        residuals: Floats,
        shifts: Floats | float = 0.0,
        times: Floats | float = 1.0,
    ) -> "Residuals":
        """As after ``add`` for each of many requests."""
        places = (residuals + 1) * _STEPS
        gaps = np.minimum(places.astype(np.int64), _LAST_GAP)
        times = np.broadcast_to(times, residuals.shape)
        squares, width = times * residuals**2, _SQUARES + len(KNOTS)
        upper = squares * (places - gaps)
        parts = (
            (_COUNT, times),
            (_SUM, times * residuals),
            (_SHIFT, times * shifts),
            (_SQUARES + gaps, squares - upper),
            (_SQUARES + gaps + 1, upper),
        )
        table = np.zeros(arms * width)
        for columns, amounts in parts:
            table += np.bincount(drawn * width + columns, amounts, len(table))
        return cls(table.reshape(arms, width))

    @classmethod
    def of_binary(cls, rewards: Moments, guesses: Floats) -> "Residuals":
        """From rewards that are all 0 or 1. Any axes before the arms' are added up."""
        arms, guesses = rewards.counts.shape[-1], np.broadcast_to(guesses, rewards.counts.shape)
        residuals = np.stack([1 - guesses, -guesses]).ravel()
        times = np.stack([rewards.sums, rewards.counts - rewards.sums]).ravel()
        return cls.of(arms, np.arange(len(times)) % arms, residuals, 0.0, times)

    def add(self, arm: int, residual: float, shift: float, times: int) -> None:
        """Count a request in place or, with -1 for ``times``, take it back."""
        place = (residual + 1) * _STEPS
        gap = int(place) if place < _LAST_GAP else _LAST_GAP
        square = times * residual * residual
        upper, row = square * (place - gap), self.table[arm].data
        row[_COUNT] += times
        row[_SUM] += times * residual
        if shift:
            row[_SHIFT] += times * shift
        row[_SQUARES + gap] += square - upper
        row[_SQUARES + gap + 1] += upper

    def __add__(self, other: "Residuals") -> "Residuals":
        return Residuals(self.table + other.table)

    @property
    def requests(self) -> int:
        return round(float(self.table[:, _COUNT].sum()))

    @property
    def sums(self) -> Floats:
        return self.table[:, _SUM]

    @property
    def shift(self) -> float:
        """The sum over all requests."""
        return float(self.table[:, _SHIFT].sum())

    @property
    def squares(self) -> Floats:
        """By arm and knot. Taking requests back may have left one a hair below zero."""
        return np.maximum(self.table[:, _SQUARES:], 0)
