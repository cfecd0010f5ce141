"""Notices that an arm's rewards at this site have changed. docs/guarantees.md has the proof.

It cuts each arm's rewards in two at some marks. If the mean has never changed, the confidence
intervals of both parts contain it, so two intervals that do not meet prove a change.

Rewards are taken in the order of their choices. In the order of their arrival, purchases that are
reported at once and zeros that wait out the window would look like a change.
"""

from bisect import bisect_right
from math import log
from operator import attrgetter

import numpy as np
from msgspec import Struct

from meshbandit._numerics import confidence
from meshbandit._protocol import RewardChange
from meshbandit._state import Schema

FALSE_ALARMS = 0.001  # The chance of any false alarm at one site, however long it runs.

_LEAST_STRETCH = 64  # Choices. Stretches grow when many are open, so that they stay few.
_OPEN_STRETCHES = 64
_MARK_EVERY = 64  # Rewards of one arm.
_first_serial = attrgetter("first_serial")


class Stretch(Struct, array_like=True):
    """Consecutive choices. They enter the test together, when they and all before have settled."""

    first_serial: int
    end: int
    waiting: int
    totals: dict[int, list[float]]  # By arm: the number, the sum and the sum of squares.


class Totals(Struct, array_like=True, frozen=True):
    """Some rewards of one arm. Each deviation is from the mean of the stretches before its own."""

    count: float = 0.0
    total: float = 0.0
    deviations: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.count

    def since(self, earlier: "Totals") -> "Totals":
        deviations = max(0.0, self.deviations - earlier.deviations)
        return Totals(self.count - earlier.count, self.total - earlier.total, deviations)


class History(Schema):
    """All of an arm's rewards, and its totals at some earlier marks, which are numbered from 1."""

    totals: Totals = Totals()
    marks: dict[int, Totals] = {}  # noqa: RUF012

    def add(self, count: float, total: float, squares: float) -> None:
        before, last = self.totals, next(reversed(self.marks), 0)
        if before.count >= self.marks.get(last, Totals()).count + _MARK_EVERY:
            # The further back, the fewer marks are kept: about two for each doubling of the age.
            kept = self.marks.items()
            self.marks = {mark: at for mark, at in kept if last - mark < 4 * (mark & -mark)}
            self.marks[last + 1] = before
        centre = before.mean if before.count else 0.5
        deviations = max(0.0, squares - 2 * centre * total + count * centre**2)
        self.totals = Totals(
            before.count + count, before.total + total, before.deviations + deviations
        )


class ChangeTest(Schema):
    """Its fields are its stored state."""

    stretches: list[Stretch] = []  # noqa: RUF012
    histories: dict[int, History] = {}  # noqa: RUF012
    untested: set[int] = set()  # The arms with new rewards.  # noqa: RUF012

    def on_chosen(self, serial: int) -> None:
        stretches = self.stretches
        if not stretches or serial >= stretches[-1].end:
            span = serial - stretches[0].first_serial if stretches else 0
            end = serial + max(_LEAST_STRETCH, span // _OPEN_STRETCHES)
            stretches.append(Stretch(serial, end, 0, {}))
            self._absorb()
        stretches[-1].waiting += 1

    def on_settled(self, serial: int, arm: int, reward: float | None) -> None:
        stretch = self.stretches[-1]
        is_older = serial < stretch.first_serial
        if is_older:
            stretch = self.stretches[bisect_right(self.stretches, serial, key=_first_serial) - 1]
        stretch.waiting -= 1
        if reward is not None:
            totals = stretch.totals.get(arm)
            if totals is None:
                totals = stretch.totals[arm] = [0.0, 0.0, 0.0]
            totals[0] += 1
            totals[1] += reward
            totals[2] += reward * reward
        if is_older and not stretch.waiting:
            self._absorb()

    def find(self, arms: int, error: float = FALSE_ALARMS) -> list[RewardChange]:
        """The changes that new rewards prove. Calling it more often adds no false alarms."""
        threshold = log(4 * arms / error)
        found = [_clearest(arm, self.histories[arm], threshold) for arm in sorted(self.untested)]
        self.untested.clear()
        return [change for change in found if change is not None]

    def _absorb(self) -> None:
        while len(self.stretches) > 1 and not self.stretches[0].waiting:
            for arm, totals in self.stretches.pop(0).totals.items():
                if arm not in self.histories:
                    self.histories[arm] = History()
                self.histories[arm].add(*totals)
                self.untested.add(arm)


def _clearest(arm: int, history: History, threshold: float) -> RewardChange | None:
    """The cut at which the intervals lie furthest apart, if they do at any."""
    best, widest = None, 0.0
    for mark, earlier in history.marks.items():
        recent = history.totals.since(earlier)
        spread = history.totals.deviations / history.totals.count
        if (recent.mean - earlier.mean) ** 2 <= 9 * spread * (1 / recent.count + 1 / earlier.count):
            continue  # Too close to be worth the cost of the intervals.
        low, high = _interval(earlier, threshold)
        recent_low, recent_high = _interval(recent, threshold + log(mark * (mark + 1)))
        if (apart := max(low - recent_high, recent_low - high)) > widest:
            best = RewardChange(arm, earlier.mean, recent.mean, round(recent.count))
            widest = apart
    return best


def _interval(totals: Totals, threshold: float) -> tuple[float, float]:
    count, total, deviations = np.array([[totals.count], [totals.total], [totals.deviations]])
    (low,), (high,) = confidence.bernoulli_interval(total, total, count, threshold)
    (radius,) = confidence.bernstein_radius(deviations, count, threshold)
    return max(low, totals.mean - radius), min(high, totals.mean + radius)
