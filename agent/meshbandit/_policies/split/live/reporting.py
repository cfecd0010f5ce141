"""When a site's own totals may be reported, and whether they were counted in the end.

A site keeps each period until a confirmed state has gone past it. The state says which epoch
counted the period, and the site knows whether it reported the period in that epoch.
"""

from itertools import dropwhile
from math import isfinite

from msgspec import Struct

from meshbandit._policies.learning import Host
from meshbandit._policies.split.evidence import Evidence
from meshbandit._policies.split.live.handover import Handovers
from meshbandit._policies.split.live.messages import SharedState, Subtotal
from meshbandit._policies.split.live.periods import Period, PeriodOrder, Span, covering
from meshbandit._policies.split.live.sampler import PeriodSampler


class ReportedRange(Struct, frozen=True, forbid_unknown_fields=True):
    """In this epoch, the site reports every period from ``first`` on: its own, and these sites'."""

    epoch: int
    first: Period
    delegate_of: list[int]

    def covers(self, period: Period, state: SharedState) -> bool:
        """Whether a period that the state has gone past was counted with this site's report."""
        return period >= self.first and state.epoch_that_counted(period) == self.epoch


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
        periods = [*self._sampler.periods, *(period for _, period in self._handovers.inherited)]
        return covering(Span(epoch, number, number) for epoch, number in periods)

    def is_due(self, period: Period) -> bool:
        """Whether this site's part of a period that has ended may go up the tree."""
        own, window = self._sampler.periods.get(period), self._sampler.host.window_seconds
        if own is None:
            return True
        if own.waiting or own.closed_at is None:
            return False
        # Good outcomes may settle a period sooner. If a site can be left out, what it had reported
        # by then must not depend on its rewards. If it is private, nor must the time of its report.
        is_held = self._host.config.private or self._host.config.may_evict
        if not (is_held and isfinite(window)):  # Measurements have no window.
            return True
        return self._host.ticked_at >= own.closed_at + window

    def discard_open_periods(self, evidence: Evidence) -> None:
        """For a site that leaves: forget every period from the first that is not yet due.

        Its windows have been cut short, so arms whose rewards come late would look worse.
        """
        periods = self._sampler.periods
        for period in list(
            dropwhile(lambda each: periods[each].is_sealed or self.is_due(each), periods)
        ):
            self._sampler.release(period, False, evidence)

    def totals(self, period: Period) -> list[Subtotal]:
        """All that this site adds to a period."""
        assert self.state.reported is not None
        own = self._sampler.periods.get(period)
        if own is not None:
            self._sampler.seal(period)
        inherited = self._handovers.totals(period, self.state.reported.delegate_of)
        return [own.subtotal(), *inherited] if own else inherited

    def confirm(self, state: SharedState, order: PeriodOrder) -> None:
        """Let go of the periods that a newly confirmed state has gone past."""
        if state.last_period is not None and not self._handovers.state.has_handed_over:
            self._release_own(state, state.last_period)
            self._release_inherited(state, state.last_period)
        own = self._host.assignment.site
        delegate_of = [
            site for site, delegate in order.delegates.items() if delegate == own != site
        ]
        self.state.reported = ReportedRange(order.epoch, order.after(None), delegate_of)

    def _release_own(self, state: SharedState, last: Period) -> None:
        periods, reported = self._sampler.periods, self.state.reported
        while periods and (period := next(iter(periods))) <= last:
            was_counted = reported is not None and reported.covers(period, state)
            self.state.passed_over += 0 if was_counted else periods[period].requests
            self._sampler.release(period, was_counted, state.evidence)

    def _release_inherited(self, state: SharedState, last: Period) -> None:
        handovers, reported = self._handovers, self.state.reported
        for site, period in [key for key in handovers.inherited if key[1] <= last]:
            by_this_site = (
                reported is not None
                and site in reported.delegate_of
                and reported.covers(period, state)
            )
            # Until the end of the epoch in which it handed them over, a site reports them itself.
            by_that_site = state.epoch_that_counted(period) == handovers.state.inherited_in[site]
            handovers.release((site, period), by_this_site or by_that_site)
