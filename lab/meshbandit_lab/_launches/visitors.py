"""Who comes to a simulated experiment, and what each of them would do under each arm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._policies.split import draw_arms
from meshbandit._stats import Flags, Floats, Integers


@dataclass(frozen=True, eq=False)
class Visitors:
    """Kinds of visitor, which are on the last axis of every array. A log has a kind in each row.

    >>> visitors = Visitors.of_rates([0.1, 0.2], [0.5, 0.5])
    >>> (visitors.values @ visitors.chances).round(2).tolist()
    [[0.1, 0.2], [0.5, 0.5]]
    """

    chances: Floats
    values: Floats  # By metric and arm, in the metric's units and not yet clipped.
    covariates: Floats  # By covariate. NaN is a missing one.
    segments: Flags  # By segment, whether the kind is in it.
    sites: Integers

    @classmethod
    def of(
        cls, values: ArrayLike, weights: ArrayLike = 1.0, covariates: ArrayLike = ()
    ) -> "Visitors":
        """At one site, and in no segment."""
        table = np.asarray(values, float)
        kinds = table.shape[-1]
        sizes = np.broadcast_to(np.asarray(weights, float), kinds)
        known = np.asarray(covariates, float).reshape(-1, kinds)
        nowhere = np.zeros((0, kinds), bool)
        return cls(sizes / sizes.sum(), table, known, nowhere, np.zeros(kinds, np.int64))

    @classmethod
    def of_rates(cls, *metrics: ArrayLike) -> "Visitors":
        """Independent metrics of 0 or 1, each given as its rate under each arm."""
        rates = np.asarray(metrics, float)
        edges = [np.unique([0, *each, 1]) for each in rates]
        places = np.indices([len(each) - 1 for each in edges]).reshape(len(rates), -1)
        draws = np.array([each[own] for each, own in zip(edges, places, strict=True)])
        sizes = [np.diff(each)[own] for each, own in zip(edges, places, strict=True)]
        return cls.of(draws[:, None] < rates[..., None], np.prod(sizes, axis=0))

    @classmethod
    def mixed(
        cls, groups: Sequence["Visitors"], weights: ArrayLike, *, as_segments: bool = False
    ) -> "Visitors":
        """Each group is a site, or else a segment."""
        group_of = np.repeat(np.arange(len(groups)), [len(each.chances) for each in groups])
        chances, values, covariates, segments, sites = (
            np.concatenate([getattr(each, name) for each in groups], axis=-1)
            for name in cls.__dataclass_fields__
        )
        chances = chances * np.asarray(weights)[group_of]
        if as_segments:
            segments = np.arange(len(groups))[:, None] == group_of
        else:
            sites = group_of
        return cls(chances / chances.sum(), values, covariates, segments, sites)

    @property
    def arms(self) -> int:
        return int(self.values.shape[1])

    def draw(
        self, requests: int, shares: Floats, random: np.random.Generator
    ) -> tuple[Integers, Integers, Floats]:
        """Kinds, the arms that they got, and how often. Many requests take no longer than few."""
        if requests < len(self.chances):
            arms = draw_arms(shares, random.random(requests))
            return self._sample(requests, random), arms, np.ones(requests)
        served = np.flatnonzero(shares)
        times = random.multinomial(requests, (shares[served, None] * self.chances).ravel())
        rows, kinds = np.divmod(cells := np.flatnonzero(times), len(self.chances))
        return kinds, served[rows], times[cells].astype(float)

    def _sample(self, size: int, random: np.random.Generator) -> Integers:
        places = self._edges[-1] * random.random(size)
        return np.asarray(self._edges.searchsorted(places, side="right"))

    @cached_property
    def _edges(self) -> Floats:
        return np.cumsum(self.chances)
