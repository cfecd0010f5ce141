"""Answers one experiment's requests at a site, whatever the policy, and takes their rewards."""

from collections.abc import Callable, Collection, Iterable
from math import inf
from typing import Any

import msgspec

from meshbandit._base import Context, InputError, Stub, limits
from meshbandit._config import Launch, Scale
from meshbandit._mesh.messages import Estimates, RewardCounts
from meshbandit._serving.checks import ShareTest
from meshbandit._serving.choices import records
from meshbandit._serving.choices.checker import Checker
from meshbandit._serving.choices.contexts import ContextReader
from meshbandit._serving.choices.event_log import EventLog
from meshbandit._serving.choices.intake import Intake
from meshbandit._serving.choices.log_queue import LogQueue
from meshbandit._serving.choices.outcomes import Outcomes
from meshbandit._serving.choices.records import Chosen
from meshbandit._serving.choices.transit import Transit
from meshbandit._serving.choices.windows import Windows
from meshbandit._serving.sampler import (
    MetricSampler,
    MetricTerms,
    PeriodRecord,
    Sampler,
    SamplerHost,
)
from meshbandit._storage import Changes, Stored, dumps

_ARMS_LOGGED_AT_ONCE = 4_096  # Over all the periods.
_ARMS_LIKE_A_PERIOD = 400  # A period's other fields take about as long to read as so many arms.


