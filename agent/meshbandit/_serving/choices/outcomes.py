"""Finds the choice that a reward or an event is for, and decides what it means there."""

from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf

from meshbandit._base import InputError, Stub, UnknownChoiceError, limits, listing
from meshbandit._config import REWARD
from meshbandit._mesh.messages import EventsTaken, SentEvent
from meshbandit._serving.choices import records
from meshbandit._serving.choices.event_log import EventLog
from meshbandit._serving.choices.intake import Intake
from meshbandit._serving.choices.records import Chosen
from meshbandit._serving.choices.starts import pick_in
from meshbandit._serving.sampler import Pick


class Outcomes:
    """Values are in the user's units. Once the experiment is closed, nothing changes any more.

    Where visitors are followed, a reward is an event like any other. Where they are not, the one
    event is a reward.
    """

    def __init__(self, log: EventLog, intake: Intake, window_seconds: float, start: str) -> None:
        self._log, self._state, self._visitors = log, log.state, log.state.visitors
        self._intake, self._start, self._numbers = intake, start, count()
        windows = [each.window_seconds for each in log.state.sampler.host.metrics]
        self._fed_by: dict[str, list[tuple[int, float]]] = {}  # By event: each metric and window.
        for place, metric in enumerate(self._visitors.launch.metrics):
            seconds = windows[place] if windows else window_seconds
            self._fed_by.setdefault(metric.event, []).append((place, seconds))

    def reward_id(self, id: str, value: float, now: float = 0.0, digest: bytes = b"") -> bool:
        """``reward``, for the choice to which ``id_of`` gave this text."""
        state = self._state
        serial, is_tracked = state.starts.parse(id)
        if digest and state.closed is None and 0 <= serial < state.serial:
            return self._once(serial, digest, partial(self.reward_id, id, value, now))
        waiting = self._waiting(serial, is_tracked)
        if waiting is not None and state.starts.id_of(waiting) == id:
            if not self._visitors.are_followed:
                self._intake.take(waiting, value)
                return True
            own = (waiting.own and waiting.key and state.keys.get(waiting.key)) or waiting
            return self._reward_visitor(own.serial, own.pick, now - own.time, value)
        # After the close, choices still get ids, but nothing is kept of them.
        is_known = 0 <= serial < state.serial or (state.closed and state.starts.has_tag(id))
        if waiting is None and is_known:
            return self._pass_over(serial, value, is_tracked, pick_in(id))
        if state.starts.is_passing(id):
            return False
        self._count_unknown()
        raise UnknownChoiceError(f"this agent made no choice with the id {id!r:.80}")

    def reward_key(self, key: str, value: float, now: float = 0.0, digest: bytes = b"") -> bool:
        """``reward``, for the choice that the key was last shown."""
        if self._state.closed:
            return self._pass_over(0, value, False, None)
        own = self._state.keys.get(key)
        if own is None:
            self._count_unknown()
            if self._visitors.launch.control is not None:
                return False  # It may have been held out, or have come during a pause.
            raise UnknownChoiceError(
                f"this agent holds no choice for the key {key!r:.80} in this experiment"
            )
        if digest:
            return self._once(own.serial, digest, partial(self.reward_key, key, value, now))
        if self._visitors.are_followed and own.is_tracked:
            return self._reward_visitor(own.serial, own.pick, now - own.time, value)
        chosen = own.shown or own
        return self.reward(chosen.serial, value, chosen.is_tracked, own.pick)

    def reward(
        self, serial: int, value: float, is_tracked: bool = True, credited: Pick | None = None
    ) -> bool:
        """Record a reward. False if the choice does not wait for one.

        It then goes to the second score of the ``credited`` pick.
        """
        if (waiting := self._waiting(serial, is_tracked)) is None:
            return self._pass_over(serial, value, is_tracked, credited)
        self._intake.take(waiting, value)
        return True

    def takes(self, event: str) -> bool:
        return event in self._fed_by and self._state.closed is None

    def holder_of(self, key: str, value: float, digest: bytes) -> Chosen | None:
        """The key's own choice, which its events are for. Raises if ``track`` would."""
        own = self._state.keys.get(key)
        if own is None or not own.is_tracked:
            return None
        self._require_room(own.serial, digest)
        if not (self._visitors.are_followed or self._intake.accepts(value)):
            self.reward_key(key, value)  # It counts the refusal, and raises.
        return own

    def track(self, own: Chosen, event: str, value: float, digest: bytes, now: float) -> bool:
        """Take an event for what ``holder_of`` gave. False for a repeat, or one that is late."""
        is_open = self._take(own.serial, own.pick, now - own.time, event, value, digest)
        if is_open is None or self._visitors.are_followed:
            return bool(is_open)
        chosen = own.shown or own
        return self.reward(chosen.serial, value, chosen.is_tracked, own.pick)

    def is_own(self, stub: Stub) -> bool:
        """Whether a stub that names this site is of a choice in this journal."""
        state = self._state
        return stub.serial < state.serial and state.starts.mark_of(stub.serial) == stub.mark

    def check(self, event: str, value: float) -> None:
        """Raises if ``forward`` would."""
        if event == REWARD:
            self._check_reward(value)

    def forward(self, stub: Stub, event: str, value: float, digest: bytes) -> bool:
        """Keep an event for the visitor's home. False if it cannot get there."""
        self.check(event, value)
        if self._state.closed:
            return False
        if not self._state.transit.has_room_for(stub.home):
            self._log.record(records.Lost(event))
            return False
        value = min(max(value, -limits.EVENT_VALUE), limits.EVENT_VALUE)
        sent = SentEvent(self._start, next(self._numbers), stub.pack(), event, value, digest)
        self._log.record(records.Forwarded(stub.home, sent))
        return True

    def on_taken(self, home: int, taken: EventsTaken) -> bool:
        """Whether an acknowledgement is news."""
        if covered := self._state.transit.covered_by(home, taken):
            self._log.record(records.Delivered(home, covered))
        return covered > 0

    def receive(self, source: int, sent: SentEvent, now: float) -> None:
        """Take an event that came at another site. Its window goes by the time of its arrival."""
        if not (self.takes(sent.event) and self._state.transit.is_new(source, sent)):
            return
        self._log.record(records.Received(source, sent.start, sent.number, sent.event))
        try:
            stub = Stub.unpack(sent.stub)
            if not (self.is_own(stub) and stub.arm < self._state.sampler.arms):
                raise ValueError("its choice is not in this journal")
            self._require_room(stub.serial, sent.digest)
            if sent.event == REWARD:
                self._intake.check(sent.value)
        except (ValueError, InputError):
            self._log.record(records.Lost(sent.event))
            return
        own = self._state.waiting.get(stub.serial)
        if own is None:  # Its window has passed, or it has had its one reward.
            weight = stub.probability and 1 / stub.probability
            own = Chosen(stub.serial, Pick(stub.arm, weight > 0, weight=weight), now, True)
        event = sent.event, sent.value, sent.digest
        if stub.shown == stub.arm or self._visitors.are_followed:
            self.track(own, *event, now)
        elif self._take(own.serial, own.pick, now - own.time, *event) is not None:
            self._intake.take_elsewhere(own.pick, sent.value)

    def _take(
        self, serial: int, pick: Pick, age: float, event: str, value: float, digest: bytes
    ) -> bool | None:
        """True if it is inside some window, and None if its id has come before."""
        if self._has_come(serial, digest):
            self._log.record(records.Repeated(event))
            return None
        is_waiting = serial >= self._state.expired_below
        metrics = [place for place, seconds in self._fed_by[event] if is_waiting and age < seconds]
        self._log.record(records.Tracked(serial, pick, event, value, digest, metrics))
        return bool(metrics)

    def _once(self, serial: int, digest: bytes, take: Callable[[], bool]) -> bool:
        """Take a reward that has an id, unless it has come before."""
        if self._has_come(serial, digest):
            self._log.record(records.Ignored("repeated"))
            return False
        self._require_room(serial, digest)
        is_accepted = take()
        self._log.record(records.Identified(serial, digest))
        return is_accepted

    def _has_come(self, serial: int, digest: bytes) -> bool:
        activity = self._visitors.get(serial) if digest else None
        return activity is not None and activity.has(digest)

    def _require_room(self, serial: int, digest: bytes) -> None:
        activity = self._visitors.get(serial) if digest else None
        if activity is not None and not activity.has_room_for(digest):
            raise InputError(
                f"a visitor may have {limits.EVENT_IDS:,} events with an id in one experiment"
            )

    def _check_reward(self, value: float) -> None:
        if REWARD not in self._fed_by:
            raise InputError(
                "this experiment has no metric that a reward feeds; call track with one of its"
                f" events: {listing(self._fed_by)}"
            )
        self._intake.check(value)

    def _reward_visitor(self, serial: int, pick: Pick, age: float, value: float) -> bool:
        self._check_reward(value)
        visitors = self._visitors
        is_further = visitors.launch.metrics[0].is_reward and visitors.values(serial)[0] is not None
        return bool(self._take(serial, pick, age, REWARD, value, b"")) and not is_further

    def _waiting(self, serial: int, is_tracked: bool) -> Chosen | None:
        state = self._state
        return state.waiting.get(serial) if state.closed is None and is_tracked else None

    def _pass_over(self, serial: int, value: float, is_tracked: bool, pick: Pick | None) -> bool:
        if self._state.closed:
            self._intake.check(value)
        elif self._visitors.are_followed and pick and pick.arm < self._state.sampler.arms:
            self._reward_visitor(serial, pick, inf, value)
        else:
            self._intake.pass_over(serial, value, is_tracked, pick)
        return False

    def _count_unknown(self) -> None:
        if not self._state.closed:
            self._log.record(records.Ignored("unknown"))
