"""One site's own means, with each arm compared over the periods in which it was tried.

Plain averages would not do. A dropped arm's would be of earlier weeks than the winner's, and any
change in the level of the rewards would pass for a difference between them.
"""

from math import isnan

import numpy as np
from msgspec import Struct

from meshbandit._policies.split.period import Allocation
from meshbandit._stats import Floats, Integers


class SiteMeans(Struct, forbid_unknown_fields=True):
    """Totals for each set of arms that were tried together, with a column for each of those.

    The rows are the number and the sum of the rewards. Each counts 1/share times, so that every
    request weighs the same whatever the shares were.

    >>> from meshbandit._policies.split.packing import pack
    >>> own = SiteMeans()
    >>> own.add(Allocation(pack([0.5, 0.5])), np.array([10, 10]), np.array([4.0, 2.0]))
    >>> own.add(Allocation(pack([1.0, 0.0])), np.array([500, 0]), np.array([50.0, 0.0]))
    >>> own.means(leader=0, arms=2)
    [0.4, 0.2]
    """

    by_field: dict[tuple[int, ...], Floats] = {}

    def add(self, allocation: Allocation, counts: Floats | Integers, sums: Floats) -> None:
        field = np.flatnonzero(allocation.shares)
        if len(field) > 1 and counts.any() and not allocation.is_decided:
            key, totals = tuple(field.tolist()), np.array([counts[field], sums[field]], float)
            totals /= allocation.shares[field]
            self.by_field[key] = totals + self.by_field.get(key, 0.0)

    def means(self, leader: int, arms: int) -> list[float | None]:
        """The leader's mean, and that plus each arm's lead over it in their common periods."""
        own, leaders = np.zeros((2, 2, max([arms, *(field[-1] + 1 for field in self.by_field)])))
        for field, totals in self.by_field.items():
            if leader in field:
                own[:, field] += totals
                leaders[:, field] += totals[:, [field.index(leader)]]
        with np.errstate(invalid="ignore"):
            means, then = own[1] / own[0], leaders[1] / leaders[0]
        level = np.where(leaders[0] == own[0, leader], 0, means[leader] - then)
        known = np.clip(means + level, 0, 1)[:arms].tolist()
        return [None if isnan(mean) else mean for mean in known]
