"""Answers one experiment's requests at a site, whatever the policy, and takes their rewards."""

from collections.abc import Callable, Collection, Iterable
from math import inf, isfinite, isnan
from typing import Any

import msgspec

from meshbandit._base import InputError, OutOfRangeError, Scale, UnknownChoiceError, limits
from meshbandit._protocol import Estimates, RewardCounts
from meshbandit._rewards.checks import ShareTest
from meshbandit._rewards.choices import records
from meshbandit._rewards.choices.event_log import EventLog
from meshbandit._rewards.choices.outbox import Outbox
from meshbandit._rewards.choices.records import Chosen
from meshbandit._rewards.choices.state import ChoiceState, Snapshot
from meshbandit._rewards.sampler import PeriodRecord, Pick, Sampler
from meshbandit._state import Changes, MemoryRows, Stored, dumps

_EXPIRIES_AT_ONCE = 250  # In one call, beyond as many as have been made since the last.
_CHECK_SECONDS = 0.5
_FARTHEST = 1e9  # In widths of the range. An infinite value is taken to be this far out.


class ChoiceTracker:
    """Decides what each request gets and what each reward means, and turns both into events.

    ``number`` is the experiment's. ``nonce`` must be new for each start of the agent, and goes into
    the ids. A tracker that is ``journalled`` needs ``restore`` before anything else, also when
    nothing has been stored yet.
    """

    def __init__(
        self,
        sampler: Sampler,
        scale: Scale,
        *,
        number: int = 0,
        nonce: str = "",
        clip: bool = False,
        window_seconds: float = inf,
        default_reward: float | None = None,
        sticky_seconds: float = inf,
        keeps_log: bool = False,
        journalled: bool = False,
    ) -> None:
        self.sampler, self.number, self.window_seconds = sampler, number, window_seconds
        self._scale, self._clip, self._default_value = scale, clip, default_reward
        self._nonce, self._keeps_log = f"{number}-{nonce}-", keeps_log
        self.sticky_seconds, self._is_journalled = sticky_seconds, journalled
        self._most_waiting = limits.STORED_CHOICES if journalled else limits.PENDING_CHOICES
        self._most_keys = limits.STORED_KEYS if journalled else limits.KEYS_IN_MEMORY
        # With no choice to show it, this is how often the journal learns that the agent is up.
        self._heartbeat_seconds = min(max(window_seconds / 50, 0.25), 30.0)
        self._log: EventLog | None = None
        self._share_test = ShareTest(sampler.arms)
        self._restarted_at = self._checked_at = -inf
        self._serial_at_tick = self._choices_after_close = 0
        sampler.window_seconds = window_seconds
        sampler.default_reward = None if default_reward is None else scale.to_unit(default_reward)
        sampler.record, sampler.log_period = self._record_for_sampler, self._log_period
        sampler.give_up = self.give_up
        if not journalled:
            empty = Snapshot.empty(sampler.arms)
            self._state = ChoiceState(sampler, empty, MemoryRows(), number, is_stored=False)
            self._apply(records.Started(self._nonce, 0.0, 0.0, keeps_log))

    def restore(self, stored: Stored, now: float) -> None:
        if not self._is_journalled:
            return
        self._log = EventLog(self.sampler, self.number, stored, now)
        state = self._state = self._log.state
        gap = 0.0 if state.alive_at is None else now - state.alive_at
        # It may have run for a heartbeat after its last sign of life. A clock that was set back
        # gives a negative time, which keeps windows from growing.
        down_seconds = min(gap, max(0.0, gap - 1.5 * self._heartbeat_seconds))
        if self.sampler.renews_windows:
            self._restarted_at, down_seconds = now, min(gap, 0.0)
        self._apply(records.Started(self._nonce, now, down_seconds, self._keeps_log))
        self._serial_at_tick = state.serial

    @property
    def has_changes(self) -> bool:
        return self._log is not None and self._log.has_changes

    @property
    def needs_commit(self) -> bool:
        """After a choice or a reward: whether there is something to store, or to learn from."""
        return (self._log is not None and bool(self._log.events)) or self.sampler.is_ready

    def add_changes(self, changes: Changes) -> None:
        if self._log is not None:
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
        return sum(self._state.counts.pending()) if self.closed else len(self._state.waiting)

    @property
    def has_waiting(self) -> bool:
        """Also after the counts are final, until ``expire`` has let go of every choice."""
        return bool(self._state.waiting)

    @property
    def activity(self) -> tuple[int, ...]:
        """It changes whenever the counts do in a way that could raise an alarm."""
        counts = self._state.counts
        found = len(counts.changes) + len(counts.mismatched)
        return self.serial, self.pending, found, sum(counts.refused), sum(counts.missing)

    @property
    def keys(self) -> int:
        return len(self._state.keys)

    @property
    def closed(self) -> records.Closed | None:
        return self._state.closed

    @property
    def outbox(self) -> Outbox:
        return self._state.outbox

    def choose(
        self,
        now: float,
        key: str | None = None,
        among: Collection[int] | None = None,
        estimates: Callable[[], Estimates | None] = lambda: None,
    ) -> Chosen:
        """A new choice, or the key's earlier one. ``estimates`` ranks the arms of ``among``."""
        state, sampler = self._state, self.sampler
        if among is not None:
            among = set(among) - sampler.retired
            if not among:
                raise InputError("among must name at least one arm that is not retired")
        if state.closed is not None:
            return self._choose_closed(state.closed, now, among, estimates)
        room = max(0.0, 1 - len(state.waiting) / self._most_waiting)
        earlier, sticks = None, False
        if key is not None:
            earlier = state.keys.get(key)
            if earlier is not None and now - earlier.time >= self.sticky_seconds:
                earlier = None
            holds = earlier is not None and self._holds(earlier, now)
            if earlier is not None and holds and (among is None or earlier.pick.arm in among):
                return earlier
            sticks = not holds and len(state.keys) < self._most_keys
            if not (sticks or holds):
                room = 0.0  # A key that cannot be remembered would count again and again.
        is_free = among is None or among.issuperset(sampler.arms_in_play())
        if among is not None and not is_free:
            pick = sampler.uncounted(_best_of(among, estimates()))
        elif earlier is not None:  # A key counts once.
            pick, is_free = self._pick_again(), False
        else:
            pick = sampler.pick(state.serial, room)
            if pick.counted and sampler.shares is not None:
                self._share_test.add(pick.arm, sampler.shares)
        # Half of the limit is kept for choices that count.
        chosen = Chosen(state.serial, pick, now, pick.counted or room > 0.5, is_free, key, sticks)
        if self._log is not None:
            self._log.events.append(chosen)
        state.on_chosen(chosen)
        return chosen

    def _holds(self, earlier: Chosen, now: float) -> bool:
        """Whether a key keeps its arm: that is not retired, nor beaten with its window passed."""
        arm, winner = earlier.pick.arm, self.sampler.winner
        if arm in self.sampler.retired:
            return False
        return winner is None or winner == arm or now < self._deadline(earlier)

    def _pick_again(self) -> Pick:
        sampler = self.sampler
        if sampler.winner is not None and sampler.winner not in sampler.retired:
            return sampler.uncounted(sampler.winner)
        return sampler.pick(self.serial, 0.0)

    def _choose_closed(
        self,
        closed: records.Closed,
        now: float,
        among: set[int] | None,
        estimates: Callable[[], Estimates | None],
    ) -> Chosen:
        arm = self.sampler.leader if closed.arm is None else closed.arm
        allowed = among or set(range(self.sampler.arms)) - self.sampler.retired
        if arm is None or arm not in allowed:
            arm = _best_of(allowed, estimates())
        self._choices_after_close += 1
        serial = self.serial + self._choices_after_close - 1
        return Chosen(serial, self.sampler.uncounted(arm), now, is_tracked=False, is_free=False)

    def id_of(self, chosen: Chosen) -> str:
        """Text that no other choice at this site gets. It begins with the experiment's number."""
        return self._state.starts.id_of(chosen)

    def reward_id(self, id: str, value: float) -> bool:
        """``reward``, for the choice to which ``id_of`` gave this text."""
        found = self._state.starts.parse(id)
        if found is None or found[0] >= self._state.serial:
            return self._reward_unknown(value, "made no choice with this id")
        return self.reward(found[0], value, is_tracked=found[1])

    def reward_key(self, key: str, value: float) -> bool:
        """``reward``, for the key's latest choice."""
        chosen = None if self.closed else self._state.keys.get(key)
        if chosen is None:
            return self._reward_unknown(value, f"holds no choice for the key {key!r:.80}")
        return self.reward(chosen.serial, value, is_tracked=chosen.is_tracked)

    def _reward_unknown(self, value: float, what: str) -> bool:
        if self.closed:
            return self.reward(self.serial, value)
        self._apply(records.Ignored("unknown"))
        raise UnknownChoiceError(f"this agent {what}")

    def reward(self, serial: int, value: float, *, is_tracked: bool = True) -> bool:
        """Record a reward in the user's units. False if the choice does not wait for one."""
        state, scale = self._state, self._scale
        chosen = state.waiting.get(serial) if state.closed is None and is_tracked else None
        if scale.low <= value <= scale.high:
            event = records.Rewarded(serial, scale.to_unit(value), value)
        else:
            event = self._clip_or_refuse(serial, chosen, value)
        if chosen is not None:
            if self._log is not None:
                self._log.events.append(event)
            state.on_rewarded(event, chosen)
        elif state.closed is None:
            reason: Any = "late" if serial < state.expired_below else "repeated"
            self._apply(records.Ignored(reason if is_tracked else "untracked"))
        return chosen is not None

    def _clip_or_refuse(self, serial: int, chosen: Chosen | None, value: float) -> records.Rewarded:
        scale = self._scale
        measured = min(max(scale.to_unit(value), -_FARTHEST), _FARTHEST)
        if not (self._clip and isfinite(value)):
            if chosen is not None:
                self._apply(records.Refused(chosen.pick.arm, None if isnan(value) else measured))
            raise OutOfRangeError(f"the reward {value!r} is outside the range {scale}")
        side = -1 if (value > scale.high) == scale.minimize else 1
        value = min(max(value, scale.low), scale.high)
        reward = scale.to_unit(value)
        return records.Rewarded(serial, reward, value, side, measured - reward)

    def count_failure(self, arm: int, *, timed_out: bool = False) -> None:
        """A measurement gave nothing."""
        if not self.closed:
            self._apply(records.Failed(arm, timed_out))

    def abandon(self, serial: int) -> None:
        """No measurement succeeded for a choice, so it gets the worst reward."""
        if not self.closed:
            worst = self._scale.high if self._scale.minimize else self._scale.low
            self._apply(records.Abandoned(serial, worst))

    def expire(self, now: float) -> bool:
        """Do what is due by now, or a bounded part of it. True if some is left for later."""
        state = self._state
        most = _EXPIRIES_AT_ONCE + state.serial - self._serial_at_tick
        self._serial_at_tick = state.serial
        oldest = state.waiting.oldest()
        is_behind = oldest is not None and self._expire_some(now, most)
        is_timed = self.window_seconds < inf and not (self.closed or self.sampler.renews_windows)
        if oldest and is_timed and now - (state.alive_at or 0.0) >= self._heartbeat_seconds:
            self._apply(records.Alive(now))
        if state.keys:
            before = inf if self.closed else now - self.sticky_seconds
            oldest = state.waiting.oldest()
            is_behind |= state.keys.forget(before, oldest.serial if oldest else state.serial)
        if not self._checked_at <= now < self._checked_at + _CHECK_SECONDS:
            self._checked_at = now
            self._check()
        return is_behind

    def _expire_some(self, now: float, most: int) -> bool:
        state, log = self._state, self._log
        event = None
        for _ in range(most):
            chosen = state.waiting.oldest()
            if chosen is None:
                if log is not None and self.closed:
                    log.needs_snapshot = True
                return False
            is_over = self.closed or chosen.serial < state.given_up_below
            if not (is_over or self._deadline(chosen) <= now):
                return False
            if event is None:
                event = self._expiry(chosen.serial)
                if log is not None:
                    log.events.append(event)
            event.last = chosen.serial  # One event stands for the whole stretch.
            state.expire(chosen, event)
            if log is not None:
                log.work += 1
        return True

    def _expiry(self, serial: int) -> records.Expired:
        if self.closed:
            return records.Expired(serial, serial, "unsettled")
        if self._default_value is None:
            return records.Expired(serial, serial, "missing")
        reward = self.sampler.default_reward
        return records.Expired(serial, serial, "defaulted", reward, self._default_value)

    def _deadline(self, chosen: Chosen) -> float:
        began = chosen.time + self._state.starts.down_since(chosen.serial)
        return max(began, self._restarted_at) + self.window_seconds

    def _check(self) -> None:
        if self.closed:
            return
        counts = self._state.counts
        if self._state.change_test.untested:
            self._state.change_test.untested -= {change.arm for change in counts.changes}
            for change in self._state.change_test.find(self.sampler.arms):
                self._apply(records.ChangeFound(change))
        for arm in self._share_test.find():
            if arm not in counts.mismatched:
                self._apply(records.MismatchFound(arm))

    def give_up(self) -> None:
        """End the windows of the choices that wait now. Many take a while."""
        if self._state.waiting and not self.closed:
            self._apply(records.GaveUp())
            self._expire_some(-inf, _EXPIRIES_AT_ONCE)

    def set_arms(self, arms: int, retired: Iterable[int] = ()) -> None:
        """Follow the experiment's arms: new ones are appended, and retired ones keep a place."""
        if arms > self.sampler.arms or not self.sampler.retired.issuperset(retired := [*retired]):
            self._check()
            self._apply(records.ArmsChanged(arms, sorted(retired)))
            self._share_test = ShareTest(self.sampler.arms)

    def close(self) -> None:
        """Make the counts final. Choices are still answered, with the leader, but not counted."""
        if not self.closed:
            self._check()
            for period in self.sampler.open_periods():
                self._log_period(period)
            self._apply(records.Closed(None))

    def end(self, arm: int) -> None:
        """Close, serve this arm from now on, and in a while keep only the counts."""
        if self.closed != records.Closed(arm):
            self.close()
            self._apply(records.Closed(arm))
            if self._log is not None:
                self._log.needs_snapshot = True

    def mark_written(self, count: int, file: str | None, size: int) -> None:
        """The decision log has the first ``count`` items of the outbox, and ends at this place."""
        self._apply(records.Written(count, file, size))
        if self._log is not None and self.closed and not self.outbox:
            self._log.needs_snapshot = True

    def _record_for_sampler(self, event: Any) -> None:
        if self._log is not None and not self._state.has_ended:
            self._log.events.append(records.SamplerChanged(msgspec.Raw(dumps(event))))

    def _log_period(self, period: PeriodRecord) -> None:
        if self._keeps_log:
            self._apply(records.PeriodEnded(period))

    def _apply(self, event: records.Event) -> None:
        if self._log is not None:
            self._log.events.append(event)
        self._state.apply(event)


def _best_of(arms: set[int], estimates: Estimates | None) -> int:
    """The leader, or else the arm with the best mean, or the first while nothing is known."""
    if estimates is None:
        return min(arms)
    if estimates.leader in arms:
        return estimates.leader
    means = dict(enumerate(estimates.means))
    return max(sorted(arms), key=lambda arm: means.get(arm) or 0.0)
