"""Predicts a visitor's reward from covariates, as CUPED does. It only lowers the noise.

Any prediction that is fixed before the arm is drawn keeps the test exact, so nothing here needs a
proof. It must only do no harm when a covariate is missing, absurd or useless.
"""

from collections.abc import Sequence
from math import isnan
from operator import mul
from typing import Any

import numpy as np
from msgspec import Struct

from meshbandit._stats.arrays import Floats

_RECENT = 256  # The values of each covariate from which its usual size is taken.
_FEWEST = 20  # With fewer of those, a covariate is not used.
_USUAL_PART, _FARTHEST = 0.95, 64  # A value is odd if it is so many times as large as most others.
_MEMORY = 50_000  # Visitors. Earlier ones fade, in case a covariate changes its meaning.
_DOUBT = 4  # Slopes are used as far as they explain more than this many times what luck would.


class Fit(Struct, frozen=True, array_like=True):
    """One period's prediction. A missing value is NaN, and is within no limit."""

    centres: list[float]
    limits: list[float]
    slopes: list[float]

    def features(self, covariates: Sequence[float]) -> list[float]:
        """Each covariate less its centre, or 0 if it is missing or odd."""
        return [
            value - centre if abs(value) < limit else 0.0
            for value, centre, limit in zip(covariates, self.centres, self.limits, strict=True)
        ]

    def shift(self, covariates: Sequence[float]) -> float:
        """How much more than usual such a visitor is expected to give."""
        return sum(map(mul, self.features(covariates), self.slopes), 0.0)

    def is_odd(self, place: int, value: float) -> bool:
        return 0 < self.limits[place] <= abs(value)

    def features_of_many(self, covariates: Floats) -> Floats:
        """With a row for each visitor."""
        return np.where(np.abs(covariates) < self.limits, covariates - self.centres, 0.0)


class Regression(Struct, forbid_unknown_fields=True):
    """One metric's at one site. ``products`` sums those of 1, the features and the reward."""

    recent: list[list[float]]
    products: Floats

    @classmethod
    def begin(cls, covariates: int) -> "Regression":
        return cls([[] for _ in range(covariates)], np.zeros((covariates + 2, covariates + 2)))

    def see(self, covariates: Sequence[float]) -> None:
        for recent, value in zip(self.recent, covariates, strict=True):
            if not isnan(value):
                recent.append(value)
                if len(recent) >= 2 * _RECENT:
                    del recent[:_RECENT]

    def add(self, features: Sequence[float], reward: float, instead_of: float | None) -> None:
        """Count a new visitor, or give one that has been counted another reward."""
        row, last, before = (1.0, *features), len(features) + 1, instead_of or 0.0
        products: Any = self.products.data  # Quicker than the array, for single numbers.
        for first in range(last) if instead_of is None else ():
            for second in range(first + 1):
                products[first, second] += row[first] * row[second]
        if reward != before:
            products[last, last] += reward * reward - before * before
            for place, one in enumerate(row):
                products[last, place] += (reward - before) * one

    def see_many(self, covariates: Floats) -> None:
        """As ``see`` for each row."""
        for recent, values in zip(self.recent, covariates.T, strict=True):
            recent[:] = [*recent, *values[~np.isnan(values)].tolist()][-_RECENT:]

    def add_many(self, features: Floats, rewards: Floats, times: Floats) -> None:
        """Count each row as so many new visitors."""
        rows = np.column_stack((np.ones(len(rewards)), features, rewards))
        self.products += np.tril((rows.T * times) @ rows)

    def fade(self) -> None:
        self.products *= min(1.0, _MEMORY / max(self.products[0, 0], 1.0))

    def fit(self) -> Fit:
        usual = [_usual(np.array(values)) for values in self.recent]
        return Fit([centre for centre, _ in usual], [limit for _, limit in usual], self._slopes())

    def _slopes(self) -> list[float]:
        sums, count = self.products + np.tril(self.products, -1).T, len(self.recent)
        visitors = sums[0, 0]
        if visitors < _FEWEST:
            return [0.0] * count
        spreads = sums[1:, 1:] - np.outer(sums[0, 1:], sums[0, 1:]) / visitors
        sizes = np.sqrt(np.maximum(spreads.diagonal(), 0))
        sizes[sizes < 1e-9] = np.inf
        correlations = (spreads / np.outer(sizes, sizes)).clip(-1, 1)
        slopes = np.linalg.lstsq(correlations[:-1, :-1], correlations[:-1, -1], rcond=1e-6)[0]
        explained = float(slopes @ correlations[:-1, -1]) * visitors
        if explained <= _DOUBT * count:
            return [0.0] * count
        trusted: list[float] = (
            slopes * (1 - _DOUBT * count / explained) * sizes[-1] / sizes[:-1]
        ).tolist()
        return trusted


def _usual(values: Floats) -> tuple[float, float]:
    """A covariate's centre, and the size from which a value is odd."""
    if len(values) < _FEWEST or not values.any():
        return 0.0, 0.0
    sizes = np.sort(np.abs(values[values != 0]))
    limit = _FARTHEST * float(sizes[int(_USUAL_PART * (len(sizes) - 1))])
    return float(values[np.abs(values) < limit].mean()), limit
