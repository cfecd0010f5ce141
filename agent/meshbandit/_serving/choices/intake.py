"""Decides what each reward means: evidence, part of the second score, or nothing."""

from math import isfinite, isnan

from meshbandit._base import LeftOutCause, OutOfRangeError
from meshbandit._config import Scale
from meshbandit._serving.choices import records
from meshbandit._serving.choices.event_log import EventLog
from meshbandit._serving.choices.records import Chosen
from meshbandit._serving.sampler import Pick


class Intake:
    """Turns values in the user's units into events. It is for experiments that are not closed."""

    def __init__(self, log: EventLog, scale: Scale, clips: bool) -> None:
        self._log, self._state, self._scale, self._clips = log, log.state, scale, clips

    def take(self, chosen: Chosen, value: float) -> None:
        """Settle a waiting choice, or raise and leave it waiting."""
        scale = self._scale
        if scale.low <= value <= scale.high:
            event = records.Rewarded(chosen.serial, scale.to_unit(value), value)
        else:
            event = self._clip_or_refuse(chosen, value)
        self._log.events.append(event)
        self._state.on_rewarded(event, chosen)
        if chosen.own is not None:
            self.take_elsewhere(chosen.own, value)

    def take_elsewhere(self, own: Pick, value: float) -> None:
        """Count a reward that a key earned while it was shown another arm than its own."""
        is_in_play = own.arm in self._state.sampler.arms_in_play()
        self._leave_out(own, "elsewhere" if is_in_play else "late", self._gain(value))

    def pass_over(self, serial: int, value: float, is_tracked: bool, credited: Pick | None) -> None:
        """Count a reward for which no choice waits. ``credited`` is the pick that led to it."""
        is_late = serial < self._state.expired_below
        if credited is not None and credited.arm < self._state.sampler.arms and isfinite(value):
            if is_late:
                self._leave_out(credited, "late", self._gain(value))
            elif self._scale.threshold is None:  # A share of rewards is no sum to add to.
                self._leave_out(
                    credited, "further", self._scale.measured(value) - self._scale.measured(0.0)
                )
        self.check(value)
        if is_tracked:
            self._log.record(records.Ignored("late" if is_late else "repeated"))
        else:
            self._log.record(records.Ignored("untracked"))

    def fail(self, chosen: Chosen, timed_out: bool, at_least: float | None) -> None:
        """A measurement gave nothing. ``at_least`` is a value that it is known to have passed."""
        self._log.record(records.Failed(chosen.pick.arm, timed_out))
        if at_least is None:
            self._replace_mean(chosen.pick, "missing", 0.0)
        else:
            self._replace_mean(chosen.pick, "timeout", min(self._scale.measured(at_least), 0.0))

    def accepts(self, value: float) -> bool:
        return self._scale.low <= value <= self._scale.high or (self._clips and isfinite(value))

    def check(self, value: float) -> None:
        """Raises for a value that is to be refused."""
        if not self.accepts(value):
            raise OutOfRangeError(f"the reward {value!r} is outside the range {self._scale}")

    def _clip_or_refuse(self, chosen: Chosen, value: float) -> records.Rewarded:
        scale, pick, measured = self._scale, chosen.pick, self._scale.measured(value)
        try:
            self.check(value)
        except OutOfRangeError:
            if chosen.serial not in self._state.refused:  # A retry is the same outcome again.
                if isfinite(value):
                    self._replace_mean(pick, "range", measured)
                else:
                    self._replace_mean(pick, "missing", 0.0)
            reward = None if isnan(value) else measured
            self._log.record(records.RewardRefused(pick.arm, reward, chosen.serial))
            raise
        side = -1 if (value > scale.high) == scale.minimize else 1
        value = scale.clip(value)
        reward = scale.to_unit(value)
        return records.Rewarded(chosen.serial, reward, value, side, measured - reward)

    def _gain(self, value: float) -> float:
        """Over the default reward or, with none, over the worst, which a missing one counts as."""
        return self._scale.measured(value) - (self._state.sampler.host.default_reward or 0.0)

    def _replace_mean(self, pick: Pick, cause: LeftOutCause, reward: float) -> None:
        self._leave_out(pick, cause, reward - self._state.mean_of(pick.arm))

    def _leave_out(self, pick: Pick, cause: LeftOutCause, amount: float) -> None:
        if pick.weight and amount:
            self._log.record(records.NotCounted(pick, cause, amount))
