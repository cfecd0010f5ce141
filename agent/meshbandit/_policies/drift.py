"""Means and traffic that change during a simulated run, as steps that are each constant."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meshbandit._stats import Floats, Integers


@dataclass(frozen=True, eq=False)
class Drift:
    """Step s covers the slots after ``edges[s]``, up to ``edges[s + 1]``."""

    edges: Integers
    rates: Floats  # Requests in each slot, by step and site.
    gaps: Floats  # By step and arm: how far the global mean is from the best one of that step.
    means: Floats | None  # By step, site and arm. None if they are the table's throughout.
    slot_seconds: float = 0.0  # Only a daily cycle gives a simulation a clock.

    @classmethod
    def steady(cls, horizon: int, rates: Floats, gaps: Floats) -> "Drift":
        """A run in which nothing changes."""
        return cls(np.array([0, horizon]), rates[None], gaps[None], None)

    def step_of(self, slots: Integers) -> Integers:
        """The step of each slot. The first and the last step also hold what lies beyond them."""
        return np.searchsorted(self.edges[1:-1], slots).astype(np.int64)

    def between(self, start: int, end: int) -> tuple[Integers, Integers, Floats]:
        """The steps after slot ``start`` and up to ``end``, and their edges within those slots.

        The last part is the requests that each site is due to have served by each of these edges.
        """
        first, last = self.step_of(np.array([start + 1, end])).tolist()
        edges = self.edges[first : last + 2].copy()
        due = self._due[first : last + 2].copy()
        due[-1] = due[-2] + (end - edges[-2]) * self.rates[last]
        due[0] += (start - edges[0]) * self.rates[first]
        edges[0], edges[-1] = start, end
        return np.arange(first, last + 1), edges, due

    @cached_property
    def _due(self) -> Floats:
        by_step = np.diff(self.edges)[:, None] * self.rates
        return np.pad(np.cumsum(by_step, axis=0), ((1, 0), (0, 0)))
