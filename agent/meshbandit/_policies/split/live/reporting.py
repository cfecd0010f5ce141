"""When a site's own totals may be reported, and whether they were counted in the end.

A site keeps each period until a confirmed state has gone past it. The state says which epoch
counted the period, and the site knows whether it reported the period in that epoch.
"""

from math import isfinite

from msgspec import Struct

from meshbandit._policies.learning import Host
from meshbandit._policies.split.evidence import Evidence
from meshbandit._policies.split.live.book import Book
from meshbandit._policies.split.live.handover import Handovers
from meshbandit._policies.split.live.messages import SharedState, Subtotal
from meshbandit._policies.split.live.periods import Period, PeriodOrder, Span, covering
from meshbandit._policies.split.live.sampler import PeriodSampler


class ReportedRange(Struct, frozen=True, forbid_unknown_fields=True):
    """In this epoch, the site reports every period from ``first`` on: its own, and these sites'."""

    epoch: int
    first: Period
    delegate_of: list[int]

    def covers(self, period: Period, state: SharedState, metric: int) -> bool:
        """Whether a period that the state has gone past was counted with this site's report."""
        return period >= self.first and state.epoch_that_counted(period, metric) == self.epoch


class ReportingState(Struct, forbid_unknown_fields=True):
    """``reported`` is from the latest epoch in which this site heard a confirmation."""

    reported: ReportedRange | None = None
    passed_over: int = 0  # Requests in periods that the mesh counted without this site.
    last_masked: Period | None = None  # The latest that this site has put into a masked sum.


class Reporting:
    """The totals that this site answers for: its own, and those that it has inherited."""

    def __init__(self, host: Host, sampler: PeriodSampler, handovers: Handovers) -> None:
        self._host, self._sampler, self._handovers = host, sampler, handovers
        self.state = ReportingState()

    def spans(self) -> list[Span]:
        periods = [period for book in self._sampler.books for period in book.periods]
        periods += [period for _, period, _ in self._handovers.inherited]
        return covering(Span(epoch, number, number) for epoch, number in periods)

    def is_due(self, book: Book, period: Period) -> bool:
        """Whether this site's part of a period that has ended may go up the tree."""
        own, config = book.periods.outline(period), self._host.config
        if own is None:
            return True
        if own.waiting or own.closed_at is None:
            return False
        # Good outcomes may settle a period sooner. If a site can be left out, what it had reported
        # by then must not depend on its rewards. If it is private, nor must the time of its report.
        # And a visitor who is followed may have more events until the window ends.
        is_held = config.private or config.may_evict or self._sampler.host.metrics
        if not (
            is_held and isfinite(window := book.terms.window_seconds)
        ):  # Measurements have none.
            return True
        return self._host.ticked_at >= own.closed_at + window

    def discard_open_periods(self, evidence: Evidence) -> None:
        """For a site that leaves: forget every period from the first that is not yet due.

        Its windows have been cut short, so arms whose rewards come late would look worse.
        """
        for book in self._sampler.books:
            is_cut_short = False
            for period, own in list(book.periods.items()):
                is_cut_short |= not (own.is_sealed or self.is_due(book, period))
                if is_cut_short:
                    self._sampler.release(book, period, False, evidence)

    def totals(self, book: Book, period: Period) -> list[Subtotal]:
        """All that this site adds to a metric's period."""
        assert self.state.reported is not None
        inherited = self._handovers.totals(period, self.state.reported.delegate_of, book.metric)
        if period not in book.periods:
            return inherited
        self._sampler.seal(book, period)
        return [book.subtotal(period), *inherited]

    def confirm(self, state: SharedState, order: PeriodOrder) -> None:
        """Let go of the periods that a newly confirmed state has gone past."""
        for book in () if self._handovers.state.has_handed_over else self._sampler.books:
            if (last := state.last_period(book.metric)) is not None:
                self._release_own(book, state, last)
                self._release_inherited(book.metric, state, last)
        own = self._host.assignment.site
        delegate_of = [
            site for site, delegate in order.delegates.items() if delegate == own != site
        ]
        self.state.reported = ReportedRange(order.epoch, order.after(None), delegate_of)

    def _release_own(self, book: Book, state: SharedState, last: Period) -> None:
        periods, reported = book.periods, self.state.reported
        while periods and (period := next(iter(periods))) <= last:
            was_counted = reported is not None and reported.covers(period, state, book.metric)
            self.state.passed_over += 0 if was_counted or book.metric else periods[period].requests
            self._sampler.release(book, period, was_counted, state.evidence)

    def _release_inherited(self, metric: int, state: SharedState, last: Period) -> None:
        handovers, reported = self._handovers, self.state.reported
        for key in [key for key in handovers.inherited if key[1] <= last and key[2] == metric]:
            site, period, _ = key
            by_this_site = (
                reported is not None
                and site in reported.delegate_of
                and reported.covers(period, state, metric)
            )
            # Until the end of the epoch in which it handed them over, a site reports them itself.
            epoch = state.epoch_that_counted(period, metric)
            handovers.release(key, by_this_site or epoch == handovers.state.inherited_in[site])
