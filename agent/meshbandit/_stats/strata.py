"""One site's finished log, as moments by stratum and arm. No cell is empty."""

import numpy as np

from meshbandit._stats.arrays import Floats
from meshbandit._stats.moments import Moments


def stratified_means(log: Moments) -> Floats:
    """By arm. Each stratum counts as much as it has visitors, of all arms together."""
    means: Floats = np.average(log.sums / log.counts, 0, log.counts.sum(axis=1))
    return means


def pack_strata(log: Moments) -> Floats:
    """A row for each arm, with the three numbers of one stratum after those of another."""
    by_arm: Floats = np.stack((log.counts.T, log.sums.T, log.squares.T), axis=-1)
    return by_arm.reshape(len(by_arm), -1)


def unpack_strata(packed: Floats) -> Moments:
    return Moments(*packed.reshape(len(packed), -1, 3).T)
