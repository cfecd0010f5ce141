"""An agent's record of its pulls in logical time, from which the coordinator computes regret."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import numpy as np

from meshbandit._base import limits
from meshbandit._mesh.messages import Checkpoint
from meshbandit._stats import Flags, Integers

_STEPS = (10, 12, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90)
_SLOTS = sorted({step * 10**power // 10 for power in range(14) for step in _STEPS})


def checkpoints(horizon: int) -> list[int]:
    """The slots at which regret is recorded: twelve to a decade, and the horizon.

    >>> checkpoints(22)[-5:]
    [10, 12, 15, 20, 22]
    """
    return [*_SLOTS[: bisect_right(_SLOTS, horizon - 1)], horizon]


def in_arm_order(counts: Integers, slots: Integers | int) -> Integers:
    """What has been pulled after some slots of a batch that goes through the arms in order."""
    before = np.cumsum(counts, axis=-1) - counts
    pulled: Integers = np.clip(np.expand_dims(slots, -1) - before, 0, counts)
    return pulled


def in_turn(among: Flags, start: Integers | int, slots: Integers | int) -> Integers:
    """What is pulled in some slots from ``start`` on, when some arms take turns by the slot."""
    size = among.sum(axis=-1, keepdims=True)
    first = np.expand_dims(start, -1) + size - np.cumsum(among, axis=-1)
    pulled: Integers = ((first + np.expand_dims(slots, -1)) // size - first // size) * among
    return pulled


class PullCounter:
    """Counts pulls up to the horizon, and marks the counts at each checkpoint.

    Where sites have unequal weights, ``rate`` is the share of the slots in which this one pulls.
    """

    def __init__(self, arms: int, horizon: int | None) -> None:
        self.horizon = horizon or limits.HORIZON
        self.slot = 0
        self.rate = 1.0
        self.epoch = 0
        self.marks: list[Checkpoint] = []
        self._pulls: Integers = np.zeros(arms, np.int64)
        self._next_mark = 1
        # A round that repeats is only counted, and added to the pulls when something needs them.
        self._round: Integers = self._pulls[:0]
        self._repeats = 0

    @property
    def pulls(self) -> Integers:
        if self._repeats:
            self._pulls[self._round] += self._repeats
            self._repeats = 0
        return self._pulls

    def pull_round(self, arms: Integers) -> None:
        """One pull of each of these arms, in order."""
        if arms is self._round and self.slot + len(arms) < self._next_mark:
            self._repeats += 1
            self.slot += len(arms)
            return
        self._advance(len(arms), lambda slots: np.bincount(arms[:slots], None, len(self._pulls)))
        self._round = arms

    def pull_batch(self, counts: Integers) -> None:
        self._advance(int(counts.sum()), lambda slots: in_arm_order(counts, slots))

    def pull_over(self, slots: int, counts: Integers) -> None:
        """These pulls, spread over this many slots."""
        total = int(counts.sum())
        self._advance(slots, lambda done: in_arm_order(counts, total * done // slots))

    def wait_until(self, slot: int, leader: int | None) -> Integers:
        """Fill the time with pulls of the leader, or of each arm in turn. Returns those pulls."""
        arms = np.arange(len(self._pulls))
        return self.take_turns(slot, arms >= 0 if leader is None else arms == leader)

    def take_turns(self, slot: int, among: Flags) -> Integers:
        """Fill the time with pulls of these arms in turn. Returns those pulls."""
        before, start = self.pulls.copy(), self.slot
        self._advance(slot - start, lambda slots: in_turn(among, start, self._due(slots)))
        return self._pulls - before

    def begin_epoch(self, epoch: int) -> None:
        self.marks.append(self._checkpoint(self.pulls))
        self.epoch = epoch

    def closed(self, leader: int | None) -> list[Checkpoint]:
        """The marks up to now or, given the arm that is played from now on, up to the horizon."""
        copy = PullCounter(len(self._pulls), self.horizon)
        copy.restore(self.position(), list(self.marks))
        copy.rate = self.rate
        if leader is not None:
            copy.wait_until(self.horizon, leader)
        return [*copy.marks, copy._checkpoint(copy.pulls)]

    def position(self) -> Any:
        return self.epoch, self._pulls.tobytes(), self._round.tobytes(), self._repeats, self.slot

    def restore(self, position: Any, marks: list[Checkpoint]) -> None:
        self.epoch, pulls, arms, self._repeats, self.slot = position
        self._pulls = np.frombuffer(pulls, np.int64).copy()
        self._round = np.frombuffer(arms, np.int64)
        self.marks = marks
        self._aim()

    def _advance(self, slots: int, pulled_after: Callable[[int], Integers]) -> None:
        start, pulls = self.slot, self.pulls
        end = min(start + slots, self.horizon)
        if end <= start:
            return
        while self.slot < end and self._next_mark <= end:
            self.slot = self._next_mark
            self.marks.append(self._checkpoint(pulls + pulled_after(self.slot - start)))
            self._aim()
        self.slot = end
        pulls += pulled_after(end - start)

    def _due(self, slots: int) -> int:
        return slots if self.rate == 1 else round(slots * self.rate)

    def _checkpoint(self, pulls: Integers) -> Checkpoint:
        return Checkpoint(self.epoch, pulls.tolist(), None if self.rate == 1 else self.slot)

    def _aim(self) -> None:
        self._next_mark = min(_SLOTS[bisect_right(_SLOTS, self.slot)], self.horizon)
