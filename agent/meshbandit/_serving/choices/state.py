"""The stored state of one experiment's live choices, and the effect of each event on it.

Nothing here decides anything, so replaying a journal's events gives the same state again.
"""

from typing import Any

import msgspec

from meshbandit._base import LeftOutCause
from meshbandit._config import Launch
from meshbandit._mesh.messages import EventCounts, RewardCounts
from meshbandit._serving.checks import RewardHistory
from meshbandit._serving.choices import records
from meshbandit._serving.choices.counters import Counters
from meshbandit._serving.choices.keys import StickyKeys
from meshbandit._serving.choices.log_queue import LogQueue, LogQueueState
from meshbandit._serving.choices.records import Chosen
from meshbandit._serving.choices.starts import Start, Starts
from meshbandit._serving.choices.table import RowTable
from meshbandit._serving.choices.transit import Transit, TransitState
from meshbandit._serving.choices.visitors import Visitors
from meshbandit._serving.choices.waiting import WaitingChoices, WaitingState
from meshbandit._serving.sampler import MetricSampler, Outcome, Pick, Sampler
from meshbandit._storage import Changes, Rows, Schema, dumps, read_schema

_LEFTOVERS_AT_ONCE = 20


class ChoiceSnapshot(Schema):
    """The state at one moment, but for what is in tables. Later events bring it up to date."""

    counters: Counters
    sampler: bytes | None  # None before the first snapshot, and after the experiment's end.
    serial: records.Serial = 0
    retired: list[int] = []  # noqa: RUF012
    closed: records.Closed | None = None
    starts: list[Start] = msgspec.field(default_factory=lambda: [Start(0, "")])
    expired_below: int = 0
    given_up_below: int = 0
    waiting: WaitingState = msgspec.field(default_factory=WaitingState)
    outbox: LogQueueState = msgspec.field(default_factory=LogQueueState)
    history: RewardHistory = msgspec.field(default_factory=RewardHistory)
    refused: set[int] = set()  # noqa: RUF012
    visitors: tuple[int, int] = (0, 0)
    transit: TransitState = msgspec.field(default_factory=TransitState)
    pauses: int = 0
    unlogged_from: int | None = None  # The first open period that the decision log still needs.

    @classmethod
    def empty(cls, arms: int) -> "ChoiceSnapshot":
        return cls(Counters(RewardCounts.zeros(arms), []), None)


