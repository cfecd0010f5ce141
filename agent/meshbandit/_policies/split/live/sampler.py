"""Draws each live request's arm at random, and has a book for each metric add up its rewards."""

from collections.abc import Collection, Iterable, Iterator
from hashlib import shake_256
from itertools import chain, islice, repeat
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from meshbandit._base import LeftOutCause
from meshbandit._config import Launch
from meshbandit._mesh.messages import SiteFindings
from meshbandit._policies.split.evidence import Allocation, Evidence, Exit, draw_arms
from meshbandit._policies.split.live.book import Book
from meshbandit._policies.split.live.messages import PeriodPlan
from meshbandit._policies.split.live.open_periods import (
    BookState,
    OpenPeriod,
    PackedPeriod,
    PeriodClosed,
    PeriodOpened,
    PeriodReleased,
    PeriodSealed,
    SamplerEvent,
)
from meshbandit._policies.split.live.periods import Period
from meshbandit._serving import (
    MetricSampler,
    MetricTerms,
    Outcome,
    PeriodRecord,
    Pick,
    Profile,
    SamplerHost,
    Value,
)
from meshbandit._stats import Floats, resized
from meshbandit._storage import read_schema

_BLOCK_BITS = 8  # Arms are drawn for 256 serial numbers at a time.
_PLACE_IN_BLOCK = 2**_BLOCK_BITS - 1
_READY_NUMBERS = 2**15  # In the open periods that are not compressed. Each snapshot writes them.


