"""Fills a policy's plans from live choices, whose rewards come late, twice or never.

A choice that counts takes its place in its arm's queue when it is made, and plans consume each
queue from the front. So which rewards enter an estimate cannot depend on how fast they come.

Every change is an event applied by one of the ``_on`` methods, which is also how a journal is
replayed.
"""

from collections import OrderedDict, deque
from itertools import islice
from math import inf, isfinite
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import InputError, Scale, limits
from meshbandit._numerics import Floats, Integers
from meshbandit._protocol import RewardCounts
from meshbandit._rewards.sources import Source
from meshbandit._state import Changes, dumps, loads

# Journals hold these numbers.
_CHOSEN, _REWARDED, _EXPIRED, _REFUSED, _WANTED, _TAKEN, _FAILED = range(7)
_UNTRACKED, _TRACKED, _COUNTED = range(3)
_PENDING, _LOST = -1.0, -2.0

_EVENTS_BEFORE_SNAPSHOT = 10_000


class _Entry(msgspec.Struct, gc=False):
    serial: int
    arm: int
    counted: bool
    deadline: float
    value: float = _PENDING


class Ledger(Source):
    def __init__(
        self,
        arms: int,
        scale: Scale,
        *,
        clip: bool = False,
        window_seconds: float = inf,
        default_reward: float | None = None,
        journalled: bool = False,
    ) -> None:
        self._arms, self._scale, self._clip = arms, scale, clip
        self._window_seconds = window_seconds
        self._default = _LOST if default_reward is None else scale.to_unit(default_reward)
        self.counts = RewardCounts(*([0] * arms for _ in RewardCounts.__struct_fields__))
        self.serial = 0  # Of the next choice.
        self.unfilled = 0  # Rewards that the current plan still lacks.
        self._pending: OrderedDict[int, _Entry] = OrderedDict()
        self._queues: list[deque[_Entry]] = [deque() for _ in range(arms)]
        self._queued = 0
        self._usable = [0] * arms  # Queued and not lost.
        self._wanted = [0] * arms
        self._has_plan = False
        self._sums, self._squares = [0.0] * arms, [0.0] * arms
        self._owing: deque[int] = deque()  # Arms of which the plan may need more choices.
        self._leader: int | None = None
        self._ahead: list[int] = []
        self._is_learning = True
        self._events: list[Any] | None = [] if journalled else None
        self._logged = 0

    @property
    def pending(self) -> int:
        return len(self._pending)

    @property
    def is_filled(self) -> bool:
        return self._has_plan and not self.unfilled

    def owed(self) -> int:
        """How many more choices the current plan needs."""
        return sum(max(0, self._wanted[arm] - self._usable[arm]) for arm in self._owing)

    def awaited(self) -> int:
        """How many rewards the current plan waits for, of choices that have been made."""
        return sum(
            entry.value == _PENDING
            for queue, wanted in zip(self._queues, self._wanted, strict=True)
            for entry in islice((each for each in queue if each.value != _LOST), wanted)
        )

    def retire(self) -> None:
        """The run is over: serve only the leader, and keep no events for a journal that is gone."""
        self._is_learning, self._events = False, None
        self._on_taken()

    def guide(self, leader: int | None, ahead: list[int], is_learning: bool) -> None:
        self._leader, self._ahead, self._is_learning = leader, ahead, is_learning

    def choose(self, now: float) -> tuple[int, int]:
        """A serial number and an arm: one that the plan needs, else the best use of the wait."""
        owing = self._owing
        while owing and self._wanted[owing[0]] <= self._usable[owing[0]]:
            owing.popleft()
        if (
            owing
            and self._queued < limits.PENDING_CHOICES
            and len(self._pending) < limits.PENDING_CHOICES
        ):
            arm, kind = owing[0], _COUNTED
            owing.rotate(-1)
        else:
            arm, kind = self._while_waiting()
        if self._events is not None:
            self._events.append((_CHOSEN, arm, kind))
        self._on_chosen(arm, kind, now + self._window_seconds)
        return self.serial - 1, arm

    def _while_waiting(self) -> tuple[int, int]:
        # Half of each bound is kept for choices that a plan needs, so that waiting never blocks it.
        can_track = len(self._pending) < limits.PENDING_CHOICES // 2
        can_count = can_track and self._is_learning and self._queued < limits.PENDING_CHOICES // 2
        if can_count and self.unfilled and self._ahead:
            arm = self._ahead[self.serial % len(self._ahead)]
            if len(self._queues[arm]) < limits.SPARE_SAMPLES:
                return arm, _COUNTED
        arm = self.serial % self._arms if self._leader is None else self._leader
        if can_count and len(self._queues[arm]) < limits.SPARE_SAMPLES:
            return arm, _COUNTED
        return arm, _TRACKED if can_track else _UNTRACKED

    def reward(self, serial: int, value: float) -> bool:
        """Record a reward in the user's units. False if the choice no longer waits for one."""
        scale, entry, clipped = self._scale, self._pending.get(serial), 0
        if not scale.low <= value <= scale.high:
            if not (self._clip and isfinite(value)):
                if entry is not None:
                    self._apply(_REFUSED, entry.arm)
                raise InputError(f"the reward {value!r} is outside the range {scale}")
            clipped = -1 if scale.to_unit(value) < 0 else 1
            value = min(max(value, scale.low), scale.high)
        if entry is None:
            return False
        unit = scale.to_unit(value)
        if self._events is not None:
            self._events.append((_REWARDED, serial, unit, clipped))
        self._on_rewarded(serial, unit, clipped)
        return True

    def count_failure(self, arm: int) -> None:
        """A measurement gave nothing and is tried again. If the slow ones fail, that flatters."""
        self._apply(_FAILED, arm)

    def expire(self, now: float) -> None:
        """Give up on rewards that are past their window."""
        while self._pending:
            entry = next(iter(self._pending.values()))
            if entry.deadline > now:
                return
            self._apply(_EXPIRED, entry.serial, self._default)

    def totals(self, counts: Integers) -> tuple[Floats, Floats] | None:
        if not self._has_plan:
            self._apply(_WANTED, counts.tolist())
        if self.unfilled:
            return None
        totals = np.array(self._sums), np.array(self._squares)
        self._apply(_TAKEN)
        return totals

    def each(self, arms: Integers) -> Floats | None:
        totals = self.totals(np.bincount(arms, minlength=self._arms))
        return None if totals is None else totals[0][arms]

    def spare(self) -> Integers:
        return np.maximum(np.subtract(self._usable, self._wanted), 0)

    def abandon(self) -> None:
        self._apply(_TAKEN)

    def position(self) -> Any:
        """Nothing: the ledger's own events are stored in the same transaction as the node."""

    def seek(self, position: Any) -> None:
        """See ``position``."""

    def add_changes(self, changes: Changes) -> None:
        """Add the new events or, when the log has outgrown the state, the state in their place."""
        if not self._events:
            return
        self._logged += len(self._events)
        if self._logged > _EVENTS_BEFORE_SNAPSHOT + self._queued + len(self._pending):
            changes.parts["ledger"], changes.clears_events = self._snapshot(), True
            self._logged = 0
        else:
            changes.events.append(dumps(self._events))
        self._events.clear()

    def restore(self, snapshot: bytes | None, events: list[bytes], now: float) -> None:
        """Pending choices get a whole new window: their rewards could not arrive meanwhile."""
        deadline = now + self._window_seconds
        if snapshot is not None:
            self.serial, counts, entries, plan = loads(snapshot)
            self.counts = RewardCounts(*counts)
            for serial, arm, counted, value in entries:
                self._enter(_Entry(serial, arm, counted, deadline, value))
            self._has_plan, self._wanted, self._sums, self._squares = plan
            self.unfilled, self._owing = sum(self._wanted), deque(range(self._arms))
        for kind, *details in (event for batch in events for event in loads(batch)):
            self._logged += 1
            self._handlers[kind](self, *details, *([deadline] if kind == _CHOSEN else []))

    def _snapshot(self) -> bytes:
        entries = {entry.serial: entry for queue in self._queues for entry in queue} | self._pending
        rows = [(key, each.arm, each.counted, each.value) for key, each in sorted(entries.items())]
        plan = self._has_plan, self._wanted, self._sums, self._squares
        return dumps((self.serial, msgspec.structs.astuple(self.counts), rows, plan))

    def _apply(self, kind: int, *details: Any) -> None:
        if self._events is not None:
            self._events.append((kind, *details))
        self._handlers[kind](self, *details)

    def _on_chosen(self, arm: int, kind: int, deadline: float) -> None:
        if kind != _UNTRACKED:
            self._enter(_Entry(self.serial, arm, kind == _COUNTED, deadline))
        self.counts.served[arm] += 1
        self.serial += 1

    def _on_rewarded(self, serial: int, value: float, clipped: int) -> None:
        arm = self._resolve(serial, value)
        self.counts.rewarded[arm] += 1
        if clipped:
            self.counts.clipped[arm] += 1
            self.counts.clipped_bad[arm] += clipped < 0

    def _on_expired(self, serial: int, value: float) -> None:
        arm = self._resolve(serial, value)
        self.counts.missing[arm] += 1
        self.counts.defaulted[arm] += value == 0

    def _on_refused(self, arm: int) -> None:
        self.counts.refused[arm] += 1

    def _on_failed(self, arm: int) -> None:
        self.counts.served[arm] += 1
        self.counts.missing[arm] += 1

    def _on_wanted(self, counts: list[int]) -> None:
        self._has_plan, self._wanted, self.unfilled = True, list(counts), sum(counts)
        self._owing = deque(arm for arm, count in enumerate(counts) if count)
        for arm in self._owing:
            self._fold(arm)

    def _on_taken(self) -> None:
        self._has_plan, self._wanted, self.unfilled = False, [0] * self._arms, 0
        self._sums, self._squares = [0.0] * self._arms, [0.0] * self._arms

    _handlers: Any = (
        _on_chosen,
        _on_rewarded,
        _on_expired,
        _on_refused,
        _on_wanted,
        _on_taken,
        _on_failed,
    )

    def _enter(self, entry: _Entry) -> None:
        if entry.value == _PENDING:
            self._pending[entry.serial] = entry
        if entry.counted:
            self._queues[entry.arm].append(entry)
            self._queued += 1
            self._usable[entry.arm] += entry.value != _LOST

    def _resolve(self, serial: int, value: float) -> int:
        entry = self._pending.pop(serial)
        entry.value, arm = value, entry.arm
        if entry.counted:
            if value == _LOST:
                self._usable[arm] -= 1
                if self._wanted[arm] and arm not in self._owing:
                    self._owing.append(arm)
            self._fold(arm)
        return arm

    def _fold(self, arm: int) -> None:
        """Move rewards from the front of an arm's queue into the plan's sums."""
        queue = self._queues[arm]
        while queue:
            value = queue[0].value
            if value != _LOST:
                if value == _PENDING or not self._wanted[arm]:
                    return
                self._sums[arm] += value
                self._squares[arm] += value * value
                self._wanted[arm] -= 1
                self._usable[arm] -= 1
                self.unfilled -= 1
            queue.popleft()
            self._queued -= 1
