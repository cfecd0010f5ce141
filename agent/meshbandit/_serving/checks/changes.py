"""Notices that an arm's rewards at this site have changed.

The history cuts the arm's rewards in two at each of its marks. If the mean has never changed, the
confidence intervals of both parts contain it, so two intervals that do not meet prove a change.
The intervals hold at all times at once, so looking more often adds no false alarms.
docs/guarantees.md has the proof.
"""

from collections.abc import Collection
from math import log

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from meshbandit._mesh.messages import RewardChange
from meshbandit._serving.checks.history import NO_REWARDS, RewardHistory
from meshbandit._stats import Floats, confidence

FALSE_ALARMS = 0.001  # The chance of any false alarm at one site, however long it runs.


class _Parts(Struct):
    """One arm's totals on one side of each mark."""

    count: Floats
    total: Floats
    deviations: Floats

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.count, 1)

    def interval(self, threshold: float) -> tuple[Floats, Floats]:
        """It is 0 to 1 where there are no rewards."""
        count = np.maximum(self.count, 1)
        total = np.clip(self.total, 0, count)
        low, high = confidence.bernoulli_interval(total, total, count, threshold)
        radius = confidence.bernstein_radius(np.maximum(self.deviations, 0), count, threshold)
        low, high = np.maximum(low, self.mean - radius), np.minimum(high, self.mean + radius)
        return np.where(self.count, low, 0), np.where(self.count, high, 1)


class ChangeTest:
    """One look at a history. ``error`` is shared among all arms, marks and kinds of interval."""

    def __init__(self, history: RewardHistory, arms: int, error: float = FALSE_ALARMS) -> None:
        self._history, self._marks = history, list(history.marks)
        self._earlier_threshold = log(4 * arms / error)
        # Mark m may use the share 1/(m(m+1)) of the error. The last mark's is the smallest.
        last = max(history.last_mark, 1)
        self._recent_threshold = self._earlier_threshold + log(last * (last + 1))

    def change(self, arm: int) -> RewardChange | None:
        """The clearest change in an arm's rewards, for better or worse, if any is proved."""
        earlier, recent = self._cut(arm)
        if not _may_differ(earlier, recent).any():
            return None
        low, high = earlier.interval(self._earlier_threshold)
        recent_low, recent_high = recent.interval(self._recent_threshold)
        apart = np.maximum(low - recent_high, recent_low - high)
        return _change(arm, earlier, recent, int(apart.argmax())) if apart.max() > 0 else None

    def fall(self, leader: int, in_play: Collection[int]) -> tuple[RewardChange, int] | None:
        """A fall that has taken the leader below an arm that it used to beat here, and its mark.

        While others are being tried, they are measured over the same choices as the leader, so
        that a fall of all arms is no alarm. After that, only their earlier rewards are known.
        """
        earlier, recent = self._cut(leader)
        may_have_fallen = _may_differ(earlier, recent) & (recent.mean < earlier.mean)
        if not may_have_fallen.any():
            return None
        are_tried = bool(set(in_play) - {leader})
        suspects = []
        for rival in set(in_play if are_tried else self._history.totals) - {leader}:
            before, since = self._cut(rival)
            level = since if are_tried else _Parts(*np.add(astuple(before), astuple(since)))
            has_passed = (before.mean < earlier.mean) & (level.mean > recent.mean)
            if (where := may_have_fallen & has_passed).any():
                suspects.append((level.mean[where].max(), rival, level, where))
        if not suspects:
            return None
        _, rival, level, where = max(suspects, key=lambda each: each[:2])
        earlier_low, _ = earlier.interval(self._earlier_threshold)
        rival_low, _ = level.interval(self._recent_threshold)
        _, recent_high = recent.interval(self._recent_threshold)
        below = np.minimum(earlier_low, rival_low) - recent_high
        place = int(np.where(where, below, -1).argmax())
        if not (where[place] and below[place] > 0):
            return None
        change, mean = _change(leader, earlier, recent, place), float(level.mean[place])
        fall = replace(change, rival=rival, rival_mean=mean, is_rival_tried=are_tried)
        return fall, self._marks[place]

    def _cut(self, arm: int) -> tuple[_Parts, _Parts]:
        """The arm's totals before each mark, and since."""
        history = self._history
        marked = [astuple(each.get(arm, NO_REWARDS)) for each in history.marks.values()]
        before = np.array(marked).reshape(-1, 3)
        return _Parts(*before.T), _Parts(*(astuple(history.totals.get(arm, NO_REWARDS)) - before).T)


def _may_differ(earlier: _Parts, recent: _Parts) -> NDArray[np.bool_]:
    """Means within three standard errors are not worth the cost of the intervals."""
    distance = (recent.mean - earlier.mean) ** 2 * earlier.count * recent.count
    return distance > 9 * (earlier.deviations + recent.deviations)


def _change(arm: int, earlier: _Parts, recent: _Parts, place: int) -> RewardChange:
    means = float(earlier.mean[place]), float(recent.mean[place])
    return RewardChange(arm, *means, round(recent.count[place]))