class ChoiceState:
    """Starts from a snapshot and the tables beside it, and changes only by events."""

    def __init__(
        self,
        sampler: Sampler,
        launch: Launch,
        snapshot: ChoiceSnapshot,
        rows: Rows,
        tag: str,
        experiment: int,
        is_stored: bool,
    ) -> None:
        self.sampler, self.counters = sampler, snapshot.counters
        self.serial = snapshot.serial  # Of the next choice.
        self.closed, self.unlogged_from = snapshot.closed, snapshot.unlogged_from
        self.starts = Starts(tag, snapshot.starts)
        self.expired_below = snapshot.expired_below  # The windows of these choices have passed.
        self.given_up_below = snapshot.given_up_below
        table = RowTable(rows, experiment, b"c", list[Chosen])
        self.waiting = WaitingChoices(table, snapshot.waiting)
        self.keys = StickyKeys(rows, experiment)
        self.visitors = Visitors(launch, sampler, rows, experiment, snapshot.visitors)
        self.transit = Transit(rows, experiment, snapshot.transit)
        self.pauses, self._is_stored = snapshot.pauses, is_stored
        self._sampler_rows = RowTable(rows, experiment, b"p", bytes)
        self.has_leftovers = self._is_sampler_spent  # Its rows are then of no use.
        self.outbox = LogQueue(rows, experiment, snapshot.outbox, is_stored)
        self.history = snapshot.history
        self.refused = snapshot.refused  # The waiting choices that have had a reward refused.
        self._blank_sampler = dumps(sampler.snapshot())
        self.on_arms_changed(
            records.ArmsChanged(len(self.counters.counts.served), snapshot.retired)
        )
        if snapshot.sampler is not None:
            sampler.restore(read_schema(snapshot.sampler, sampler.State))
            sampler.load(self._sampler_rows.scan(0, None))

    @property
    def has_ended(self) -> bool:
        return self.closed is not None and self.closed.arm is not None

    @property
    def _is_sampler_spent(self) -> bool:
        return self.has_ended and self.unlogged_from is None

    @property
    def size(self) -> int:
        """Roughly how many items a snapshot holds."""
        return self.sampler.size + self.history.size + len(self.refused)

    def settled_below(self) -> int:
        """No choice with a lower serial number still waits."""
        oldest = self.waiting.oldest()
        return self.serial if oldest is None else oldest.serial

    def _oldest_known(self) -> int:
        """No choice with a lower serial number still waits, or has a key."""
        needed = (self.settled_below(), self.keys.first_serial())
        return min(serial for serial in needed if serial is not None)

    def snapshot(self, changes: Changes) -> ChoiceSnapshot:
        """Write the tables, and give the rest of the state."""
        self.starts.forget_before(known := self._oldest_known())
        for part in (self.waiting, self.keys, self.outbox):
            part.spill(changes)
        for key, row in self.sampler.spill():
            self._sampler_rows.put(changes, key, row)
        self.has_leftovers = self._is_sampler_spent
        return ChoiceSnapshot(
            counters=self.counters,
            sampler=None if self._is_sampler_spent else dumps(self.sampler.snapshot()),
            serial=self.serial,
            retired=sorted(self.sampler.retired),
            closed=self.closed,
            starts=self.starts.all,
            expired_below=self.expired_below,
            given_up_below=self.given_up_below,
            waiting=self.waiting.state,
            outbox=self.outbox.state,
            history=self.history,
            refused=self.refused,
            visitors=self.visitors.spill(changes, known),
            transit=self.transit.spill(changes),
            pauses=self.pauses,
            unlogged_from=self.unlogged_from,
        )

    def drop_leftovers(self, changes: Changes) -> None:
        """A few at a time, since other experiments' requests wait meanwhile."""
        self.has_leftovers = self._sampler_rows.drop_first(changes, _LEFTOVERS_AT_ONCE)

    def apply(self, event: records.Event) -> None:
        self._HANDLERS[type(event)](self, event)

    def on_chosen(self, chosen: Chosen) -> None:
        serial, pick = chosen.serial, chosen.pick
        if serial >= self.history.end:
            self.history.begin_stretch(serial, self.settled_below())
        self.serial = serial + 1
        self.counts.served[pick.arm] += 1
        for place in pick.profile.odd if pick.profile else ():
            name, odd = self.visitors.launch.attributes[place], self.counts.odd_contexts
            odd[name] = odd.get(name, 0) + 1
        if chosen.sticks and chosen.key is not None:
            self.keys.put(chosen.key, chosen)
        elif chosen.own is not None and chosen.key is not None:
            self.keys.show(chosen.key, chosen)
        if not chosen.is_tracked:
            self.counts.untracked[pick.arm] += 1
            self._log(chosen, None, "untracked")
            if chosen.is_free:
                self.sampler.on_untracked()
            return
        self.waiting.add(chosen)
        if pick.counted:
            self.sampler.on_chosen(serial, pick, chosen.time)

    def on_rewarded(self, event: records.Rewarded, chosen: Chosen | None = None) -> None:
        chosen = chosen or self._waiting_choice(event.serial)
        arm = chosen.pick.arm
        self._settle(chosen, event.reward, event.value, "rewarded")
        self.counts.rewarded[arm] += 1
        if event.clipped:
            self._count_clipped(arm, event.clipped < 0, event.excess)
            self.leave_out(chosen.pick, "range", event.excess)

    def _count_clipped(self, arm: int, is_bad: bool, excess: float) -> None:
        self.counts.clipped[arm] += 1
        self.counts.clipped_bad[arm] += is_bad
        self.counters.measured[arm].left_out += excess

    def on_tracked(self, event: records.Tracked) -> None:
        self.visitors.on_tracked(event)
        counts = self._event_counts(event.event)
        if event.metrics:
            counts.counted, counts.total = counts.counted + 1, counts.total + event.value
        else:
            counts.late += 1
        self._bound_visitors()

    def on_identified(self, event: records.Identified) -> None:
        self.visitors.on_identified(event)
        self._bound_visitors()

    def _bound_visitors(self) -> None:
        if not self._is_stored and self.visitors.has_grown:
            self.visitors.forget(self._oldest_known())

    def on_repeated(self, event: records.Repeated) -> None:
        self._event_counts(event.event).repeated += 1

    def on_forwarded(self, event: records.Forwarded) -> None:
        self.transit.on_forwarded(event)
        self._event_counts(event.sent.event).sent += 1

    def on_received(self, event: records.Received) -> None:
        self.transit.on_received(event)
        self._event_counts(event.event).received += 1

    def on_lost(self, event: records.Lost) -> None:
        self._event_counts(event.event).late += 1

    def on_paused(self, event: records.Paused) -> None:
        self.pauses = event.pauses
        if isinstance(self.sampler, MetricSampler):
            self.sampler.on_cut(event.time, self.serial)

    def _event_counts(self, event: str) -> EventCounts:
        return self.counts.events.setdefault(event, EventCounts())

    def on_expired(self, event: records.Expired) -> None:
        if event.first == event.last:  # It need not be the oldest.
            self.expire(self._waiting_choice(event.first), event)
        while (chosen := self.waiting.oldest()) and event.first <= chosen.serial <= event.last:
            self.expire(chosen, event)

    def expire(self, chosen: Chosen, event: records.Expired) -> None:
        self.expired_below = max(self.expired_below, chosen.serial + 1)
        if self.closed is not None:  # The counts are final, and have it as pending.
            self.waiting.remove(chosen.serial)
            self._log(chosen, None, event.outcome)
            return
        value = self.visitors.values(chosen.serial)[0] if self.visitors.are_followed else None
        if value is not None:
            self._settle_visitor(chosen, value)
            return
        is_accounted_for = chosen.serial in self.refused or chosen.serial < self.given_up_below
        if event.reward is None and not is_accounted_for:
            self.leave_out(chosen.pick, "missing", -self.mean_of(chosen.pick.arm))
        self._settle_as_missing(chosen, event.reward, event.value, event.outcome)

    def _settle_visitor(self, chosen: Chosen, value: float) -> None:
        """The deciding metric's value stands for the reward. The sampler has had it all along."""
        scale, arm = self.visitors.launch.metrics[0].scale, chosen.pick.arm
        reward = scale.to_unit(clipped := scale.clip(value))
        self._settle(chosen, reward, clipped, "rewarded")
        self.counts.rewarded[arm] += 1
        if excess := scale.measured(value) - reward:
            self._count_clipped(arm, excess < 0, excess)

    def mean_of(self, arm: int) -> float:
        """Of the rewards at this site. Leaving a sample out is like giving it this value."""
        return self.counters.measured[arm].mean

    def leave_out(self, pick: Pick, cause: LeftOutCause, amount: float) -> None:
        if pick.weight and amount:
            self.sampler.on_left_out(pick, cause, pick.weight * amount)

    def on_abandoned(self, event: records.Abandoned) -> None:
        chosen = self._waiting_choice(event.serial)
        self._settle_as_missing(chosen, 0.0, event.value, "defaulted")
        self.counts.abandoned[chosen.pick.arm] += 1

    def _waiting_choice(self, serial: int) -> Chosen:
        chosen = self.waiting.get(serial)
        assert chosen is not None
        return chosen

    def _settle_as_missing(
        self, chosen: Chosen, reward: float | None, value: float | None, outcome: Outcome
    ) -> None:
        arm = chosen.pick.arm
        self._settle(chosen, reward, value, outcome)
        self.counts.missing[arm] += 1
        self.counts.imputed[arm] += reward is not None
        self.counts.defaulted[arm] += reward == 0

    def _settle(
        self, chosen: Chosen, reward: float | None, value: float | None, outcome: Outcome
    ) -> None:
        serial, pick = chosen.serial, chosen.pick
        self.waiting.remove(serial)
        self.refused.discard(serial)
        if reward is not None:
            measured = self.counters.measured[pick.arm]
            measured.count += 1
            measured.total += reward
            self.counts.counted[pick.arm] += pick.counted
            if chosen.is_free:
                self.history.add(serial, pick.arm, reward)
        if pick.counted:
            self.sampler.on_settled(serial, pick, reward, outcome)
        if self.outbox.state.is_on:
            self._log(chosen, value, outcome)

    def _log(self, chosen: Chosen, value: float | None, outcome: Outcome) -> None:
        if self.outbox.state.is_on:
            values = self.visitors.values(chosen.serial) if self.visitors.are_followed else None
            self.outbox.add(records.Line(self.starts.id_of(chosen), chosen, value, outcome, values))

    def on_refused(self, event: records.RewardRefused) -> None:
        self.counts.refused[event.arm] += 1
        if event.serial is not None:
            self.refused.add(event.serial)
        if event.reward is not None:
            measured = self.counters.measured[event.arm]
            measured.refused_count += 1
            measured.left_out += event.reward

    def on_failed(self, event: records.Failed) -> None:
        self.counts.served[event.arm] += 1
        self.counts.missing[event.arm] += 1
        self.counts.timeouts[event.arm] += event.timed_out

    def on_ignored(self, event: records.Ignored) -> None:
        ignored = self.counts.ignored
        setattr(ignored, event.reason, getattr(ignored, event.reason) + 1)

    def on_sampler_changed(self, event: records.SamplerChanged) -> None:
        self.sampler.apply(read_schema(event.event, self.sampler.Event))

    def on_arms_changed(self, event: records.ArmsChanged) -> None:
        sampler = self.sampler
        sampler.arms = max(sampler.arms, event.arms)
        sampler.retired.update(event.retired)
        sampler.on_arms_changed()
        self.counters.resize(sampler.arms)
        self.counts = self.counters.counts

    def on_closed(self, event: records.Closed) -> None:
        self.closed, self.history, self.refused = event, RewardHistory(), set()
        self.transit.clear()
        self._empty_sampler_if_spent()

    def on_left_open(self, event: records.LeftOpen) -> None:
        for period in self.sampler.open_periods(event.first, event.end):
            self.outbox.add(records.PeriodEnded(period))
        self.unlogged_from = event.end if event.end < self.sampler.count_open_periods() else None
        self._empty_sampler_if_spent()

    def _empty_sampler_if_spent(self) -> None:
        if self._is_sampler_spent:
            self.sampler.restore(read_schema(self._blank_sampler, self.sampler.State))

    def on_started(self, event: records.Started) -> None:
        self.starts.add(self.serial, event.nonce)
        self.outbox.state.is_on = event.keeps_log

    def on_gave_up(self, event: records.GaveUp) -> None:
        self.given_up_below = self.serial

    def on_changes_found(self, event: records.ChangesFound) -> None:
        self.counts.changes = event.changes
        self.history.pin(event.mark)

    _HANDLERS: Any = {  # noqa: RUF012
        Chosen: on_chosen,
        records.Rewarded: on_rewarded,
        records.Expired: on_expired,
        records.Tracked: on_tracked,
        records.Identified: on_identified,
        records.Repeated: on_repeated,
        records.Forwarded: on_forwarded,
        records.Delivered: lambda self, event: self.transit.on_delivered(event),
        records.Received: on_received,
        records.Lost: on_lost,
        records.Paused: on_paused,
        records.Abandoned: on_abandoned,
        records.RewardRefused: on_refused,
        records.Failed: on_failed,
        records.Ignored: on_ignored,
        records.SamplerChanged: on_sampler_changed,
        records.ArmsChanged: on_arms_changed,
        records.Closed: on_closed,
        records.LeftOpen: on_left_open,
        records.Started: on_started,
        records.GaveUp: on_gave_up,
        records.ChangesFound: on_changes_found,
        records.MismatchFound: lambda self, event: self.counts.mismatched.append(event.arm),
        records.PeriodEnded: lambda self, event: self.outbox.add(event),
        records.NotCounted: lambda self, e: self.leave_out(e.pick, e.cause, e.amount),
        records.Returned: lambda self, event: self.keys.show(event.key, None),
        records.Written: lambda self, event: self.outbox.on_written(event),
    }
