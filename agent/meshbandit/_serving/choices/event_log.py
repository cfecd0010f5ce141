"""Stores one experiment's live choices: as events, and now and then as a snapshot instead."""

from collections import deque

import msgspec

from meshbandit._config import Launch
from meshbandit._serving.choices import records
from meshbandit._serving.choices.state import ChoiceSnapshot, ChoiceState
from meshbandit._serving.sampler import Sampler
from meshbandit._storage import Changes, Stored, dumps, read_schema

_EVENTS_BEFORE_SNAPSHOT = 1_000
# A snapshot also writes each new choice that still waits, and requests wait meanwhile.
_CHOICES_BEFORE_SNAPSHOT = 100
_ITEMS_PER_CHOICE = 2  # A choice takes about as long to write as this many items of the snapshot.
_SAMPLER_BYTES_BEFORE_SNAPSHOT = 2**17  # Of its changed rows, which a snapshot writes too.

_encode = msgspec.msgpack.Encoder().encode


def _events(stored: Stored, experiment: int) -> list[records.Event]:
    batches = stored.logs.get(experiment, [])
    return [each for batch in batches for each in read_schema(batch, list[records.Event])]


def last_choice_time(stored: Stored) -> float:
    """Of the choices that are in no snapshot yet, in any experiment."""
    events = (each for experiment in stored.logs for each in _events(stored, experiment))
    return max((each.time for each in events if isinstance(each, records.Chosen)), default=0.0)


class EventLog:
    """Gathers events until the next transaction. Making one reads what is stored into ``state``.

    ``stored`` is None at a site that keeps no journal. There, events are dropped as they come.
    """

    def __init__(
        self, sampler: Sampler, launch: Launch, tag: str, experiment: int, stored: Stored | None
    ) -> None:
        self._is_kept, stored = stored is not None, stored or Stored()
        self.events: deque[records.Event] = deque(maxlen=None if self._is_kept else 0)
        self._experiment, self._key = experiment, experiment.to_bytes(4) + b"s"
        self.needs_snapshot = False
        body = stored.rows.get(self._key)
        snapshot = (
            ChoiceSnapshot.empty(sampler.arms)
            if body is None
            else read_schema(body, ChoiceSnapshot)
        )
        events = _events(stored, experiment)
        self.state = ChoiceState(
            sampler, launch, snapshot, stored.rows, tag, experiment, self._is_kept
        )
        for event in events:
            self.state.apply(event)
        self.work = len(events)  # Roughly how many steps a restart would replay.

    def record(self, event: records.Event) -> None:
        """Make an event take effect, and keep it for the next transaction."""
        self.events.append(event)
        self.state.apply(event)

    @property
    def has_changes(self) -> bool:
        return self._is_kept and (bool(self.events) or self.state.keys.has_changes)

    def take_entry(self) -> bytes | None:
        """The new events as an entry of the log, if they are all that is to be stored."""
        state = self.state
        if state.keys.has_changes or state.has_leftovers or not self.events:
            return None
        return self._entry()

    def add_changes(self, changes: Changes) -> None:
        if not self._is_kept:
            return
        state = self.state
        if self.events:
            if (entry := self._entry()) is None:
                self._add_snapshot(changes)
            else:
                changes.logs[self._experiment] = entry
        if state.keys.has_changes:
            state.keys.spill(changes)
        if state.has_leftovers:
            state.drop_leftovers(changes)

    def _entry(self) -> bytes | None:
        """None if a snapshot is due. A large one is less often, to bound its cost for an event."""
        state, events = self.state, self.events
        work = self.work + len(events)
        extra_events = work - _EVENTS_BEFORE_SNAPSHOT
        extra_items = (len(state.waiting.recent) - _CHOICES_BEFORE_SNAPSHOT) * _ITEMS_PER_CHOICE
        if (extra_events > 0 or extra_items > 0) and max(extra_events, extra_items) > state.size:
            return None
        if self.needs_snapshot or state.sampler.unsaved_bytes > _SAMPLER_BYTES_BEFORE_SNAPSHOT:
            return None
        entry, self.work = _encode([*events]), work
        events.clear()
        return entry

    def _add_snapshot(self, changes: Changes) -> None:
        changes.cleared_logs.append(self._experiment)
        changes.rows[self._key] = dumps(self.state.snapshot(changes))
        self.work, self.needs_snapshot = 0, False
        self.events.clear()
