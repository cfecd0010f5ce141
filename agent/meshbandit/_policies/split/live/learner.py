"""Runs split at one site of a live mesh, through restarts and changes of sites and arms."""

from typing import Any

from msgspec.structs import replace

from meshbandit._base import PeerError, limits
from meshbandit._mesh.links import Channel
from meshbandit._mesh.messages import Estimates, Findings, Report
from meshbandit._mesh.tree import Tree
from meshbandit._policies.learning import History, Host, LastingLearner, Snapshot
from meshbandit._policies.split.evidence import Evidence
from meshbandit._policies.split.findings import estimates_of, findings_of, rules_of, standing_of
from meshbandit._policies.split.live import outlook
from meshbandit._policies.split.live.agreement import Agreement, AgreementState, merged
from meshbandit._policies.split.live.book import Book
from meshbandit._policies.split.live.handover import Handovers, HandoverState
from meshbandit._policies.split.live.mesh_clock import MeshClock
from meshbandit._policies.split.live.messages import (
    LIVE_MESSAGES,
    Confirmation,
    Handover,
    Inventory,
    PeriodPlan,
    Proposal,
    ProposalReceipt,
    SharedState,
    Subtotal,
)
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.live.reporting import Reporting, ReportingState
from meshbandit._policies.split.live.root import Root
from meshbandit._policies.split.live.sampler import PeriodSampler
from meshbandit._policies.split.live.summing import Summing, SummingState
from meshbandit._storage import Schema, StoredDict, dumps, read_schema


class LiveState(Schema):
    """What changes at every step. Whatever is large has a part of the journal to itself."""

    agreement: AgreementState
    summing: list[SummingState]  # By metric.
    reporting: ReportingState
    handover: HandoverState
    plan: PeriodPlan | None
    told: dict[int, Period]
    has_lost_evidence: bool
    clock: MeshClock


