"""The rewards of every arm at every site, as the readers give them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meshbandit._config import Draw
from meshbandit._inputs.files import Reading
from meshbandit._stats import Floats, Integers, Moments, SiteLog, stratified_means


@dataclass(frozen=True, eq=False)
class Strata:
    """One site's rewards in [0, 1], added up by stratum and arm. No cell is empty."""

    names: tuple[str, ...]  # Such as "day=3, device=phone", or "" for the whole site.
    log: SiteLog

    @property
    def moments(self) -> Moments:
        """Those of the deciding metric."""
        return self.log.metrics[0]


@dataclass(frozen=True, eq=False)
class RewardTable:
    """Rewards in [0, 1], grouped by cell. A cell's index is ``site * len(arms) + arm``.

    A cell holds its logged rewards, or else one value: its mean, or its rate of success.
    """

    sites: tuple[str, ...]
    arms: tuple[str, ...]
    values: Floats  # In file order within a cell.
    offsets: Integers  # Cell c is values[offsets[c]:offsets[c + 1]], and is never empty.
    trials: Integers | None = None  # By site and arm, for a table of counts.
    reading: Reading | None = None  # For a table from a file.
    strata: tuple[Strata, ...] = ()  # By site, for a log or counts.
    skipped_sites: tuple[str, ...] = ()  # Those of the file that lack an arm, and were left out.

    @property
    def sizes(self) -> Integers:
        """By site and arm, the number of logged rewards or of trials."""
        return self._by_cell(np.diff(self.offsets)) if self.trials is None else self.trials

    def draw(self, replay: Draw) -> Draw:
        """How to play a log or counts. Drawing a trial at random is a coin flip at the rate."""
        for_counts: dict[Draw, Draw] = {"sample": "bernoulli", "once": "counts-once"}
        return replay if self.trials is None else for_counts.get(replay, replay)

    def played(self, draw: Draw) -> "RewardTable":
        """With the values that the draw needs. Counts that are used once need both numbers."""
        if draw == "whole":
            return self._packed
        if draw != "counts-once":
            return self
        trials = self.sizes.ravel()
        pairs = np.column_stack((np.rint(self.values * trials), trials))
        return replace(self, values=pairs.astype(np.float64).ravel(), offsets=2 * self.offsets)

    @cached_property
    def _packed(self) -> "RewardTable":
        cells = [cell for site in self.strata for cell in site.log.pack()]
        return replace(self, values=np.concatenate(cells), offsets=np.cumsum([0, *map(len, cells)]))

    @cached_property
    def means(self) -> Floats:
        """By site and arm. Where there are strata, arms are compared within them."""
        if any(len(site.names) > 1 for site in self.strata):
            return np.array([stratified_means(site.moments) for site in self.strata])
        return self._average(self.values)

    @cached_property
    def variances(self) -> Floats:
        """By site and arm, the variance of one reward that is drawn from a log or from counts."""
        means = self._average(self.values)
        squares = self._average(self.values**2) if self.trials is None else means
        variances: Floats = np.maximum(squares - means**2, 0)
        return variances

    def _average(self, values: Floats) -> Floats:
        sums = np.add.reduceat(values, self.offsets[:-1])
        return self._by_cell(sums / np.diff(self.offsets))

    def _by_cell(self, flat: np.ndarray) -> np.ndarray:
        return flat.reshape(len(self.sites), len(self.arms))
