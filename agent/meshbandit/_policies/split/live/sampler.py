"""Draws each live request's arm at random, and adds up the rewards of each open period."""

from collections.abc import Collection
from hashlib import shake_256

import numpy as np
from msgspec.structs import replace

from meshbandit._base import LeftOutCause
from meshbandit._mesh.messages import SiteFindings
from meshbandit._policies.split.evidence import Allocation, Evidence, Exit, draw_arms, guess
from meshbandit._policies.split.live.messages import PeriodPlan
from meshbandit._policies.split.live.open_periods import (
    OpenPeriod,
    PeriodClosed,
    PeriodOpened,
    PeriodReleased,
    PeriodSealed,
    SamplerEvent,
    SamplerState,
)
from meshbandit._policies.split.live.periods import Period
from meshbandit._serving import Outcome, PeriodRecord, Pick, Sampler, SamplerHost
from meshbandit._stats import Floats, LeftOut, Moments, resized

_BLOCK_BITS = 8  # Arms are drawn for 256 serial numbers at a time.
_PLACE_IN_BLOCK = 2**_BLOCK_BITS - 1


class PeriodSampler(Sampler):
    """Whether a request counts is settled before its arm is drawn, and never depends on the arm.

    A request counts if it comes in an open period whose shares this site can follow. Any other
    gets an arm by the shares that the site expects of the next period, or else by equal ones.
    """

    State = SamplerState
    Event = SamplerEvent

    def __init__(self, host: SamplerHost, arms: int, secret: bytes) -> None:
        super().__init__(host, arms)
        self._secret = secret
        self._expected: Floats = np.zeros(0)
        self.restore(SamplerState({}, [0] * arms, Moments.zeros(arms)))

    def snapshot(self) -> SamplerState:
        return self._state

    def restore(self, state: SamplerState) -> None:
        self._state, self.periods = state, state.periods
        latest = next(reversed(state.periods.values()), None)
        self.current = latest if latest is not None and latest.ended is None else None
        self._prepare()

    @property
    def size(self) -> int:
        return len(self.periods) * self.arms

    def pick(self, serial: int, room: float) -> Pick:
        if serial >> _BLOCK_BITS != self._block_number:
            self._draw_block(serial >> _BLOCK_BITS)
        pick = self._picks[self._block[serial & _PLACE_IN_BLOCK]]
        return pick if room else Pick(pick.arm, False, pick.probability)

    def arms_in_play(self) -> Collection[int]:
        return self._picks.keys()

    def on_chosen(self, serial: int, pick: Pick, time: float) -> None:
        assert self.current is not None
        self.current.waiting += 1
        self._state.unsettled[pick.arm] += 1

    def on_settled(self, serial: int, pick: Pick, reward: float | None, outcome: Outcome) -> None:
        arm, state = pick.arm, self._state
        state.unsettled[arm] -= 1
        if reward is not None:
            state.seen.add(arm, reward)
        # A plain tuple finds its Period, and is quicker to make.
        period = self.periods.get((pick.epoch, pick.period))  # type: ignore[call-overload]
        if period is None:
            return  # The mesh has gone past it without this site.
        period.waiting -= 1
        if reward is not None:
            period.rewards.add(arm, reward)

    def on_left_out(self, pick: Pick, cause: LeftOutCause, amount: float) -> None:
        """It goes up the tree with its own period or, once that has gone, with the next."""
        period = self.periods.get((pick.epoch, pick.period))  # type: ignore[call-overload]
        is_open = period is not None and not period.is_sealed
        (period.left_out if is_open else self._state.unreported).add(pick.arm, cause, amount)

    def on_untracked(self) -> None:
        if self.is_counting and self.current and not self.current.allocation.is_decided:
            self.current.left_out.untracked += 1

    def seal(self, period: Period) -> None:
        if not self.periods[period].is_sealed:
            self.change(PeriodSealed(period))

    def open(self, plan: PeriodPlan, mesh_means: Floats, now: float) -> None:
        """Fix the guesses for a new period. For them, a waiting choice has the default reward."""
        state, arms, default = self._state, len(plan.allocation.shares), self.host.default_reward
        seen = state.seen
        if default is not None:
            seen += Moments.of(1, default, default**2) * np.array(state.unsettled)
        guesses = guess(seen.resized(arms), resized(mesh_means, arms, np.nan))
        self.change(
            PeriodOpened(plan.period, plan.allocation, plan.began, guesses.tolist(), now, plan.skew)
        )

    def expect(self, allocation: Allocation, winner: int | None) -> None:
        """Hear what the evidence says now. It has no bearing on requests that count."""
        self._expected, self.winner = allocation.shares, winner
        if not self.is_counting:
            self._prepare()

    def findings(self) -> SiteFindings:
        state = self._state
        return SiteFindings(
            counted=state.counted,
            means=state.site_means.means(self.leader or 0, self.arms),
            waiting=sum(period.requests for period in self.periods.values()),
        )

    def close(self, now: float, ended: float, time_of_day: float) -> None:
        if self.current is not None:
            self.change(PeriodClosed(now, ended, time_of_day - ended))

    def release(self, period: Period, was_counted: bool, evidence: Evidence) -> None:
        """Forget a period that the confirmed evidence has gone past."""
        record = self.periods[period].record()
        self.change(PeriodReleased(period, was_counted))

        def exits(arms: dict[int, Exit]) -> dict[int, tuple[int, int]]:
            return {arm: (next(iter(exit.behind)), exit.requests) for arm, exit in arms.items()}

        decided = evidence.dropped | evidence.settled
        self.host.log_period(
            replace(
                record,
                counted=was_counted,
                winner=evidence.winner,
                dropped=exits(evidence.dropped),
                settled=exits(evidence.settled),
                compared={a: e.compared.requests for a, e in decided.items() if e.compared},
            )
        )

    def open_periods(self) -> list[PeriodRecord]:
        return [period.record() for period in self.periods.values()]

    def apply(self, event: SamplerEvent) -> None:
        if isinstance(event, PeriodReleased):
            self._on_released(event)
            return
        if isinstance(event, PeriodSealed):
            state, period = self._state, self.periods[event.period]
            period.left_out += state.unreported
            period.is_sealed, state.unreported = True, LeftOut()
            return
        if self.current is not None:
            self.current.ended = event.began if isinstance(event, PeriodOpened) else event.ended
            self.current.skews = self.current.skews[0], event.skew
            self.current.closed_at, self.current = event.now, None
        if isinstance(event, PeriodOpened):
            nothing = Moments.zeros(len(event.guesses))
            self.current = self.periods[event.period] = OpenPeriod(
                event.period,
                event.allocation,
                event.began,
                event.guesses,
                nothing,
                skews=(event.skew, event.skew),
            )
        self._prepare()

    def _on_released(self, event: PeriodReleased) -> None:
        state, period = self._state, self.periods.pop(event.period)
        if event.was_counted:
            state.site_means.add(period.allocation, period.rewards)
            state.counted += period.rewards.total_count
        if period is self.current:
            self.current = None
            self._prepare()

    def on_arms_changed(self) -> None:
        state = self._state
        state.unsettled += [0] * (self.arms - len(state.unsettled))
        state.seen = state.seen.resized(self.arms)
        self._prepare()

    def _prepare(self) -> None:
        """Work out each arm's answer ahead, so that a request only looks one up."""
        is_allowed = np.ones(self.arms)
        is_allowed[list(self.retired)] = 0
        period, shares = None, resized(self._expected, self.arms) * is_allowed
        if self.current is not None:
            planned = self.current.allocation.shares
            allowed = resized(planned, self.arms) * is_allowed
            if np.count_nonzero(allowed) == np.count_nonzero(planned):
                period, shares = self.current.period, allowed
        self.is_counting = period is not None
        if not self.is_counting:
            shares = shares / shares.sum() if shares.any() else is_allowed / is_allowed.sum()
        self.shares: Floats = shares
        epoch, number = period or (None, None)
        compares = self.is_counting and not (self.current and self.current.allocation.is_decided)
        self._picks = {
            arm: Pick(arm, self.is_counting, share, epoch, number, 1 / share if compares else 0.0)
            for arm, share in enumerate(shares.tolist())
            if share
        }
        self._block_number = -1

    def _draw_block(self, number: int) -> None:
        """A serial number's draw follows from the site's secret, so nobody else can predict it."""
        stream = shake_256(self._secret + b"arms" + number.to_bytes(8))
        bits = np.frombuffer(stream.digest(8 << _BLOCK_BITS), "<u8")
        self._block: list[int] = draw_arms(self.shares, (bits >> 11) * 2.0**-53).tolist()
        self._block_number = number

    @property
    def is_ready(self) -> bool:
        """Never: periods go by the clock, so the next tick is soon enough."""
        return False

    @property
    def wants_measurement(self) -> bool:
        """A site that measures its arms goes on for as long as there is more than one to try."""
        return self.is_counting and len(self._picks) > 1

    def awaited(self) -> int:
        closed = (each for each in self.periods.values() if each is not self.current)
        return next((each.waiting for each in closed if each.waiting), 0)
