"""Fills a policy's plans from live choices, whose rewards come late, twice or never.

A choice that counts takes its place in its arm's queue when it is made, and plans consume each
queue from the front. So which rewards enter an estimate cannot depend on how fast they come.

Arms are given out in random order. In turns, two experiments that start together would fall into
step, and one would inherit the other's effect.
"""

from collections import deque
from collections.abc import Collection
from hashlib import blake2b
from itertools import islice
from math import inf
from random import Random

import msgspec
import numpy as np

from meshbandit._base import LeftOutCause, limits
from meshbandit._serving.sampler import Outcome, Pick, Sampler, SamplerHost
from meshbandit._serving.sources import Source
from meshbandit._stats import Floats, Integers, LeftOut, Moments

_PENDING, _LOST = -1.0, -2.0
_HAND = 256  # How many of the arms that a plan needs are drawn at a time.


class Sample(msgspec.Struct, array_like=True, gc=False):
    """A counted choice in its arm's queue. The value is -1 while awaited, and -2 if missing."""

    serial: int
    value: float = _PENDING


class OpenPlan(msgspec.Struct, forbid_unknown_fields=True):
    """The samples of each arm that the learner still wants, and the totals of those it has got."""

    wanted: list[int]
    sums: list[float]
    squares: list[float]


class PlanFillerState(msgspec.Struct, forbid_unknown_fields=True):
    """All that a journal holds of a plan filler."""

    queues: list[list[Sample]]
    plan: OpenPlan | None
    left_out: LeftOut = msgspec.field(default_factory=LeftOut)
    settled: dict[int, int] = {}  # By arm, the counted choices that ``left_out`` is about.


class Wanted(msgspec.Struct, tag="wanted", array_like=True):
    """The learner asks for this many samples of each arm."""

    counts: list[int]


class Taken(msgspec.Struct, tag="taken", array_like=True):
    """The learner has taken its plan's totals, or given the plan up."""


