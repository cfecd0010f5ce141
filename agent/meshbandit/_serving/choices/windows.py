"""Ends the wait of choices whose reward has not come in time, and forgets old keys."""

from math import inf

from meshbandit._config import DEFAULT_STICKY_SECONDS
from meshbandit._serving.choices import records
from meshbandit._serving.choices.event_log import EventLog
from meshbandit._serving.choices.records import Chosen
from meshbandit._serving.sampler import Outcome

_EXPIRIES_AT_ONCE = 100  # In one call, beyond as many as have been made since the last.
_EXPIRIES_WITH_A_CHOICE = 4


class Windows:
    """A choice waits for ``seconds`` of the site's clock, which stands while the agent is down.

    ``default_value`` is what a missing reward counts as, in the user's units.
    """

    def __init__(
        self,
        log: EventLog,
        seconds: float,
        default_value: float | None,
        sticky_seconds: float | None,
    ) -> None:
        self._log, self._state, self._sampler = log, log.state, log.state.sampler
        self.seconds, self._sticky_seconds = seconds, sticky_seconds
        self._default_value = default_value
        self._renewed_at = -inf
        self._serial_at_tick = self._state.serial
        self.next_deadline = inf  # No window ends before it, as far as ``expire`` has seen.

    def resume(self, now: float) -> None:
        """The agent has started."""
        if self._sampler.renews_windows:
            self._renewed_at = now

    def deadline(self, chosen: Chosen) -> float:
        return max(chosen.time, self._renewed_at) + self.seconds

    @property
    def key_seconds(self) -> float:
        """How long a key is kept. One that was forgotten in mid-test would count a second time."""
        if self._sticky_seconds is not None:
            return self._sticky_seconds
        return inf if self._sampler.winner is None else DEFAULT_STICKY_SECONDS

    def expire(self, now: float) -> bool:
        """Do what is due by now, or a bounded part of it. True if some is left for later."""
        state, is_behind = self._state, False
        most = _EXPIRIES_AT_ONCE + state.serial - self._serial_at_tick
        self._serial_at_tick = state.serial
        if state.waiting.count:
            is_behind = self._expire_some(now, most)
        if state.keys:
            before = inf if state.closed else now - self.key_seconds
            is_behind |= state.keys.forget(before, state.settled_below())
        return is_behind

    def keep_up(self, now: float) -> None:
        """Call it with each choice once ``next_deadline`` has come.

        Windows end at about the rate at which choices are made. Ending a few with each request
        leaves little for the next tick, during which every request would have to wait.
        """
        self._expire_some(now, _EXPIRIES_WITH_A_CHOICE)

    def give_up(self) -> None:
        """End the windows of the choices that wait now. Many take several calls of ``expire``."""
        if self._state.waiting.count and not self._state.closed:
            self._log.record(records.GaveUp())
            self._expire_some(-inf, _EXPIRIES_AT_ONCE)

    def _expire_some(self, now: float, most: int) -> bool:
        state, log, event = self._state, self._log, None
        for _ in range(most):
            chosen = state.waiting.oldest()
            if chosen is None:
                log.needs_snapshot |= state.closed is not None
                self.next_deadline = inf
                return False
            is_over = state.closed or chosen.serial < state.given_up_below
            self.next_deadline = self.deadline(chosen)
            if not (is_over or self.next_deadline <= now):
                return False
            outcome = self._outcome(chosen.serial)
            if event is None or event.outcome != outcome:
                event = self._expiry(chosen.serial, outcome)
                log.events.append(event)
            event.last = chosen.serial  # One event stands for the whole stretch.
            state.expire(chosen, event)
            log.work += 1
        return True

    def _outcome(self, serial: int) -> Outcome:
        """Only silence through a whole window stands for the default reward."""
        state = self._state
        if state.closed:
            return "unsettled"
        is_silent = serial >= state.given_up_below and serial not in state.refused
        return "defaulted" if is_silent and self._default_value is not None else "missing"

    def _expiry(self, serial: int, outcome: Outcome) -> records.Expired:
        if outcome != "defaulted":
            return records.Expired(serial, serial, outcome)
        reward = self._sampler.host.default_reward
        return records.Expired(serial, serial, outcome, reward, self._default_value)