class ChoiceTracker:
    """Decides what each request gets and what each reward means, and turns both into events.

    Each id holds the site's ``tag``, the experiment's ``number``, and a ``nonce`` that must be new
    for each start of the agent. A tracker that is ``journalled`` needs ``restore`` before anything
    else, also when nothing has been stored yet.
    """

    def __init__(
        self,
        make_sampler: Callable[[SamplerHost], Sampler],
        scale: Scale,
        *,
        launch: Launch | None = None,
        tag: str = "",
        number: int = 0,
        nonce: str = "",
        clip: bool = False,
        window_seconds: float = inf,
        default_reward: float | None = None,
        sticky_seconds: float | None = None,
        keeps_log: bool = False,
        journalled: bool = False,
    ) -> None:
        launch = self._launch = launch or Launch.of_reward(scale)
        default = None if default_reward is None else scale.to_unit(default_reward)
        terms = tuple(
            MetricTerms(
                metric.window or window_seconds,
                default if metric.is_reward else metric.scale.to_unit(0.0),
            )
            for metric in (launch.metrics if launch.follows_visitors else ())
        )
        self.tag, self.number, self._needs_keys = tag, number, launch.has_events
        self.window_seconds = max((each.window_seconds for each in terms), default=window_seconds)
        self._contexts = ContextReader(launch) if launch.attributes else None
        # After the end: a segment, or None for everyone, and its arm. The first that fits holds.
        self.exceptions: list[tuple[int | None, int]] = []
        self.sticky_seconds = sticky_seconds
        self.stamp: Callable[[float], float] = float  # Gives the time of day of a choice.
        self._scale, self._clip, self._default_value = scale, clip, default_reward
        self._nonce, self._keeps_log = f"{number}-{nonce}-", keeps_log
        self._is_journalled, self._choices_after_close = journalled, 0
        self._most_waiting = limits.STORED_CHOICES if journalled else limits.PENDING_CHOICES
        self._most_keys = limits.STORED_KEYS if journalled else limits.KEYS_IN_MEMORY
        self.sampler = make_sampler(
            SamplerHost(window_seconds, default, self._record_for_sampler, self._log_period, terms)
        )
        if not journalled:
            self._start(None, 0.0)

    def restore(self, stored: Stored, now: float) -> None:
        if self._is_journalled:
            self._start(stored, now)

    def _start(self, stored: Stored | None, now: float) -> None:
        log = self._log = EventLog(self.sampler, self._launch, self.tag, self.number, stored)
        self._state, self._checker = log.state, Checker(log)
        self._intake = Intake(log, self._scale, self._clip)
        outcomes = self.outcomes = Outcomes(log, self._intake, self.window_seconds, self._nonce)
        self.reward, self.reward_id = outcomes.reward, outcomes.reward_id
        self.reward_key, self.passing_id = outcomes.reward_key, log.state.starts.passing_id
        self.id_of, self.take_entry = log.state.starts.id_of, log.take_entry
        self.windows = Windows(log, self.window_seconds, self._default_value, self.sticky_seconds)
        self.windows.resume(now)
        log.record(records.Started(self._nonce, self._keeps_log))

    @property
    def has_changes(self) -> bool:
        return self._log.has_changes

    def add_changes(self, changes: Changes) -> None:
        self._log.add_changes(changes)

    @property
    def serial(self) -> int:
        """How many choices have been made and counted, and so the number of the next."""
        return self._state.serial

    @property
    def counts(self) -> RewardCounts:
        return self._state.counters.report()

    @property
    def pending(self) -> int:
        return sum(self._state.counts.pending()) if self.closed else self._state.waiting.count

    @property
    def has_waiting(self) -> bool:
        """Also after the counts are final, until ``expire`` has let go of every choice."""
        return self._state.waiting.count > 0

    @property
    def activity(self) -> tuple[int, ...]:
        """It changes whenever the counts do in a way that could raise an alarm."""
        counts = self._state.counts
        found = len(counts.changes) + len(counts.mismatched)
        return self.serial, self.pending, found, sum(counts.refused), sum(counts.missing)

    @property
    def changed_arm(self) -> int | None:
        """An arm whose rewards have changed at this site, if the policy assumes that none does."""
        changes = self._state.counts.changes
        return changes[0].arm if changes and self.sampler.assumes_no_drift else None

    @property
    def keys(self) -> int:
        return len(self._state.keys)

    @property
    def closed(self) -> records.Closed | None:
        return self._state.closed

    @property
    def outbox(self) -> LogQueue:
        return self._state.outbox

    @property
    def transit(self) -> Transit:
        return self._state.transit

    def choose(
        self,
        now: float,
        key: str | None = None,
        among: Collection[int] | None = None,
        estimates: Callable[[], Estimates | None] = lambda: None,
        context: Context | None = None,
        shown: int | None = None,
    ) -> Chosen:
        """A new choice, or the key's earlier one. ``estimates`` ranks the arms of ``among``.

        ``shown`` is what another site has given the key in place of its own arm.
        """
        state, sampler = self._state, self.sampler
        among = None if among is None else self._allowed(among)
        if state.closed is not None:
            return self._choose_closed(state.closed, now, among, estimates, context)
        if key is None and self._needs_keys:
            raise InputError("this experiment's metrics are fed by track, so choose needs a key")
        if now >= self.windows.next_deadline:
            self.windows.keep_up(now)
        room = 1 - state.waiting.count / self._most_waiting
        own = None if key is None else self._own_choice(key, now)
        sticks = key is not None and own is None and len(state.keys) < self._most_keys
        if key is not None and own is not None:
            if self._suits(own.pick.arm, among, now < self.windows.deadline(own)):
                if own.shown is not None:
                    self._log.record(records.Returned(key))
                return own
            if (other := own.shown) is not None and self._suits(
                other.pick.arm, among, now < self.windows.deadline(other)
            ):
                return other
        elif key is not None and not sticks:
            room = 0.0  # A key that cannot be remembered would count again and again.
        is_free = among is None or among.issuperset(sampler.arms_in_play())
        if among is not None and not is_free:
            pick = sampler.uncounted(_best_of(among, estimates()))
        elif own is not None:  # A key counts once.
            pick, is_free = sampler.uncounted(self._substitute(among, shown)), False
        else:
            pick = sampler.pick(state.serial, room)
            if pick.counted and sampler.shares is not None:
                self._checker.share_test.add(pick.arm, sampler.shares)
            if self._contexts is not None and isinstance(sampler, MetricSampler):
                pick = sampler.with_profile(pick, self._contexts.read(context))
        # Half of the limit is kept for choices that count.
        chosen = Chosen(state.serial, pick, now, pick.counted or room > 0.5, is_free, key, sticks)
        chosen.skew = self.stamp(now) - now
        if own is not None:
            chosen.own = own.pick
        self._log.events.append(chosen)
        state.on_chosen(chosen)
        return chosen

    def _own_choice(self, key: str, now: float) -> Chosen | None:
        """The key's first choice, unless that is too old. Inside its window it never is."""
        own, windows = self._state.keys.get(key), self.windows
        if own is None or now - own.time < windows.key_seconds or now < windows.deadline(own):
            return own
        return None

    def is_in_window(self, key: str, now: float) -> bool:
        own = self._state.keys.get(key)
        return own is not None and now < self.windows.deadline(own)

    def _allowed(self, among: Collection[int]) -> set[int]:
        if not (allowed := set(among) - self.sampler.retired):
            raise InputError("among must name at least one arm that is not retired")
        return allowed

    def _suits(self, arm: int, among: Collection[int] | None, is_in_window: bool) -> bool:
        """Whether an earlier arm may be served again: it is allowed, and not retired or beaten."""
        sampler = self.sampler
        if (
            arm in sampler.retired
            or arm >= sampler.arms
            or (among is not None and arm not in among)
        ):
            return False
        return is_in_window or sampler.winner in (None, arm)

    def _substitute(self, among: Collection[int] | None, shown: int | None) -> int:
        """For a key whose own arm does not suit, when ``among`` allows all that are in play."""
        sampler = self.sampler
        for arm in (sampler.winner, self._launch.control, shown):
            if arm is not None and self._suits(arm, among, is_in_window=True):
                return arm
        return sampler.pick(self.serial, 0.0).arm

    def arm_for(
        self,
        stub: Stub | None,
        is_in_window: bool,
        among: Collection[int] | None,
        estimates: Callable[[], Estimates | None],
    ) -> int:
        """For a visitor of whom nothing is kept here: one of another site's, or one held out."""
        among = None if among is None else self._allowed(among)
        own = self._launch.control if stub is None else stub.arm
        if own is not None and self._suits(own, among, is_in_window):
            return own
        if among is not None and not among.issuperset(self.sampler.arms_in_play()):
            return _best_of(among, estimates())
        return self._substitute(among, None if stub is None else stub.shown)

    def stub_of(self, chosen: Chosen, key: str, home: int, shown: int | None) -> Stub | None:
        """For the ticket of a key that has been given this choice. None if the key is not kept."""
        own = chosen if chosen.own is None else self._state.keys.get(key)
        if own is None or not own.sticks:
            return None
        pick, mark = own.pick, self._state.starts.mark_of(own.serial)
        probability, time = pick.weight and 1 / pick.weight, int(own.time + own.skew)
        shown = pick.arm if shown is None else shown
        return Stub(self.number, home, own.serial, mark, pick.arm, shown, probability, time)

    def _choose_closed(
        self,
        closed: records.Closed,
        now: float,
        among: set[int] | None,
        estimates: Callable[[], Estimates | None],
        context: Context | None,
    ) -> Chosen:
        arm = _safe_arm(estimates(), self._launch.control) if closed.arm is None else closed.arm
        if self.exceptions:
            segments = (None, *self._contexts.read(context).segments) if self._contexts else (None,)
            arm = next((each for segment, each in self.exceptions if segment in segments), arm)
        allowed = among or set(range(self.sampler.arms)) - self.sampler.retired
        if arm not in allowed:
            arm = _best_of(allowed, estimates())
        self._choices_after_close += 1
        serial = self.serial + self._choices_after_close - 1
        return Chosen(serial, self.sampler.uncounted(arm), now, is_tracked=False, is_free=False)

    def count_failure(
        self, chosen: Chosen, *, timed_out: bool = False, at_least: float | None = None
    ) -> None:
        """A measurement gave nothing. ``at_least`` is a cost that it is known to have passed."""
        if not self.closed:
            self._intake.fail(chosen, timed_out, at_least if self._scale.minimize else None)

    def abandon(self, serial: int) -> None:
        """No measurement succeeded for a choice, so it gets the worst reward."""
        if not self.closed:
            worst = self._scale.high if self._scale.minimize else self._scale.low
            self._log.record(records.Abandoned(serial, worst))

    def expire(self, now: float) -> bool:
        """Do what is due by now, or a bounded part of it. True if some is left for later."""
        is_behind = self.windows.expire(now)
        self._checker.tick(now)
        return is_behind

    def check(self) -> None:
        """Run the site's tests of its draws and rewards now, and not at a later tick."""
        self._checker.check()

    def give_up(self) -> None:
        """End the windows of the choices that wait now."""
        self.windows.give_up()

    def set_arms(self, arms: int, retired: Iterable[int] = ()) -> None:
        """Follow the experiment's arms: new ones are appended, and retired ones keep a place."""
        if arms > self.sampler.arms or not self.sampler.retired.issuperset(retired := [*retired]):
            self._checker.check()
            self._log.record(records.ArmsChanged(arms, sorted(retired)))
            self._checker.share_test = ShareTest(self.sampler.arms)

    def set_pauses(self, pauses: int, now: float) -> None:
        """Follow the number of times that the experiment has been paused."""
        if pauses > self._state.pauses and not self.closed:
            self._log.record(records.Paused(pauses, now))

    def close(self) -> None:
        """Make the counts final. Choices are still answered, but not counted."""
        if not self.closed:
            self.check()
            self._log.record(records.Closed(None))
            if self._keeps_log:
                self._log_open_periods(0)

    def _log_open_periods(self, first: int) -> None:
        """Only a few, since choices wait meanwhile. More follow once these have been written."""
        most = max(_ARMS_LOGGED_AT_ONCE // (self.sampler.arms + _ARMS_LIKE_A_PERIOD), 1)
        self._log.record(records.LeftOpen(first, first + most))

    def end(self, arm: int) -> None:
        """Close, serve this arm from now on, and in a while keep only the counts."""
        if self.closed != records.Closed(arm):
            self.close()
            self._log.record(records.Closed(arm))
            self._log.needs_snapshot = True

    def mark_written(self, count: int, file: str | None, size: int) -> None:
        """The decision log has the first ``count`` items of the outbox, and ends at this place."""
        self._log.record(records.Written(count, file, size))
        if self.closed and not self.outbox:
            if (first := self._state.unlogged_from) is None:
                self._log.needs_snapshot = True
            else:
                self._log_open_periods(first)

    def _record_for_sampler(self, event: Any) -> None:
        if self._is_journalled and not self._state.has_ended:
            self._log.events.append(records.SamplerChanged(msgspec.Raw(dumps(event))))

    def _log_period(self, period: PeriodRecord) -> None:
        if self._keeps_log:
            self._log.record(records.PeriodEnded(period))


def _safe_arm(estimates: Estimates | None, control: int | None) -> int:
    """The certified arm, the control, or the first that is not ruled out. A lead may be luck."""
    if estimates is not None and estimates.decided_at is not None:
        return estimates.leader
    if control is not None:
        return control
    return 0 if estimates is None else estimates.left_at.index(0)


def _best_of(arms: set[int], estimates: Estimates | None) -> int:
    """The leader, or else the arm with the best mean, or the first while nothing is known."""
    if estimates is None:
        return min(arms)
    if estimates.leader in arms:
        return estimates.leader
    means = dict(enumerate(estimates.means))
    return max(sorted(arms), key=lambda arm: means.get(arm) or 0.0)
