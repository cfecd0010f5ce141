"""Stores one experiment's live choices: as events, and now and then as a snapshot instead."""

import msgspec

from meshbandit._rewards.choices import format1, records
from meshbandit._rewards.choices.state import ChoiceState, Snapshot
from meshbandit._rewards.sampler import Sampler
from meshbandit._state import Changes, Stored, dumps, read_schema

_EVENTS_BEFORE_SNAPSHOT = 1_000

_encode = msgspec.msgpack.Encoder().encode


class EventLog:
    """Gathers events until the next transaction. Making one reads what is stored into ``state``."""

    def __init__(self, sampler: Sampler, experiment: int, stored: Stored, now: float) -> None:
        self.events: list[records.Event] = []
        self._experiment, self._key = experiment, experiment.to_bytes(4) + b"s"
        self._has_format1 = self.needs_snapshot = experiment == 0 and format1.is_in(stored)
        waiting: list[records.Chosen] = []
        if self._has_format1:
            snapshot, waiting, events = format1.read(stored, sampler.arms, now)
        else:
            body = stored.rows.get(self._key)
            snapshot = Snapshot.empty(sampler.arms) if body is None else read_schema(body, Snapshot)
            batches = stored.logs.get(experiment, [])
            events = [each for batch in batches for each in read_schema(batch, list[records.Event])]
        self.state = ChoiceState(sampler, snapshot, stored.rows, experiment, is_stored=True)
        self.state.waiting.recent.update((chosen.serial, chosen) for chosen in waiting)
        for event in events:
            self.state.apply(event)
        self.work = len(events)  # Roughly how many steps a restart would replay.

    @property
    def has_changes(self) -> bool:
        return bool(self.events) or self.state.keys.has_changes

    def add_changes(self, changes: Changes) -> None:
        state, events = self.state, self.events
        self.work += len(events)
        is_long = self.work > _EVENTS_BEFORE_SNAPSHOT and (
            self.work > _EVENTS_BEFORE_SNAPSHOT + state.sampler.size
        )
        if events and (is_long or self.needs_snapshot):
            changes.cleared_logs.append(self._experiment)
            changes.rows[self._key] = dumps(state.snapshot(changes))
            if self._has_format1:
                changes.removed_parts.append(format1.PART)
                changes.clears_events = True
            self.work, self.needs_snapshot, self._has_format1 = 0, False, False
        elif events:
            changes.logs[self._experiment] = _encode(events)
        events.clear()
        if state.keys.has_changes:
            state.keys.spill(changes)
