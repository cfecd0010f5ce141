"""One site's own means, with each arm compared over the periods in which it was tried.

Plain averages would not do. A dropped arm's would be of earlier weeks than the winner's, and any
change in the level of the rewards would pass for a difference between them.
"""

from math import isnan

import numpy as np
from msgspec import Struct

from meshbandit._policies.split.evidence import Allocation
from meshbandit._stats import Moments


class SiteMeans(Struct, forbid_unknown_fields=True):
    """The rewards of each set of arms that were tried together.

    Each counts 1/share times, so that every request weighs the same whatever the shares were.

    >>> from meshbandit._policies.split.evidence.packing import pack
    >>> own = SiteMeans()
    >>> own.add(Allocation(pack([0.5, 0.5])), Moments.of([10, 10], [4, 2], [4, 2]))
    >>> own.add(Allocation(pack([1.0, 0.0])), Moments.of([500, 0], [50, 0], [50, 0]))
    >>> own.means(leader=0, arms=2)
    [0.4, 0.2]
    """

    by_field: dict[tuple[int, ...], Moments] = {}

    def add(self, allocation: Allocation, rewards: Moments) -> None:
        field = np.flatnonzero(allocation.shares)
        if len(field) > 1 and rewards.counts.any() and not allocation.is_decided:
            key, weighted = tuple(field.tolist()), rewards[field] * (1 / allocation.shares[field])
            self.by_field[key] = self.by_field.get(key, Moments.zeros(len(field))) + weighted

    def means(self, leader: int, arms: int) -> list[float | None]:
        """The leader's mean, and that plus each arm's lead over it in their common periods."""
        own, leaders = np.zeros((2, 2, max([arms, *(field[-1] + 1 for field in self.by_field)])))
        for field, rewards in self.by_field.items():
            if leader in field:
                totals = np.array([rewards.counts, rewards.sums])
                own[:, field] += totals
                leaders[:, field] += totals[:, [field.index(leader)]]
        with np.errstate(invalid="ignore"):
            means, then = own[1] / own[0], leaders[1] / leaders[0]
        level = np.where(leaders[0] == own[0, leader], 0, means[leader] - then)
        known = np.clip(means + level, 0, 1)[:arms].tolist()
        return [None if isnan(mean) else mean for mean in known]