class PeriodSampler(MetricSampler):
    """Whether a request counts is settled before its arm is drawn, and never depends on the arm.

    A request counts if it comes in an open period whose shares this site can follow. Any other
    gets an arm by the shares that the site expects of the next period, or else by equal ones.
    """

    State = list[BookState]
    Event = SamplerEvent

    def __init__(
        self, host: SamplerHost, arms: int, secret: bytes, launch: Launch | None = None
    ) -> None:
        super().__init__(host, arms)
        self._secret = secret
        self._expected: Floats = np.zeros(0)
        covariates, segments = (len(launch.covariates), len(launch.segments)) if launch else (0, 0)
        metrics = host.metrics or (MetricTerms(host.window_seconds, host.default_reward),)
        room = _READY_NUMBERS // len(metrics)
        self.books = [
            Book(metric, terms, arms, covariates, 0 if metric else segments, room, self._on_unsaved)
            for metric, terms in enumerate(metrics)
        ]
        self._deciding = self.books[0]
        self._prepare()

    def snapshot(self) -> list[BookState]:
        return [book.state for book in self.books]

    def restore(self, state: list[BookState]) -> None:
        for book, own in zip(self.books, state, strict=True):
            book.restore(own)
        self._prepare()

    def _on_unsaved(self, size: int) -> None:
        self.unsaved_bytes += size

    def spill(self) -> Iterator[tuple[bytes, bytes | None]]:
        for book in self.books:
            yield from book.periods.spill()
        self.unsaved_bytes = 0

    def load(self, rows: Iterable[bytes]) -> None:
        packed = [read_schema(row, PackedPeriod) for row in rows]
        for book in self.books:
            book.periods.load(each for each in packed if each.metric == book.metric)

    @property
    def current(self) -> OpenPeriod | None:
        return self._deciding.current

    @property
    def size(self) -> int:
        return sum(book.size for book in self.books)

    def pick(self, serial: int, room: float) -> Pick:
        if serial >> _BLOCK_BITS != self._block_number:
            self._draw_block(serial >> _BLOCK_BITS)
        pick = self._picks[self._block[serial & _PLACE_IN_BLOCK]]
        return pick if room else Pick(pick.arm, False, pick.probability)

    def arms_in_play(self) -> Collection[int]:
        return self._picks.keys()

    def with_profile(self, pick: Pick, profile: Profile) -> Pick:
        covariates, fit = profile.covariates, self.current and self.current.fit
        if pick.counted and fit:
            far_out = [place for place, value in enumerate(covariates) if fit.is_odd(place, value)]
            shifts = [book.shift(covariates) for book in self.books]
            profile = Profile(profile.segments, covariates, (*profile.odd, *far_out), (*shifts,))
        return replace(pick, profile=profile)

    def on_chosen(self, serial: int, pick: Pick, time: float) -> None:
        if self.host.metrics:
            for book in self.books:
                book.enter(serial, pick)
            return
        book = self._deciding
        assert book.current is not None
        book.current.waiting += 1
        book.state.unsettled[pick.arm] += 1

    def on_revised(
        self, serial: int, pick: Pick, metric: int, before: Value, after: Value, cause: LeftOutCause
    ) -> None:
        self.books[metric].revise(serial, pick, before, after, cause)

    def on_cut(self, now: float, serial: int) -> None:
        for book in self.books:
            book.periods.cut(now, serial)

    def on_settled(self, serial: int, pick: Pick, reward: float | None, outcome: Outcome) -> None:
        if not self.host.metrics:
            book = self._deciding
            book.state.unsettled[pick.arm] -= 1
            if (period := book.period_of(serial, pick)) is not None:
                period.waiting -= 1
            book.add(period, pick, reward)

    def on_left_out(self, pick: Pick, cause: LeftOutCause, amount: float) -> None:
        self._deciding.leave_out(pick, cause, amount)

    def on_untracked(self) -> None:
        if self.is_counting and self.current and not self.current.allocation.is_decided:
            self.current.left_out.untracked += 1

    def seal(self, book: Book, period: Period) -> None:
        if not book.periods[period].is_sealed:
            self.change(PeriodSealed(period, book.metric))

    def open(self, plan: PeriodPlan, mesh_means: Floats, now: float) -> None:
        """Fix the guesses for a new period. The mesh's means are of the deciding metric."""
        allocation = plan.allocation
        means = resized(mesh_means, len(allocation.shares), np.nan)
        predictions = [
            book.predict(means * np.nan if book.metric else means, allocation.is_exact)
            for book in self.books
        ]
        self.change(PeriodOpened(plan.period, allocation, plan.began, predictions, now, plan.skew))

    def expect(self, allocation: Allocation, winner: int | None) -> None:
        """Hear what the evidence says now. It has no bearing on requests that count."""
        self._expected, self.winner = allocation.shares, winner
        if not self.is_counting:
            self._prepare()

    def findings(self) -> SiteFindings:
        state = self._deciding.state
        return SiteFindings(
            counted=state.counted,
            means=state.site_means.means(self.leader or 0, self.arms),
            waiting=sum(map(attrgetter("requests"), self._deciding.periods.outlines())),
        )

    def close(self, now: float, ended: float, time_of_day: float) -> None:
        if any(book.current is not None for book in self.books):
            self.change(PeriodClosed(now, ended, time_of_day - ended))

    def release(self, book: Book, period: Period, was_counted: bool, evidence: Evidence) -> None:
        """Forget a period that the confirmed evidence has gone past."""
        record = book.record(period)
        self.change(PeriodReleased(period, was_counted, book.metric))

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
                harmful=list(evidence.harmful),
                requests_to_decision=evidence.requests_to_decision,
            )
        )

    def count_open_periods(self) -> int:
        return sum(len(book.periods) for book in self.books)

    def open_periods(self, first: int, end: int) -> list[PeriodRecord]:
        places = chain.from_iterable(zip(repeat(book), book.periods) for book in self.books)
        return [book.record(period) for book, period in list(islice(places, first, end))]

    def apply(self, event: SamplerEvent) -> None:
        current = self.current
        match event:
            case PeriodReleased(period, was_counted, metric):
                self.books[metric].release(period, was_counted)
            case PeriodSealed(period, metric):
                self.books[metric].seal(period)
            case PeriodClosed(now, ended, skew):
                for book in self.books:
                    book.close(now, ended, skew)
            case PeriodOpened():
                for book in self.books:
                    book.close(event.now, event.began, event.skew)
                    book.open(event)
        if self.current is not current:
            self._prepare()

    def on_arms_changed(self) -> None:
        for book in self.books:
            book.resize(self.arms)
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
        periods, current = self._deciding.periods.outlines(), self.current
        return next((each.waiting for each in periods if each.waiting and each is not current), 0)