class PlanFiller(Sampler, Source):
    """The sampler of the policies that ask each site for a set number of samples of each arm."""

    State = PlanFillerState
    Event = Wanted | Taken
    renews_windows = assumes_no_drift = True

    def __init__(
        self, host: SamplerHost, arms: int, secret: bytes = b"", *, is_private: bool = False
    ) -> None:
        """A private site's picks do not depend on how soon rewards come.

        If they did, so would its spare samples, and with them the time of its next report.
        """
        super().__init__(host, arms)
        self._secret, self._is_private = secret, is_private
        self._counted = [Pick(arm, True, weight=1.0) for arm in range(arms)]
        self._uncounted = [Pick(arm, False) for arm in range(arms)]
        self._owing: set[int] = set()
        self.needed_at = -inf  # When the latest choice was made that a plan was waiting for.
        self.restore(PlanFillerState([[] for _ in range(arms)], None))

    def guide(self, leader: int | None, ahead: list[int], is_learning: bool) -> None:
        super().guide(leader, ahead, is_learning)
        self.winner = None if is_learning else leader

    def pick(self, serial: int, room: float) -> Pick:
        """An arm that the plan needs, else the best use of the wait."""
        has_room = room and self._queued < limits.PENDING_CHOICES
        if has_room and (owed := self._owed_arm(serial)) is not None:
            return self._counted[owed]
        # Half of each bound is kept for choices that a plan needs, so that waiting never blocks it.
        can_count = room > 0.5 and self.is_learning and self._queued < limits.PENDING_CHOICES // 2
        if can_count and (self._unfilled or self._is_private) and self.ahead:
            arm = self.ahead[self._draw(serial, len(self.ahead))]
            if self._has_room_for(arm):
                return self._counted[arm]
        arm = self._draw(serial, self.arms) if self.leader is None else self.leader
        if can_count and self._has_room_for(arm):
            return self._counted[arm]
        return self._uncounted[arm]

    def _owed_arm(self, serial: int) -> int | None:
        """An arm of which the plan needs more choices, with a chance that follows how many."""
        hand, wanted, usable = self._hand, self._plan.wanted, self._usable
        while hand and wanted[hand[-1]] <= usable[hand[-1]]:
            hand.pop()
        if not hand and self._owing:
            owed = self.owed_by_arm()
            self._owing = set(owed)
            if len(owed) < 2:
                return next(iter(owed), None)
            random = Random(self._secret + serial.to_bytes(8))
            hand += random.sample(list(owed), min(sum(owed.values()), _HAND), counts=owed.values())
        return hand.pop() if hand else None

    def _draw(self, serial: int, among: int) -> int:
        """It follows from the site's secret, so that nobody else can predict it."""
        digest = blake2b(self._secret + serial.to_bytes(8), digest_size=8).digest()
        return int.from_bytes(digest) % among

    def _has_room_for(self, arm: int) -> bool:
        if self._is_private:  # The queue also holds the plan's samples, until their rewards come.
            return self._usable[arm] - self._plan.wanted[arm] < limits.SPARE_SAMPLES
        return len(self._queues[arm]) < limits.SPARE_SAMPLES

    def uncounted(self, arm: int) -> Pick:
        return self._uncounted[arm]

    def arms_in_play(self) -> Collection[int]:
        return range(self.arms) if self.winner is None else (self.winner,)

    def on_chosen(self, serial: int, pick: Pick, time: float) -> None:
        sample = self._awaited[serial] = Sample(serial)
        self._queues[pick.arm].append(sample)
        self._queued += 1
        self._usable[pick.arm] += 1
        if self._usable[pick.arm] <= self._plan.wanted[pick.arm]:
            self.needed_at = time

    def on_settled(self, serial: int, pick: Pick, reward: float | None, outcome: Outcome) -> None:
        arm = pick.arm
        self._awaited.pop(serial).value = _LOST if reward is None else reward
        if reward is None:
            self._usable[arm] -= 1
            if self._plan.wanted[arm]:
                self._owing.add(arm)
        self._settled[arm] = self._settled.get(arm, 0) + 1
        self._fold(arm)

    def on_left_out(self, pick: Pick, cause: LeftOutCause, amount: float) -> None:
        self._left_out.add(pick.arm, cause, amount)

    def left_out(self) -> LeftOut:
        if not self._left_out:
            return LeftOut()
        counts = [self._settled.get(arm, 0) for arm in range(self.arms)]
        return self._left_out.divided(np.array(counts))

    @property
    def is_ready(self) -> bool:
        return self._has_plan and not self._unfilled

    def owed(self) -> int:
        return sum(self.owed_by_arm().values())

    def owed_by_arm(self) -> dict[int, int]:
        """The arms of which the plan needs more choices, and how many."""
        owed = {arm: self._plan.wanted[arm] - self._usable[arm] for arm in sorted(self._owing)}
        return {arm: count for arm, count in owed.items() if count > 0}

    def awaited(self) -> int:
        return sum(
            sample.value == _PENDING
            for queue, wanted in zip(self._queues, self._plan.wanted, strict=True)
            for sample in islice((each for each in queue if each.value != _LOST), wanted)
        )

    def totals(self, counts: Integers) -> Moments | None:
        if not self._has_plan:
            self.change(Wanted(counts.tolist()))
        if self._unfilled:
            return None
        totals = Moments.of(counts, self._plan.sums, self._plan.squares)
        self.change(Taken())
        return totals

    def each(self, arms: Integers) -> Floats | None:
        totals = self.totals(np.bincount(arms, minlength=self.arms))
        return None if totals is None else totals.sums[arms]

    def spare(self) -> Integers:
        return np.maximum(np.subtract(self._usable, self._plan.wanted), 0)

    def abandon(self) -> None:
        self.change(Taken())

    def apply(self, event: Wanted | Taken) -> None:
        zeros = [0.0] * self.arms
        self._follow(
            OpenPlan([*event.counts], zeros, [*zeros]) if isinstance(event, Wanted) else None
        )
        for arm in self._owing:
            self._fold(arm)

    @property
    def size(self) -> int:
        return self._queued

    def snapshot(self) -> PlanFillerState:
        queues = [list(queue) for queue in self._queues]
        return PlanFillerState(
            queues, self._plan if self._has_plan else None, self._left_out, self._settled
        )

    def restore(self, state: PlanFillerState) -> None:
        self._queues = [deque(queue) for queue in state.queues]
        self._queued = sum(map(len, state.queues))
        self._usable = [sum(each.value != _LOST for each in queue) for queue in state.queues]
        self._awaited = {
            each.serial: each for queue in state.queues for each in queue if each.value == _PENDING
        }
        self._left_out, self._settled = state.left_out, state.settled
        self._follow(state.plan)

    def _follow(self, plan: OpenPlan | None) -> None:
        self._has_plan = plan is not None
        self._plan = plan or OpenPlan([0] * self.arms, [0.0] * self.arms, [0.0] * self.arms)
        self._unfilled = sum(self._plan.wanted)
        # The arms of which the plan may need more choices.
        self._owing = {arm for arm, count in enumerate(self._plan.wanted) if count}
        self._hand: list[int] = []

    def _fold(self, arm: int) -> None:
        """Move rewards from the front of an arm's queue into the plan's sums."""
        queue, plan = self._queues[arm], self._plan
        while queue:
            value = queue[0].value
            if value != _LOST:
                if value == _PENDING or not plan.wanted[arm]:
                    return
                plan.sums[arm] += value
                plan.squares[arm] += value * value
                plan.wanted[arm] -= 1
                self._usable[arm] -= 1
                self._unfilled -= 1
            queue.popleft()
            self._queued -= 1
