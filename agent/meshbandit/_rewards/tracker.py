"""Keeps track of one experiment's live choices, whatever the policy.

Every change is an event, applied by one of the ``_on`` methods. That is also how a journal is
replayed.
"""

from collections import OrderedDict
from collections.abc import Iterable
from math import inf, isfinite
from typing import Any

import msgspec

from meshbandit._base import InputError, Scale, limits
from meshbandit._protocol import RewardCounts
from meshbandit._rewards import format1, records
from meshbandit._rewards.records import Chosen
from meshbandit._rewards.sampler import Outcome, Sampler
from meshbandit._state import Changes, Stored

_EVENTS_BEFORE_SNAPSHOT = 10_000

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.decode


class ChoiceTracker:
    """Numbers the choices, waits for their rewards, and counts what became of each.

    ``number`` is the experiment's, and keeps its rows in the journal apart from the others'.
    """

    def __init__(
        self,
        sampler: Sampler,
        scale: Scale,
        *,
        number: int = 0,
        clip: bool = False,
        window_seconds: float = inf,
        default_reward: float | None = None,
        journalled: bool = False,
    ) -> None:
        self.sampler, self.number, self.window_seconds = sampler, number, window_seconds
        self._scale, self._clip = scale, clip
        self._default = None if default_reward is None else scale.to_unit(default_reward)
        self.counts = RewardCounts(*([0] * sampler.arms for _ in RewardCounts.__struct_fields__))
        self.serial = 0  # Of the next choice.
        self.closed: records.Closed | None = None
        self._waiting: OrderedDict[int, Chosen] = OrderedDict()
        self._restarted_at = -inf
        self._prefix = number.to_bytes(4)
        self._events: list[records.Event] | None = [] if journalled else None
        self._logged = 0
        self._needs_snapshot = self._has_format1 = False
        sampler.record, sampler.give_up = self._record_for_sampler, self.give_up
        sampler.window_seconds, sampler.default_reward = window_seconds, self._default

    @property
    def pending(self) -> int:
        return len(self._waiting)

    @property
    def has_changes(self) -> bool:
        return bool(self._events)

    def choose(self, now: float) -> Chosen:
        if self.closed is not None:
            self.serial += 1
            sampler = self.sampler
            arm = sampler.leader if self.closed.arm is None else self.closed.arm
            pick = sampler.uncounted(self.serial % sampler.arms if arm is None else arm)
            return Chosen(self.serial - 1, pick, now, False)
        room = max(0.0, 1 - len(self._waiting) / limits.PENDING_CHOICES)
        pick = self.sampler.pick(self.serial, room)
        # Half of the limit is kept for choices that count.
        chosen = Chosen(self.serial, pick, now, pick.counted or room > 0.5)
        self._apply(chosen)
        return chosen

    def reward(self, serial: int, value: float) -> bool:
        """Record a reward in the user's units. False if the choice no longer waits for one."""
        scale, clipped = self._scale, 0
        chosen = self._waiting.get(serial) if self.closed is None else None
        if not scale.low <= value <= scale.high:
            if not (self._clip and isfinite(value)):
                if chosen is not None:
                    self._apply(records.Refused(chosen.pick.arm))
                raise InputError(f"the reward {value!r} is outside the range {scale}")
            clipped = -1 if scale.to_unit(value) < 0 else 1
            value = min(max(value, scale.low), scale.high)
        if chosen is None:
            return False
        self._apply(records.Rewarded(serial, scale.to_unit(value), clipped))
        return True

    def count_failure(self, arm: int) -> None:
        """A measurement gave nothing, and is tried again."""
        if self.closed is None:
            self._apply(records.Failed(arm))

    def expire(self, now: float) -> None:
        """Give up on rewards that are past their window."""
        while self._waiting and self.closed is None:
            chosen = next(iter(self._waiting.values()))
            if max(chosen.time, self._restarted_at) + self.window_seconds > now:
                return
            self._apply(records.Expired(chosen.serial, self._default))

    def give_up(self) -> None:
        """Settle every waiting choice as missing, with no default reward."""
        for serial in list(self._waiting) if self.closed is None else ():
            self._apply(records.Expired(serial, None))

    def set_arms(self, arms: int, retired: Iterable[int] = ()) -> None:
        """Follow the experiment's arms: new ones are appended, and retired ones keep a place."""
        retired = sorted({*retired, *self.sampler.retired})
        if arms > self.sampler.arms or len(retired) > len(self.sampler.retired):
            self._apply(records.ArmsChanged(max(arms, self.sampler.arms), retired))

    def close(self) -> None:
        """Make the counts final. Choices are still answered, with the leader, but not counted."""
        if self.closed is None:
            self._apply(records.Closed(None))

    def end(self, arm: int) -> None:
        """Close, serve this arm from now on, and keep nothing but the counts."""
        if self.closed != records.Closed(arm):
            self._apply(records.Closed(arm))
            self._needs_snapshot = True

    def add_changes(self, changes: Changes) -> None:
        """Add the new events or, when the log has outgrown the state, the state in their place."""
        if not self._events:
            return
        self._logged += len(self._events)
        size = _EVENTS_BEFORE_SNAPSHOT + self.sampler.size + len(self._waiting)
        if self._logged > size or self._needs_snapshot:
            changes.cleared_logs.append(self.number)
            changes.rows[self._prefix + b"s"] = _encode(self._snapshot())
            if self._has_format1:
                changes.removed_parts.append(format1.PART)
                changes.clears_events = True
            self._logged, self._needs_snapshot, self._has_format1 = 0, False, False
        else:
            changes.logs[self.number] = _encode(self._events)
        self._events.clear()

    def restore(self, stored: Stored, now: float) -> None:
        self._restarted_at = now
        if self.number == 0 and (format1.PART in stored.parts or stored.events):
            state, events = format1.read(stored, now)
            self._needs_snapshot = self._has_format1 = True
        else:
            snapshot = stored.rows.get(self._prefix + b"s")
            state = None if snapshot is None else _decode(snapshot, type=records.TrackerState)
            batches = stored.logs.get(self.number, [])
            events = [e for batch in batches for e in _decode(batch, type=list[records.Event])]
        if state is not None:
            self._on_arms_changed(records.ArmsChanged(len(state.counts.served), state.retired))
            self.serial, self.counts, self.closed = state.serial, state.counts, state.closed
            self._waiting = OrderedDict((each.serial, each) for each in state.waiting)
            if not self._has_ended:
                self.sampler.restore(_decode(state.sampler, type=self.sampler.State))
        for event in events:
            self._handlers[type(event)](self, event)
        self._logged = len(events)

    @property
    def _has_ended(self) -> bool:
        return self.closed is not None and self.closed.arm is not None

    def _snapshot(self) -> records.TrackerState:
        return records.TrackerState(
            self.serial,
            self.counts,
            sorted(self.sampler.retired),
            self.closed,
            list(self._waiting.values()),
            msgspec.Raw(_encode(None if self._has_ended else self.sampler.snapshot())),
        )

    def _record_for_sampler(self, event: Any) -> None:
        if self._events is not None and not self._has_ended:
            self._events.append(records.SamplerChanged(msgspec.Raw(_encode(event))))

    def _apply(self, event: records.Event) -> None:
        if self._events is not None:
            self._events.append(event)
        self._handlers[type(event)](self, event)

    def _on_chosen(self, chosen: Chosen) -> None:
        if chosen.is_waiting:
            self._waiting[chosen.serial] = chosen
        if chosen.pick.counted:
            self.sampler.on_chosen(chosen.serial, chosen.pick, chosen.time)
        self.counts.served[chosen.pick.arm] += 1
        self.serial = chosen.serial + 1

    def _on_rewarded(self, event: records.Rewarded) -> None:
        arm = self._settle(event.serial, event.reward, "rewarded")
        self.counts.rewarded[arm] += 1
        if event.clipped:
            self.counts.clipped[arm] += 1
            self.counts.clipped_bad[arm] += event.clipped < 0

    def _on_expired(self, event: records.Expired) -> None:
        outcome: Outcome = "missing" if event.reward is None else "defaulted"
        arm = self._settle(event.serial, event.reward, outcome)
        self.counts.missing[arm] += 1
        self.counts.defaulted[arm] += event.reward == 0

    def _settle(self, serial: int, reward: float | None, outcome: Outcome) -> int:
        pick = self._waiting.pop(serial).pick
        if pick.counted:
            self.sampler.on_settled(serial, pick, reward, outcome)
        return pick.arm

    def _on_refused(self, event: records.Refused) -> None:
        self.counts.refused[event.arm] += 1

    def _on_failed(self, event: records.Failed) -> None:
        self.counts.served[event.arm] += 1
        self.counts.missing[event.arm] += 1

    def _on_sampler_changed(self, event: records.SamplerChanged) -> None:
        self.sampler.apply(_decode(event.event, type=self.sampler.Event))

    def _on_arms_changed(self, event: records.ArmsChanged) -> None:
        for column in msgspec.structs.astuple(self.counts):
            column += [0] * (event.arms - len(column))
        self.sampler.arms, self.sampler.retired = event.arms, set(event.retired)
        self.sampler.on_arms_changed()

    def _on_closed(self, event: records.Closed) -> None:
        self.closed = event
        if event.arm is not None:
            self._waiting.clear()

    _handlers: Any = {  # noqa: RUF012
        Chosen: _on_chosen,
        records.Rewarded: _on_rewarded,
        records.Expired: _on_expired,
        records.Refused: _on_refused,
        records.Failed: _on_failed,
        records.SamplerChanged: _on_sampler_changed,
        records.ArmsChanged: _on_arms_changed,
        records.Closed: _on_closed,
    }
