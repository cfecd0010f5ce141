"""Adds up one metric's rewards at one site, in each period that is open."""

from collections.abc import Callable

import numpy as np

from meshbandit._base import LeftOutCause
from meshbandit._policies.split.evidence import PairTotals, guess
from meshbandit._policies.split.live.messages import PeriodHeader, Subtotal
from meshbandit._policies.split.live.open_periods import (
    BookState,
    OpenPeriod,
    PeriodOpened,
    Prediction,
)
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.live.shelf import Shelf
from meshbandit._serving import MetricTerms, PeriodRecord, Pick, Profile, Value
from meshbandit._stats import Floats, LeftOut, Moments, Regression, Residuals

_NO_PROFILE = Profile()


class Book:
    """Only its sampler changes it, as the journal's events are applied."""

    def __init__(
        self,
        metric: int,
        terms: MetricTerms,
        arms: int,
        covariates: int,
        segments: int,
        room: int,
        on_unsaved: Callable[[int], None],
    ) -> None:
        """``room`` is how many numbers of its periods it may keep uncompressed."""
        self.metric, self.terms, self.segments, self._room = metric, terms, segments, room
        self._on_unsaved = on_unsaved
        regression = Regression.begin(covariates) if covariates else None
        self.restore(BookState({}, [0] * arms, Moments.zeros(arms), regression=regression))

    def restore(self, state: BookState) -> None:
        self.state = state
        self.periods = Shelf(
            state, self.metric, self.terms.window_seconds, self._room, self._on_unsaved
        )
        self.current = next((each for each in state.periods.values() if each.ended is None), None)

    def resize(self, arms: int) -> None:
        state = self.state
        state.unsettled += [0] * (arms - len(state.unsettled))
        state.seen = state.seen.resized(arms)

    @property
    def size(self) -> int:
        """Roughly how many items a snapshot holds."""
        own = self.state.pairs.size if self.state.pairs else 0
        return len(self.state.periods) * (len(self.state.unsettled) + self.segments) + own

    def period_of(self, serial: int, pick: Pick) -> OpenPeriod | None:
        """None if a pause has cut the choice's window, or the mesh has gone past its period."""
        period = self._period_named_in(pick)
        return period if period is not None and serial >= period.first_serial else None

    def _period_named_in(self, pick: Pick) -> OpenPeriod | None:
        # A plain tuple finds its Period, and is quicker to make.
        name: Period = (pick.epoch, pick.period)  # type: ignore[assignment]
        return self.state.periods.get(name) or self.periods.get(name)

    def predict(self, mesh_means: Floats, is_exact: bool) -> Prediction:
        """For the next period. A choice that waits is taken to have the default reward."""
        state, empty, seen = self.state, self.terms.empty, self.state.seen
        if empty is not None:
            seen += Moments.of(1, empty, empty**2) * np.array(state.unsettled)
        # Most visitors give nothing, so on a wide range a first guess in its middle is far off.
        at_first = empty if is_exact and empty is not None else 0.5
        guesses = guess(seen.resized(len(mesh_means)), mesh_means, at_first)
        return Prediction(guesses.tolist(), state.regression.fit() if state.regression else None)

    def shift(self, covariates: tuple[float, ...]) -> float:
        """No guess may leave the range with it."""
        period = self.current
        if period is None or period.fit is None:
            return 0.0
        shift = period.fit.shift(covariates) if any(period.fit.slopes) else 0.0
        return shift and min(max(shift, -min(period.guesses)), 1 - max(period.guesses))

    def open(self, event: PeriodOpened) -> None:
        prediction, arms = event.predictions[self.metric], len(event.allocation.shares)
        groups = 1 + self.segments if event.allocation.is_exact else 0
        self.current = OpenPeriod(
            event.period,
            event.allocation,
            event.began,
            prediction.guesses,
            Moments.zeros(arms),
            skews=(event.skew, event.skew),
            residuals=[Residuals.zeros(arms) for _ in range(groups)],
            fit=prediction.fit,
        )
        self.periods.put(self.current)
        if self.state.regression is not None:
            self.state.regression.fade()

    def close(self, now: float, ended: float, skew: float) -> None:
        if (period := self.current) is not None:
            period.ended, period.closed_at, period.skews = ended, now, (period.skews[0], skew)
            self.current = None

    def enter(self, serial: int, pick: Pick) -> None:
        """Count a new visitor, with the value of no event."""
        if self.state.regression is not None and pick.profile is not None:
            self.state.regression.see(pick.profile.covariates)
        self.add(self.period_of(serial, pick), pick, self.terms.empty)

    def revise(
        self, serial: int, pick: Pick, before: Value, after: Value, cause: LeftOutCause
    ) -> None:
        period = self.period_of(serial, pick)
        if after.reward != before.reward and period is not None and not period.is_sealed:
            self.add(period, pick, after.reward, before.reward)
        if after.excess != before.excess:
            self.leave_out(pick, "range", pick.weight * after.excess, pick.weight * before.excess)
        if after.outside != before.outside:
            self.leave_out(pick, cause, pick.weight * after.outside, pick.weight * before.outside)

    def add(
        self,
        period: OpenPeriod | None,
        pick: Pick,
        reward: float | None,
        instead_of: float | None = None,
    ) -> None:
        if reward is None:
            return
        arm, state, profile = pick.arm, self.state, pick.profile or _NO_PROFILE
        shift = profile.shifts[self.metric] if profile.shifts else 0.0
        steps = ((reward, 1),) if instead_of is None else ((instead_of, -1), (reward, 1))
        for value, times in steps:
            state.seen.add(arm, value, times)
            if period is None:
                continue
            period.rewards.add(arm, value, times)
            if period.residuals:
                residual = value - period.guesses[arm] - shift
                period.residuals[0].add(arm, residual, shift, times)
                for segment in profile.segments if self.segments else ():
                    period.residuals[1 + segment].add(arm, residual, shift, times)
        if state.regression is not None and period is not None and period.fit is not None:
            state.regression.add(period.fit.features(profile.covariates), reward, instead_of)

    def leave_out(
        self, pick: Pick, cause: LeftOutCause, amount: float, instead_of: float = 0.0
    ) -> None:
        """It goes up the tree with its own period or, once that has gone, with the next."""
        period = self._period_named_in(pick)
        if period is not None and period.first_serial:
            return  # Most of its visitors, or all, are not in the evidence.
        left_out = self.state.unreported if period is None or period.is_sealed else period.left_out
        left_out.add(pick.arm, cause, amount, instead_of)

    def seal(self, name: Period) -> None:
        state, period = self.state, self.periods[name]
        period.left_out += state.unreported
        period.is_sealed, state.unreported = True, LeftOut()

    def release(self, name: Period, was_counted: bool) -> None:
        state, period = self.state, self.periods.pop(name)
        if period is self.current:
            self.current = None
        if was_counted and not self.metric and period.rewards.total_count:
            state.site_means.add(period.allocation, period.rewards)
            state.counted += period.rewards.total_count
            if period.residuals:
                pairs = state.pairs or PairTotals(len(period.guesses))
                state.pairs = pairs.count(period.allocation, period.totals())

    def subtotal(self, name: Period) -> Subtotal:
        """Once the period is closed and no choice is waiting."""
        period = self.periods[name]
        assert period.ended is not None and not period.waiting
        header = PeriodHeader(period.allocation, period.began, period.ended, period.skews)
        return Subtotal(name, header, period.totals().as_sum(), self.metric)

    def record(self, name: Period) -> PeriodRecord:
        """For the decision log, while it is not known whether the period was counted."""
        period = self.periods.peek(name)
        shares, is_decided = period.allocation.shares.tolist(), period.allocation.is_decided
        return PeriodRecord(
            *name,
            shares,
            period.guesses,
            None,
            is_decided,
            metric=self.metric,
            first_serial=period.first_serial,
        )
