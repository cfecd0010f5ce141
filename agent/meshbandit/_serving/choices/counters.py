"""Counts what became of each arm's choices, and how far unrecorded values would move its mean."""

from meshbandit._mesh.messages import RewardCounts
from meshbandit._serving.choices.records import Record
from meshbandit._storage import Schema


class Measured(Record):
    """One arm's rewards as they were recorded, and what the range left out of them."""

    count: int = 0
    total: float = 0.0
    refused_count: int = 0
    left_out: float = 0.0  # The refused rewards, and what was clipped off the others.

    @property
    def mean(self) -> float:
        return self.total / self.count if self.count else 0.0

    @property
    def shift(self) -> float:
        """The mean of all that was measured, less the mean of what was recorded."""
        if not self.count:
            return 0.0
        measured = (self.total + self.left_out) / (self.count + self.refused_count)
        return measured - self.total / self.count


class Counters(Schema):
    """``counts`` goes into reports. ``measured`` stays at the site."""

    counts: RewardCounts
    measured: list[Measured]

    def resize(self, arms: int) -> None:
        self.counts = self.counts.with_arms(arms)
        self.measured += [Measured() for _ in range(arms - len(self.measured))]

    def report(self) -> RewardCounts:
        """A copy, which later choices leave as it is."""
        counts = self.counts.with_arms(len(self.measured))
        counts.shift = [e.shift if e.left_out or e.refused_count else 0.0 for e in self.measured]
        return counts
