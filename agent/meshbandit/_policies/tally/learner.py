"""Runs tally at one site: fill the plan, add the children's totals, pass the verdict on.

Outside live use time is logical. A message carries its sender's slot and arrives one slot later,
and the receiver books the gap as further pulls, however long it really waited.
"""

from math import isfinite

import msgspec
import numpy as np

from meshbandit._base import limits
from meshbandit._mesh.masking import FixedPoint
from meshbandit._mesh.messages import Estimates
from meshbandit._mesh.tree import BlockLayout, PartialSum
from meshbandit._policies.learning import Host, Snapshot, TreeLearner
from meshbandit._policies.tally import timing
from meshbandit._policies.tally.messages import BatchTotals, BatchVerdict
from meshbandit._policies.tally.planner import (
    Planner,
    deviations_from_mean,
    first_plan,
    keeps_counts_equal,
    planner_view,
    tally_error,
)
from meshbandit._policies.tally.stored import BatchPhase, StoredBatch, Test
from meshbandit._serving import PlanFiller, Source
from meshbandit._stats import Floats, Integers, LeftOut, Moments
from meshbandit._storage import dumps, read_schema


class TallyLearner(TreeLearner[BatchTotals, BatchVerdict]):
    """One site of the tree. At the root it also holds the planner."""

    up, down = BatchTotals, BatchVerdict
    weighs_left_out = True

    def __init__(self, host: Host, source: Source) -> None:
        super().__init__(host)
        self.source = source
        config, arms = host.config, len(host.config.arms)
        self._is_live = config.horizon is None
        # Which samples are spare depends on which rewards went missing, and masks cannot give the
        # least of some numbers. So a private site only adds whether it lacks the samples to double
        # an arm's count, and the root plans to double where no site does.
        self._hides_spare = self._is_live and config.private
        self._test: Test = "pairs"
        self._planner = self._new_planner()
        self.plan = first_plan(arms)
        self.seen = Moments.zeros(arms)
        self._spare: Integers = np.zeros(arms, np.int64)
        self._view: Estimates | None = None
        self._own: list[float] | None = None
        self._phase = BatchPhase.PLANNED
        self._planned_at = host.now  # Not stored, since a restart gives choices a new window.

    def _new_planner(self) -> Planner | None:
        config, assignment = self.host.config, self.host.assignment
        if assignment.report_to is not None:
            return None
        return Planner(
            assignment.agents,
            len(config.arms),
            config.policy,
            assignment.error_share,
            is_live=self._is_live,
            test=self._test,
        )

    def layouts(self) -> list[BlockLayout]:
        """Deviations are rounded up, which can only widen an interval."""
        sites, plan = self.host.tree.sites, self.plan
        most = [plan, plan, np.ones_like(plan)] if self._hides_spare else [plan, plan]
        high = np.concatenate(most) * (sites * (1 + 1e-9))
        is_deviation = np.arange(len(high)) // len(plan) == 1
        fixed = FixedPoint.holding(sites, int(plan.max()))
        left_out = BlockLayout.of_left_out(len(plan), FixedPoint(sites))
        return [BlockLayout(len(high), fixed, 0, high, is_deviation), left_out]

    def sample(self) -> bool | None:
        if self._phase is BatchPhase.GATHERING:
            return None
        return self._book_pulls() if self._phase is BatchPhase.HOLDING else self._fill_plan()

    def _fill_plan(self) -> bool:
        pulls, fresh = self.host.pull_counter, timing.fresh_pulls(self.plan, self._spare)
        if pulls.slot + int(fresh.sum()) <= pulls.horizon:
            batch = self.source.totals(self.plan)
            if batch is None:
                is_new, self._phase = self._phase is BatchPhase.PLANNED, BatchPhase.SAMPLING
                return is_new
            self._own = [*batch.sums.tolist(), *deviations_from_mean(batch, self.seen).tolist()]
            self.seen += batch
        self._phase = BatchPhase.HOLDING
        return True

    def _book_pulls(self) -> bool:
        """A private site shows no sign of its rewards until the last of them could have come."""
        host, source, plan = self.host, self.source, self.plan
        if host.config.private and isinstance(source, PlanFiller):
            due_at = max(self._planned_at, source.needed_at) + source.host.window_seconds
            if isfinite(due_at) and host.ticked_at < due_at:
                return False
        host.pull_counter.pull_batch(timing.fresh_pulls(plan, self._spare))
        self._spare, self._phase = timing.spare_after_plan(self._spare, plan), BatchPhase.GATHERING
        return True

    @property
    def _doubling(self) -> Integers:
        return np.minimum(self.seen.counts, limits.SPARE_SAMPLES // 2).astype(np.int64)

    def own_part(self) -> PartialSum | None:
        source = self.source
        if self._own is None:
            return None
        lacking = (1.0 * (source.spare() < self._doubling)).tolist() if self._hides_spare else []
        return self._own + lacking, source.left_out().numbers()

    def fits_totals(self, totals: BatchTotals) -> bool:
        return len(totals.spare) == len(self.plan)

    def totals(self, sum: PartialSum | None) -> BatchTotals:
        heard = self.gathered.heard.values()
        self._wait_until(max((timing.arrival(each.slot, 1) for each in heard), default=0))
        own_spare = self.source.spare() if self._is_live else self._spare
        spare = np.min([own_spare.tolist(), *(each.spare for each in heard)], axis=0)
        spare = 0 * spare if self._hides_spare else spare
        return BatchTotals(self.round, sum, self.host.pull_counter.slot, spare.tolist())

    def judge(self, totals: BatchTotals, *blocks: Floats) -> BatchVerdict:
        planner = self._planner
        assert planner is not None
        if not blocks:
            return BatchVerdict(self.steps, totals.slot, None, self._view)
        sums, deviations, *lacking = blocks[0].reshape(-1, len(self.plan))
        spare = self._doubling * (lacking[0] == 0) if lacking else np.array(totals.spare)
        planner.absorb(sums, deviations, spare, totals.slot, LeftOut.of_numbers(blocks[1]))
        is_over = planner.is_over or totals.slot >= self.host.pull_counter.horizon
        plan = None if is_over else planner.plan.tolist()
        return BatchVerdict(self.steps, totals.slot, plan, planner_view(planner))

    def fits_verdict(self, verdict: BatchVerdict) -> bool:
        plan, arms = verdict.plan, len(self.plan)
        return (
            verdict.batch == self.steps
            and (verdict.view is None or verdict.view.fits(arms))
            and (plan is None or (len(plan) == arms and 0 < sum(plan) <= 2 * limits.HORIZON))
        )

    def follow(self, verdict: BatchVerdict) -> BatchVerdict:
        host = self.host
        if not host.tree.is_root:
            self._wait_until(timing.arrival(verdict.slot, 1))
        self._view, self._own = verdict.view, None
        self._phase, self._planned_at = BatchPhase.PLANNED, host.now
        if verdict.plan is None:
            self.finished = True
        else:
            self.plan = np.array(verdict.plan, np.int64)
        return msgspec.structs.replace(verdict, slot=host.pull_counter.slot)

    def _wait_until(self, slot: int) -> None:
        if self._is_live:
            return
        view, arms = self._view, np.arange(len(self.plan))
        if view is None:
            among = arms >= 0
        elif keeps_counts_equal(self.host.config.policy, self._test):
            among = self.plan > 0
        else:
            among = arms == view.leader
        waited = self.host.pull_counter.take_turns(slot, among)
        self._spare = timing.spare_after_wait(self._spare, waited)

    def view(self) -> Estimates | None:
        return self._view

    def guidance(self) -> tuple[int | None, list[int]]:
        if self._view is None or self._view.holds:  # A leader in doubt gets no more than others.
            return None, []
        explores_all = self.host.config.policy.goal == "decide"
        return self._view.leader, np.flatnonzero(self.plan).tolist() if explores_all else []

    def error_bound(self) -> float:
        return tally_error(self.host.config.policy, self.host.assignment.error_share)

    def snapshot(self) -> Snapshot:
        state = StoredBatch(
            test=self._test,
            phase=self._phase,
            plan=self.plan,
            seen=self.seen,
            spare=self._spare,
            view=self._view,
            own=self._own,
            gathered=self.gathered,
            planner=None if self._planner is None else self._planner.snapshot(),
        )
        return Snapshot(dumps(state))

    def restore(self, snapshot: Snapshot) -> None:
        state = read_schema(snapshot.often, StoredBatch)
        self._phase, self.plan, self._spare = state.phase, state.plan, state.spare
        self.seen, self._own, self.gathered = state.seen, state.own, state.gathered
        self._view, self._test = state.view, state.test
        self._planner = self._new_planner()
        if self._planner is not None:
            assert state.planner is not None
            self._planner.restore(state.planner)
