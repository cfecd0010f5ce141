"""One site's finished log, as moments by stratum and arm. No cell is empty."""

from typing import NamedTuple

import numpy as np

from meshbandit._stats.arrays import Floats
from meshbandit._stats.moments import Moments

LARGEST_EXCESS = 1e12  # In widths of the range. Of a visitor's value, no more is counted.


def stratified_means(log: Moments) -> Floats:
    """By arm. Each stratum counts as much as it has visitors, of all arms together."""
    means: Floats = np.average(log.sums / log.counts, 0, log.counts.sum(axis=1))
    return means


class SiteLog(NamedTuple):
    """Values are in [0, 1], and larger is better.

    >>> log = SiteLog.of(Moments.of([[4, 5]], [[1, 2]], [[1, 2]]))
    >>> SiteLog.unpack(log.pack()).metrics[0].sums.tolist()
    [[1.0, 2.0]]
    """

    metrics: tuple[Moments, ...]  # They are of the same visitors, and the first decides.
    # By metric, side and arm: the mean of what clipping took off above 1, and added below 0.
    excess: Floats
    segments: tuple[Moments, ...] = ()  # Of the first metric. One that is absent has no stratum.

    @classmethod
    def of(cls, rewards: Moments) -> "SiteLog":
        return cls((rewards,), np.zeros((1, 2, rewards.counts.shape[1])))

    def pack(self) -> Floats:
        """A row for each arm: the sizes, the excess, and then three numbers for each stratum."""
        tables, arms = (*self.metrics, *self.segments), self.excess.shape[-1]
        sizes = [len(self.metrics), len(self.segments), *(len(each.counts) for each in tables)]
        cells = (np.stack((each.counts, each.sums, each.squares), axis=1) for each in tables)
        blocks = (np.repeat(sizes, arms), self.excess, *cells)
        return np.concatenate([block.reshape(-1, arms) for block in blocks]).T

    @classmethod
    def unpack(cls, packed: Floats) -> "SiteLog":
        """Raises ValueError for numbers that no log packs to."""
        arms, length = packed.shape
        if length < 2 or not (packed.min() >= 0 and packed.max() <= 2**53):
            raise ValueError("these are not the numbers of a log")
        metrics, segments = map(int, packed[0, :2])
        ends = np.cumsum([2, metrics + segments, 2 * metrics])
        _, sizes, excess, rest = np.split(packed.T, ends)
        strata = sizes[:, 0].astype(np.int64)
        cells = rest.reshape(-1, 3, arms)
        if not metrics or not len(cells) or not strata[0] or sum(strata.tolist()) != len(cells):
            raise ValueError("the sizes do not fit the log")
        tables = [Moments(*each.swapaxes(0, 1)) for each in np.split(cells, strata.cumsum()[:-1])]
        if (cells[:, 1:].max(axis=1).clip(1) > cells[:, 0]).any() or not all(
            np.array_equal(each.counts, tables[0].counts) for each in tables[:metrics]
        ):
            raise ValueError("the sums do not fit the visitors")
        return cls((*tables[:metrics],), excess.reshape(metrics, 2, arms), (*tables[metrics:],))
