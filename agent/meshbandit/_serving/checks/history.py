"""Keeps enough of a site's rewards to compare the recent ones with the earlier ones.

It holds each arm's totals, and what they were at some earlier moments, the marks. Subtracting the
two gives the totals since a mark.

Rewards are taken in the order of their choices. In the order of their arrival, purchases that are
reported at once and zeros that wait out the window would look like a change.
"""

from bisect import bisect_right
from operator import attrgetter

from msgspec import Struct

from meshbandit._storage import Schema

_LEAST_STRETCH = 128  # Choices. Stretches grow when many are open, so that they stay few.
_OPEN_STRETCHES = 64
_REWARDS_OF_AN_ARM = 8  # On average, at least this many lie between two marks.
_first_serial = attrgetter("first_serial")


class ChoiceBlock(Struct, array_like=True):
    """Consecutive choices. They are added together, when they and all before have settled."""

    first_serial: int
    end: int
    sums: dict[int, list[float]]  # By arm: the number of rewards, their sum and that of squares.


class ArmHistory(Struct, array_like=True, frozen=True, gc=False):
    """Some rewards of one arm. Each deviation is from the mean of the stretches before its own."""

    count: float = 0.0
    total: float = 0.0
    deviations: float = 0.0  # Squared, and added up.

    def plus(self, count: float, total: float, squares: float) -> "ArmHistory":
        centre = self.total / self.count if self.count else 0.5
        deviations = max(0.0, squares - 2 * centre * total + count * centre * centre)
        return ArmHistory(self.count + count, self.total + total, self.deviations + deviations)


NO_REWARDS = ArmHistory()


class RewardHistory(Schema):
    """Its fields are its stored state. Marks are numbered from 1."""

    stretches: list[ChoiceBlock] = []  # Those that have not been added to the totals.  # noqa: RUF012
    end: int = 0  # Of the last stretch. The choice with this serial number begins the next.
    totals: dict[int, ArmHistory] = {}  # noqa: RUF012
    marks: dict[int, dict[int, ArmHistory]] = {}  # noqa: RUF012
    last_mark: int = 0
    since_mark: float = 0.0  # Rewards.
    pinned_mark: int | None = None  # It is kept however old it gets.
    untested: set[int] = set()  # The arms with new rewards.  # noqa: RUF012

    @property
    def size(self) -> int:
        """Roughly how many items it holds."""
        return len(self.totals) * (len(self.marks) + len(self.stretches))

    def begin_stretch(self, serial: int, settled_below: int) -> None:
        """Call it before the first choice at or past ``end``."""
        self.catch_up(settled_below)
        self.end = serial + max(_LEAST_STRETCH, (serial - settled_below) // _OPEN_STRETCHES)
        self.stretches.append(ChoiceBlock(serial, self.end, {}))

    def add(self, serial: int, arm: int, reward: float) -> None:
        stretch = self.stretches[-1]
        if serial < stretch.first_serial:
            stretch = self.stretches[bisect_right(self.stretches, serial, key=_first_serial) - 1]
        sums = stretch.sums.get(arm)
        if sums is None:
            sums = stretch.sums[arm] = [0.0, 0.0, 0.0]
        sums[0] += 1.0
        if reward:
            sums[1] += reward
            sums[2] += reward * reward

    def catch_up(self, settled_below: int) -> None:
        """Add the stretches in which no choice waits. When that is done changes no total."""
        totals = self.totals
        while self.stretches and self.stretches[0].end <= settled_below:
            if self.since_mark > _REWARDS_OF_AN_ARM * len(totals):
                self._mark()
            for arm, sums in self.stretches.pop(0).sums.items():
                totals[arm] = totals.get(arm, NO_REWARDS).plus(*sums)
                self.since_mark += sums[0]
                self.untested.add(arm)

    def _mark(self) -> None:
        """The further back, the fewer marks are kept: about two for each doubling of the age."""
        last = self.last_mark = self.last_mark + 1
        self.marks[last], self.since_mark = dict(self.totals), 0.0
        # A mark is kept for four times as long as the greatest power of two that divides it.
        old = last - 4 * (last & -last)
        if old != self.pinned_mark:
            self.marks.pop(old, None)

    def pin(self, mark: int | None) -> None:
        """Keep this mark in place of the one that was pinned, which goes if its time is over."""
        earlier, self.pinned_mark = self.pinned_mark, mark
        if earlier and earlier != mark and earlier + 4 * (earlier & -earlier) <= self.last_mark:
            self.marks.pop(earlier, None)
