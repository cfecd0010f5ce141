"""What only the root of a live mesh does: count periods, follow the arms, and begin new periods."""

import numpy as np
from msgspec.structs import replace

from meshbandit._policies.learning import Host
from meshbandit._policies.split.evidence import Allocation, Evidence, PeriodTime, PeriodTotals
from meshbandit._policies.split.findings import served_rules
from meshbandit._policies.split.live.agreement import Agreement
from meshbandit._policies.split.live.mesh_clock import MeshClock
from meshbandit._policies.split.live.messages import (
    RANGES_KEPT,
    CountedRange,
    Inventory,
    PeriodHeader,
    PeriodPlan,
    ProposalReceipt,
    SharedState,
    Subtotal,
)
from meshbandit._policies.split.live.periods import Period, PeriodOrder
from meshbandit._policies.split.live.sampler import PeriodSampler
from meshbandit._storage import StoredDict

SHORTEST_PERIOD_SECONDS = 0.2
PERIOD_SHARE_OF_AGE = 0.05
QUIET_AFTER_SECONDS = 2.0
QUIET_PERIOD_SECONDS = 10.0
_LATEST_TIME_OF_DAY = 1e12


class Root:
    """Counting goes on in a draft while a proposal is under way. The draft is proposed next."""

    def __init__(
        self, host: Host, agreement: Agreement, sampler: PeriodSampler, clock: MeshClock
    ) -> None:
        self._host, self._agreement, self._sampler = host, agreement, sampler
        self._clock = clock
        # At most one, by its epoch.
        self.drafts: StoredDict[int, SharedState] = StoredDict("draft", int, SharedState)
        self._checked: tuple[PeriodPlan | None, Evidence | None] = None, None
        # The number of requests in the evidence, and up to when it had counted as they came.
        self._last_traffic: tuple[int, float] | None = None

    def may_begin(self, inventory: Inventory) -> bool:
        """False if sites that are all absent may have confirmed more than these members hold."""
        absent = self._host.assignment.absent_epoch
        return absent is None or (inventory.newest is not None and inventory.newest.epoch > absent)

    def begin(self, inventory: Inventory) -> None:
        """Propose the newest state that any member holds, and the periods that are still open."""
        host, config = self._host, self._host.config
        if inventory.newest is None:
            rules = served_rules(config.policy, len(config.arms), config.launch, config.scale)
            evidence = Evidence.begin(len(config.arms), rules)
            state = SharedState(evidence.with_arms(evidence.arms, config.retired), inventory.time)
        else:
            state = inventory.newest.state
        self._clock.set(max(inventory.time, state.counted_until or state.started_at), host.now)
        delegates = {site: claim.holder for site, claim in inventory.claims.items()}
        order = PeriodOrder(host.assignment.epoch, inventory.spans, delegates)
        if all(lasts := [state.last_period(metric) for metric in _metrics(state)]):
            order = order.without_up_to(min(filter(None, lasts)))
        state, order = without_masked_periods(state, order, inventory.last_masked)
        counted = {each.metric: each.last for each in state.counted_ranges}
        self._agreement.propose(state, replace(order, counted=counted))

    def count(self, whole: Subtotal, totals: PeriodTotals) -> None:
        epoch, longest = self._host.assignment.epoch, 2 * self._host.config.policy.period + 1
        state, header = past_period(self._draft(), epoch, whole.period, whole.metric), whole.header
        if header is not None and whole.metric:
            evidence = state.evidence.count_metric(whole.metric, header.allocation, totals)
            state = replace(state, evidence=evidence)
        elif header is not None:
            state = with_totals(state, header, totals, longest)
        self.drafts.put(epoch, state)

    def propose(self) -> bool:
        """Propose the draft, if there is anything new in it and the last proposal is through."""
        if not self._agreement.is_settled or (draft := self._draft()) is self._agreement.stored:
            return False
        self._agreement.propose(draft)
        self.drafts.clear()
        return True

    def due_plan(self, plan: PeriodPlan | None, has_room: bool) -> PeriodPlan | None:
        """The plan to follow this epoch's latest, if it is time. Its shares are confirmed."""
        host, state = self._host, self._agreement.confirmed
        if state is None or not self._agreement.is_established:
            return None
        shortest = QUIET_PERIOD_SECONDS if self._is_quiet(state) else SHORTEST_PERIOD_SECONDS
        limits, time = (shortest, host.config.policy.period), self._clock.time(host.now)
        if (
            plan is None
            or self._is_outdated(plan, state.evidence)
            or (has_room and is_over(plan, state.started_at, *limits, time))
        ):
            period = Period(host.assignment.epoch, 0 if plan is None else plan.period.number + 1)
            return PeriodPlan(period, state.evidence.allocation(), time, host.time_of_day() - time)
        return None

    def _is_quiet(self, state: SharedState) -> bool:
        """Whether the latest counted periods had no request at any site, nor this one here.

        Short periods would then only cost time. A private root must not let its own traffic show.
        """
        host, requests, counted_until = self._host, state.evidence.requests, state.counted_until
        if counted_until is None:
            return False
        if self._last_traffic is None or self._last_traffic[0] != requests:
            self._last_traffic = requests, counted_until
        current = self._sampler.current
        if host.config.private or current is None or current.requests:
            return False
        return counted_until - self._last_traffic[1] >= QUIET_AFTER_SECONDS

    def _draft(self) -> SharedState:
        agreement = self._agreement
        state = self.drafts.get(self._host.assignment.epoch) or agreement.stored
        assert state is not None and agreement.state.receipt is not None
        return with_arms(state, agreement.state.receipt)

    def _is_outdated(self, plan: PeriodPlan, evidence: Evidence) -> bool:
        """It is asked at every tick, so it looks at each pair only once."""
        if plan is self._checked[0] and evidence is self._checked[1]:
            return False
        self._checked = plan, evidence
        return is_outdated(plan.allocation, evidence)


