"""One site's finished log, added up. It is all that a count of the whole log needs."""

from dataclasses import dataclass

import numpy as np

from meshbandit._stats.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Summed:
    """Rewards in [0, 1], added up by stratum and arm. No cell is empty."""

    visitors: Integers
    sums: Floats
    squares: Floats

    @property
    def means(self) -> Floats:
        """By arm. Each stratum counts as much as it has visitors, of all arms together."""
        means: Floats = np.average(self.sums / self.visitors, 0, self.visitors.sum(axis=1))
        return means

    def packed(self) -> Floats:
        """A row for each arm, with the three numbers of one stratum after those of another."""
        by_arm: Floats = np.stack((self.visitors.T, self.sums.T, self.squares.T), axis=-1)
        return by_arm.reshape(len(by_arm), -1)

    @classmethod
    def unpack(cls, packed: Floats) -> "Summed":
        visitors, sums, squares = packed.reshape(len(packed), -1, 3).T
        return cls(visitors.astype(np.int64), sums, squares)
