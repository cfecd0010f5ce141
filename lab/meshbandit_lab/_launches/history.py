"""What a metric's past values say of an experiment: its range, its noise, and who will come."""

from dataclasses import dataclass
from math import floor, log10

import numpy as np

from meshbandit._base import InputError, number
from meshbandit._config import Scale
from meshbandit._stats import Floats, Regression
from meshbandit_lab._launches.visitors import Visitors

CLIPPED_PART = 0.05  # The most of a metric's total that each end of an advised range takes off.
_FEW_VALUES = 12  # Those of a rate, a rating or a small count.


@dataclass(frozen=True, eq=False)
class PastValues:
    """Values, each with its share of the visitors and with what covariates predict of it.

    >>> PastValues.of_log(np.array([0.0] * 900 + [30.0] * 99 + [200.0])).advised_range()
    (0.0, 50.0)
    """

    values: Floats
    chances: Floats
    predictions: Floats | None = None  # None if no covariate helps.

    @classmethod
    def of_rate(cls, rate: float) -> "PastValues":
        return cls(np.array([0.0, 1.0]), np.array([1 - rate, rate]))

    @classmethod
    def of_log(cls, values: Floats) -> "PastValues":
        return cls(values, np.full(len(values), 1 / len(values)))

    @property
    def mean(self) -> float:
        return float(self.chances @ self.values)

    def advised_range(self) -> tuple[float, float]:
        """The narrowest with round ends that includes 0, and clips little."""
        allowed = CLIPPED_PART * float(self.chances @ np.abs(self.values))

        def end(values: Floats) -> float:
            top = float(values.max())
            if top <= 0:
                return 0.0
            powers = range(floor(log10(min(allowed, top))), floor(log10(top)) + 2)
            ends = (float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5))
            return next(end for end in ends if self.chances @ np.fmax(values - end, 0) <= allowed)

        return 0.0 - end(-self.values), end(self.values)

    def clipped(self, scale: Scale) -> tuple[float, float]:
        """The share of the visitors that a range clips, and the share of the total."""
        excess = np.abs(self.values - self.values.clip(scale.low, scale.high))
        total = self.chances @ np.abs(self.values)
        return float(self.chances @ (excess > 0)), float(self.chances @ excess / total)

    def with_covariates(self, covariates: Floats, scale: Scale) -> "PastValues":
        """With the predictions of a site that has seen the whole log."""
        regression = Regression.begin(covariates.shape[1])
        regression.see_many(covariates[np.random.default_rng(0).permutation(len(covariates))])
        features = regression.fit().features_of_many(covariates)
        rewards = scale.to_unit(self.values).clip(0, 1)
        regression.add_many(features, rewards, np.ones(len(rewards)))
        predictions = features @ regression.fit().slopes
        return PastValues(self.values, self.chances, predictions if predictions.any() else None)

    def visitors(self, scale: Scale, arms: int, lift: float) -> Visitors:
        """The last arm's mean is ``1 + lift`` times that of the others.

        Every visitor's amount grows by that much. A metric with few values, such as a rate, has
        more visitors at its best one instead.
        """
        kinds = self._merged()
        values, lifted, chances = kinds.values, kinds.values * (1 + lift), kinds.chances
        covariates = np.array([] if kinds.predictions is None else [kinds.predictions])
        if len(np.unique(values)) <= _FEW_VALUES and np.isin(self.values, values).all():
            best = float(np.clip(values.max() if lift > 0 else values.min(), scale.low, scale.high))
            room = float(chances @ (best - values.clip(scale.low, scale.high)))
            if abs(room) < abs(lift) * self.mean * (1 - 1e-9):
                raise InputError(
                    f"that --lift would take the mean from {number(self.mean)} past {number(best)},"
                    " the best value that there is"
                )
            moved = min(lift * self.mean / room, 1.0)
            lifted, values = np.append(values, np.full_like(values, best)), np.tile(values, 2)
            chances, covariates = (
                np.outer([1 - moved, moved], chances).ravel(),
                np.tile(covariates, 2),
            )
        return Visitors.of([[*[values] * (arms - 1), lifted]], chances, covariates)

    def _merged(self) -> "PastValues":
        """Visitors who are nearly alike become one kind, so that a long log takes no longer."""
        distinct, bins = np.unique(self.values, return_inverse=True)
        is_few = len(distinct) <= _FEW_VALUES
        bins = bins if is_few else _bins(self.values, 0.2)
        if self.predictions is not None:
            bins = bins + (bins.max() + 1) * _bins(self.predictions, 0.4)
        _, first, kinds = np.unique(bins, return_index=True, return_inverse=True)
        chances = np.asarray(np.bincount(kinds, self.chances), float)

        def means(values: Floats) -> Floats:
            return np.asarray(np.bincount(kinds, self.chances * values) / chances)

        predictions = None if self.predictions is None else means(self.predictions)
        return PastValues(
            self.values[first] if is_few else means(self.values), chances, predictions
        )


def _bins(values: Floats, step: float) -> np.ndarray:
    """Numbered from 0. Far from the median, each is wider than the last by about the step."""
    distances = values - np.median(values)
    places = np.arcsinh(distances / max(float(np.abs(distances).mean()), 1e-300)) / step
    return np.asarray(np.rint(places) - np.rint(places.min()), np.int64)