def _metrics(state: SharedState) -> range:
    launch = state.evidence.rules.launch
    return range(1 if launch is None else len(launch.metrics))


def past_period(state: SharedState, epoch: int, period: Period, metric: int) -> SharedState:
    """The state once this epoch's members have dealt with a metric's next period."""
    others = [each for each in state.counted_ranges if each.metric != metric]
    earlier = [each for each in state.ranges(metric) if each.epoch != epoch][1 - RANGES_KEPT :]
    return replace(state, counted_ranges=(*others, *earlier, CountedRange(epoch, period, metric)))


def with_totals(
    state: SharedState, header: PeriodHeader, totals: PeriodTotals, longest_seconds: float
) -> SharedState:
    """A period counts for at most so long, so a mesh that stalls spends no minimum duration."""
    # The periods of a root that was cut off overlap in time with those of the others.
    began = max(header.began, state.counted_until or 0.0)
    ended = max(header.ended, began)
    has_traffic_begun = state.evidence.requests or totals.requests
    seconds = min(ended - began, longest_seconds) if has_traffic_begun else 0.0
    since, until = (
        min(max(time + skew, 0.0), _LATEST_TIME_OF_DAY)
        for time, skew in zip((began, ended), header.skews, strict=True)
    )
    evidence = state.evidence.count(header.allocation, totals, PeriodTime(seconds, since, until))
    return replace(state, evidence=evidence, counted_until=ended)


def without_masked_periods(
    state: SharedState, order: PeriodOrder, last_masked: Period | None
) -> tuple[SharedState, PeriodOrder]:
    """Discard the periods that some member has put into a masked sum, but that were not counted.

    Adding them up again over other sites would give a second total, and the difference of the two
    would be the numbers of the site that came or went, however fresh the masks. Two metrics may be
    nearly the same number, so a period that was masked for one is discarded for all.
    """
    if last_masked is None:
        return state, order
    rest, open_before = order.without_up_to(last_masked), order.without_up_to(state.last_period())
    discarded = state.discarded_periods + max(open_before.left_over - rest.left_over, 0)
    for metric in _metrics(state):
        if (last := state.last_period(metric)) is None or last < last_masked:
            state = past_period(state, order.epoch, last_masked, metric)
    return replace(state, discarded_periods=discarded), rest


def with_arms(state: SharedState, receipt: ProposalReceipt) -> SharedState:
    """An arm enters when every member knows its name, and leaves when any has heard so."""
    arms = max(state.evidence.arms, receipt.arms)
    retired = {arm for arm in receipt.retired if arm < arms}.union(state.evidence.retired)
    if len(retired.union(state.evidence.harmful)) == arms:
        return state  # The arms that replace them have not reached every site yet.
    evidence = state.evidence.with_arms(arms, retired)
    return state if evidence is state.evidence else replace(state, evidence=evidence)


def is_outdated(allocation: Allocation, evidence: Evidence) -> bool:
    """Whether arms have come or gone since. A change of leader can wait for the next period."""
    in_play = np.flatnonzero(evidence.allocation().shares)
    return allocation.stage != evidence.stage or not np.array_equal(
        np.flatnonzero(allocation.shares), in_play
    )


def is_over(
    plan: PeriodPlan, started_at: float, shortest_seconds: float, longest_seconds: float, now: float
) -> bool:
    """Young experiments have short periods, so that a clear answer comes soon."""
    seconds = max(PERIOD_SHARE_OF_AGE * (plan.began - started_at), shortest_seconds)
    return now - plan.began >= min(seconds, longest_seconds)