class LiveLearner(LastingLearner):
    """It never finishes, since an arm may be added at any time. ``steps`` dates its evidence."""

    bodies = LIVE_MESSAGES
    weighs_left_out = True

    def __init__(self, host: Host, sampler: PeriodSampler) -> None:
        super().__init__(host)
        self.sampler, self._tree = sampler, host.tree
        self.agreement = Agreement(self._tree)
        self.summings = [Summing(self._tree, book.metric, book.segments) for book in sampler.books]
        self.handovers = Handovers(self._tree, self.sampler)
        self.reporting = Reporting(host, self.sampler, self.handovers)
        self._clock = MeshClock()
        self._root = Root(host, self.agreement, sampler, self._clock)
        self.plan: PeriodPlan | None = None  # This epoch's latest.
        self._told: dict[int, Period] = {}  # The latest plan that each listener has been sent.
        self._has_lost_evidence = self._lacks_evidence = False
        self._history = self._stored_history = History()
        self._shown: Evidence | None = None
        self._view: Estimates | None = None
        self._findings: Findings | None = None  # Of what is shown, once somebody has asked.

    def begin_epoch(self) -> None:
        """The site goes on with its current period until the new root's first plan comes."""
        self._tree = self.host.tree
        self.agreement.begin_epoch(self._tree)
        self.handovers.begin_epoch(self._tree)
        for summing in self.summings:
            summing.begin_epoch(self._tree)
        self._root.drafts.clear()
        self.plan, self._told, self._lacks_evidence = None, {}, False

    def reconfigure(self) -> None:
        """Show the confirmed evidence in the light of the arms that this site has heard of."""
        state = self.agreement.confirmed
        shown = self._shown = outlook.as_heard(state.evidence, self.host.config) if state else None
        self._findings = None
        has_view = shown is not None and (
            shown.requests
            or shown.harmful
            or len(shown.candidates) == 1
            or self._has_other_metrics(shown)
        )
        self._view = (
            estimates_of(shown, sites=len(self.host.mesh.sites)) if shown and has_view else None
        )
        if shown is not None:
            self.sampler.expect(shown.allocation(), shown.winner)

    @staticmethod
    def _has_other_metrics(evidence: Evidence) -> bool:
        return evidence.measures is not None and any(
            each.size for each in evidence.measures.metrics
        )

    def leave(self) -> None:
        """Count no more requests, and hand the totals of whole periods to a neighbour.

        A private site just goes, since the neighbour would see those totals.
        """
        if not (self.handovers.state.is_leaving or self.host.config.private):
            self.handovers.state.is_leaving = True
            now = self.host.now
            self.sampler.close(now, self._clock.time(now), self.host.time_of_day())
            if (state := self.agreement.confirmed) is not None:
                self.reporting.discard_open_periods(state.evidence)

    @property
    def has_left(self) -> bool:
        return self.handovers.is_complete or self.host.config.private

    def advance(self) -> bool:
        host, agreement = self.host, self.agreement
        has_moved = any([self._hear(channel) for channel in host.channels.values()])  # noqa: C419
        if not agreement.state.has_sent_inventory:
            return self._send_inventory() or has_moved
        has_moved |= agreement.acknowledge(len(host.config.arms), self._retired_here())
        if self._tree.is_root and agreement.is_stored_everywhere:
            before = agreement.confirmed
            agreement.confirm()
            self._on_confirmed(before)
        if agreement.is_established:
            has_moved |= any([*map(self._report, self.sampler.books), self.handovers.advance()])
        if self._tree.is_root:
            has_moved |= self._root.propose()
            if plan := self._root.due_plan(self.plan, self._open_periods < limits.OPEN_PERIODS):
                self._follow(plan)
                has_moved = True
        return self._pass_plan_on() or has_moved

    def _retired_here(self) -> set[int]:
        """If the evidence that stopped a harmful arm was lost, that arm must be retired instead."""
        state = self.agreement.stored
        return {*self.host.config.retired, *self.sampler.retired} - {
            *(state.evidence.harmful if state else ())
        }

    def _summing(self, metric: int) -> Summing:
        if metric >= len(self.summings) or (state := self.agreement.stored) is None:
            raise PeerError("sent totals of a metric that the experiment does not have")
        self.summings[metric].is_exact = state.evidence.rules.is_exact
        return self.summings[metric]

    def _hear(self, channel: Channel) -> bool:
        """Take a channel's next message, if its turn has come."""
        body, agreement = channel.peek(), self.agreement
        order, before = agreement.state.order, agreement.confirmed
        try:
            match body:
                case None:
                    return False
                case Inventory() if not agreement.state.has_sent_inventory:
                    return False  # It is read when those of all reporters have come.
                case Proposal() if (
                    body.version.state.evidence.rules.launch == self.host.config.launch
                ):
                    agreement.hear_proposal(channel, body)
                case _ if order is None:
                    return False  # On a directed graph, the first proposal may be a little later.
                case ProposalReceipt():
                    agreement.hear_receipt(channel, body)
                case Confirmation():
                    agreement.hear_confirmation(channel, body)
                    self._on_confirmed(before)
                case Subtotal() if order is not None:
                    summing = self._summing(body.metric)
                    own = self.sampler.books[body.metric].periods.get(body.period)
                    summing.hear(channel, body, order, own.allocation if own else None)
                case Handover() if not self.host.config.private and body.totals.header:
                    self._summing(body.totals.metric).check(body.totals)
                    self.handovers.hear(body)
                case PeriodPlan() if channel is self._tree.upstream and self._is_next(body):
                    self._follow(body)
                case _:
                    raise PeerError("sent a message out of turn")
        except PeerError as error:
            self.host.reject(channel, str(error))
            return False
        channel.consume()
        return True

    def _send_inventory(self) -> bool:
        agreement, reporters = self.agreement, self.agreement.reporters_inventories()
        if reporters is None or self._lacks_evidence:
            return False
        own = Inventory(
            agreement.versions.get("stored"),
            self.reporting.spans(),
            self.handovers.claims(),
            self.reporting.state.last_masked,
            self._clock.time(self.host.now),
        )
        inventory = merged([own, *reporters])
        if self._tree.is_root and not self._root.may_begin(inventory):
            self._lacks_evidence = True
            return False
        agreement.pass_on(inventory)
        if self._tree.is_root:
            self._root.begin(inventory)
        return True

    def _on_confirmed(self, before: SharedState | None) -> None:
        state, order = self.agreement.confirmed, self.agreement.state.order
        assert state is not None and order is not None
        self.reporting.confirm(state, order)
        if before is not None and not state.continues(before):
            self._has_lost_evidence, self._history = True, History()
        if before is None or _steps(state.evidence) != _steps(before.evidence):
            self._history = self._history.after(standing_of(state.evidence))
        self.steps = state.evidence.revision
        self.host.message_counts.rounds = state.evidence.periods
        self.reconfigure()

    def _is_next(self, plan: PeriodPlan) -> bool:
        is_later = self.plan is None or plan.period > self.plan.period
        return is_later and plan.period.epoch == self._tree.epoch and self.agreement.is_established

    def _follow(self, plan: PeriodPlan) -> None:
        assert self.agreement.confirmed is not None
        self.plan = plan
        self._clock.set(plan.began, self.host.now)
        if not self.handovers.state.is_leaving:
            self.sampler.open(plan, self.agreement.confirmed.evidence.means(), self.host.now)

    def _pass_plan_on(self) -> bool:
        """A listener that is not keeping up gets only the latest plan, once it does."""
        plan = self.plan
        if plan is None:
            return False
        behind = [
            channel
            for channel in self._tree.listeners
            if self._told.get(channel.site) != plan.period and Tree.has_room(channel)
        ]
        if behind:
            self._tree.send(behind, plan)
            self._told.update((channel.site, plan.period) for channel in behind)
        return bool(behind)

    def _next_ended_period(self, metric: int) -> Period | None:
        """The next period to report, unless it is still going on."""
        order, plan = self.agreement.state.order, self.plan
        if order is None or plan is None:
            return None
        period = self.summings[metric].next_period(order)
        return period if period < plan.period else None

    def _report(self, book: Book) -> bool:
        period, reporting = self._next_ended_period(book.metric), self.reporting
        if (
            period is None
            or not reporting.is_due(book, period)
            or (summing := self._summing(book.metric)).awaited(period)
            or not Tree.has_room(self._tree.parent)
        ):
            return False
        assert self.plan is not None
        arms = len(self.plan.allocation.shares)
        whole = summing.pass_on(period, reporting.totals(book, period), arms)
        if self.host.config.private:
            reporting.state.last_masked = max(period, reporting.state.last_masked or period)
        if self._tree.is_root:
            self._root.count(whole, summing.reveal(whole))
        return True

    @property
    def _open_periods(self) -> int:
        return max(len(book.periods) for book in self.sampler.books)

    def awaited(self) -> list[Channel]:
        if channels := self.agreement.awaited():
            return channels
        if (period := self._next_ended_period(0)) is not None:
            return self.summings[0].awaited(period)
        return [] if self._tree.upstream is None else [self._tree.upstream]

    def view(self) -> Estimates | None:
        return self._view

    def evidence_time(self, stepped_at: float | None) -> float | None:
        state = self.agreement.confirmed
        until = None if state is None else state.counted_until
        return None if until is None else self._clock.site_time(until)

    def add_to_report(self, report: Report) -> None:
        state = self.agreement.confirmed
        if self._findings is None and state is not None and self._shown is not None:
            self._findings = findings_of(self._shown, self._history, None, state.discarded_periods)
        report.findings = self._findings
        report.site_findings = replace(
            self.sampler.findings(),
            passed_over=self.reporting.state.passed_over,
            counted_for=dict(self.handovers.state.counted_for),
            exception=self._exception_here(),
        )

    def _exception_here(self) -> int | None:
        shown, own = self._shown, self.sampler.books[0].state.pairs
        places = len(self.host.mesh.sites) + self.sampler.books[0].segments
        return None if shown is None or own is None else shown.exception(own, places)

    def warnings(self) -> list[str]:
        sampler = self.sampler
        holds = {
            outlook.LACKS_EVIDENCE: self._lacks_evidence,
            outlook.LOST_EVIDENCE: self._has_lost_evidence,
            outlook.TOO_MANY_PERIODS: self._open_periods >= limits.OPEN_PERIODS,
            outlook.OTHER_ARMS: sampler.current is not None and not sampler.is_counting,
        }
        return [text for text, is_true in holds.items() if is_true]

    def error_bound(self) -> float:
        shown = self._shown
        return rules_of(self.host.config.policy).delta if shown is None else shown.error_bound

    @property
    def _stored_dicts(self) -> list[StoredDict[Any, Any]]:
        return [
            self.agreement.versions,
            *(each.partial_sums for each in self.summings),
            self.handovers.inherited,
            self._root.drafts,
        ]

    def snapshot(self) -> Snapshot:
        state = LiveState(
            self.agreement.state,
            [each.state for each in self.summings],
            self.reporting.state,
            self.handovers.state,
            self.plan,
            self._told,
            self._has_lost_evidence,
            self._clock,
        )
        is_new, self._stored_history = self._history is not self._stored_history, self._history
        parts = {name: data for each in self._stored_dicts for name, data in each.changes().items()}
        return Snapshot(dumps(state), dumps(self._history) if is_new else None, parts)

    def restore(self, snapshot: Snapshot) -> None:
        for each in self._stored_dicts:
            each.restore(snapshot.parts)
        state = read_schema(snapshot.often, LiveState)
        self.agreement.state = state.agreement
        for summing, own in zip(self.summings, state.summing, strict=True):
            summing.state = own
        self.reporting.state, self._clock.offset = state.reporting, state.clock.offset
        self.handovers.state = state.handover
        self.plan, self._told = state.plan, state.told
        self._has_lost_evidence = state.has_lost_evidence
        if snapshot.seldom is not None:
            self._history = self._stored_history = read_schema(snapshot.seldom, History)
        self.reconfigure()


def _steps(evidence: Evidence) -> tuple[int, ...]:
    """What changes with the shares and gaps, and not with every period of every other metric."""
    return evidence.periods, evidence.arms, evidence.stage, len(evidence.candidates)
