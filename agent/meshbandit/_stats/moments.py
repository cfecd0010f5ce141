"""The one statistic of rewards: how many there were, their sum, and the sum of their squares."""

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from meshbandit._stats.arrays import Floats


class Moments(Struct, forbid_unknown_fields=True, eq=False, gc=False):
    """Three arrays of one shape. Arms are on the last axis, and sites or strata on any before it.

    >>> moments = Moments.zeros(2)
    >>> for reward in (0.25, 0.75):
    ...     moments.add(1, reward)
    >>> moments.means(default=0.0).tolist(), moments.deviations(np.full(2, 0.5)).tolist()
    ([0.0, 0.5], [0.0, 0.125])
    """

    counts: Floats
    sums: Floats
    squares: Floats

    @classmethod
    def of(cls, counts: ArrayLike, sums: ArrayLike, squares: ArrayLike) -> "Moments":
        return cls(np.asarray(counts, float), np.asarray(sums, float), np.asarray(squares, float))

    @classmethod
    def zeros(cls, *shape: int) -> "Moments":
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape))

    def __add__(self, other: "Moments") -> "Moments":
        counts, sums = self.counts + other.counts, self.sums + other.sums
        return Moments(counts, sums, self.squares + other.squares)

    def __mul__(self, weights: Floats) -> "Moments":
        """With each reward counting so many times."""
        return Moments(self.counts * weights, self.sums * weights, self.squares * weights)

    def __getitem__(self, index: object) -> "Moments":
        return Moments(*(each[index] for each in (self.counts, self.sums, self.squares)))  # type: ignore[call-overload]

    def add(self, arm: int, reward: float, times: int = 1) -> None:
        """Count one more reward in place or, with -1 for ``times``, take it back."""
        self.counts[arm] += times
        if reward:
            self.sums[arm] += times * reward
            self.squares[arm] += times * reward * reward

    @property
    def total_count(self) -> int:
        return int(self.counts.sum())

    def means(self, default: float) -> Floats:
        """``default`` stands where there is no reward."""
        has_any = self.counts > 0
        return np.where(has_any, self.sums / np.where(has_any, self.counts, 1), default)

    def deviations(self, centres: Floats) -> Floats:
        """Σ(reward − centre)²."""
        result: Floats = np.maximum(
            self.squares - 2 * centres * self.sums + self.counts * centres**2, 0
        )
        return result

    def resized(self, arms: int) -> "Moments":
        """One site's, for so many arms."""
        return Moments(*(resized(each, arms) for each in (self.counts, self.sums, self.squares)))


def resized(values: Floats, size: int, filler: float = 0.0) -> Floats:
    """The first so many values, with the filler for those that are lacking."""
    result = np.full(size, filler)
    result[: len(values)] = values[:size]
    return result
