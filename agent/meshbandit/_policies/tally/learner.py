"""Runs tally at one site: fill the plan, add the children's totals, pass the verdict on.

Outside live use time is logical. A message carries its sender's slot and arrives one slot later,
and the receiver books the gap as further pulls, however long it really waited.
"""

from math import isfinite
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import RunError, limits
from meshbandit._mesh.links import Channel
from meshbandit._mesh.masking import (
    FixedPoint,
    Masks,
    add_masked,
    count_masked,
    hide_left_out,
    masked_numbers,
    reveal_left_out,
)
from meshbandit._mesh.messages import Body, Estimates
from meshbandit._policies.learning import Host, Learner, Snapshot
from meshbandit._policies.tally import timing
from meshbandit._policies.tally.masked import MaskedBatch
from meshbandit._policies.tally.messages import BatchTotals, BatchVerdict
from meshbandit._policies.tally.options import chosen_test, keeps_counts_equal
from meshbandit._policies.tally.planner import (
    Planner,
    deviations_from_mean,
    first_plan,
    planner_view,
    tally_error,
)
from meshbandit._policies.tally.stored import Phase, StoredBatch
from meshbandit._serving import PlanFiller
from meshbandit._stats import Floats, Integers, LeftOut
from meshbandit._storage import dumps, read_schema


class TallyLearner(Learner):
    """One site of the tree. At the root it also holds the planner."""

    bodies = BatchTotals | BatchVerdict
    weighs_left_out = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        config, arms = host.config, len(host.config.arms)
        self._is_live = config.horizon is None
        self._test = chosen_test(config.policy)
        self._planner = self._new_planner()
        self._plan = first_plan(arms)
        self._counts: Integers = np.zeros(arms, np.int64)
        self._sums: Floats = np.zeros(arms)
        self._spare: Integers = np.zeros(arms, np.int64)
        self._view: Estimates | None = None
        self._totals: dict[int, BatchTotals] = {}  # This batch's so far, by site, with its own.
        self._phase = Phase.PLANNED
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

    def advance(self) -> bool:
        assignment = self.host.assignment
        if self._phase is Phase.REPORTED:
            return self._hear_verdict()
        if any([self._hear_totals(channel) for channel in self.awaited()]):  # noqa: C419
            return True
        if self._phase is Phase.HOLDING:
            return self._book_pulls()
        if self._phase is not Phase.GATHERING:
            return self._fill_plan()
        if len(self._totals) <= len(assignment.reporters):
            return False
        self._report()
        return True

    def _fill_plan(self) -> bool:
        host, plan = self.host, self._plan
        fresh = timing.fresh_pulls(plan, self._spare)
        complete = host.pull_counter.slot + int(fresh.sum()) <= host.pull_counter.horizon
        sums = deviations = np.zeros(len(plan))
        if complete:
            totals = host.source.totals(plan)
            if totals is None:
                is_new, self._phase = self._phase is Phase.PLANNED, Phase.SAMPLING
                return is_new
            sums = totals[0]
            deviations = deviations_from_mean(plan, *totals, self._counts, self._sums)
            self._counts, self._sums = self._counts + plan, self._sums + sums
        self._totals[host.assignment.site] = BatchTotals(
            self.steps, host.pull_counter.slot, complete, sums.tolist(), deviations.tolist(), []
        )
        self._phase = Phase.HOLDING
        return True

    def _book_pulls(self) -> bool:
        """A private site shows no sign of its rewards until the last of them could have come."""
        host, source, plan = self.host, self.host.source, self._plan
        if host.config.private and isinstance(source, PlanFiller):
            due_at = max(self._planned_at, source.needed_at) + source.window_seconds
            if isfinite(due_at) and host.ticked_at < due_at:
                return False
        host.pull_counter.pull_batch(timing.fresh_pulls(plan, self._spare))
        self._spare, self._phase = timing.spare_after_plan(self._spare, plan), Phase.GATHERING
        return True

    def _hear_totals(self, channel: Channel) -> bool:
        body, arms = channel.peek(), len(self._plan)
        if body is None:
            return False
        if not (
            isinstance(body, BatchTotals)
            and body.batch == self.steps
            and len(body.spare) == arms
            and (self._fit_masks(body) if self.host.masks else self._fit_plan(body))
        ):
            self.host.reject(channel, "sent totals that do not fit the plan")
            return False
        channel.consume()
        self._totals[channel.site] = body
        return True

    def _fit_plan(self, totals: BatchTotals) -> bool:
        most = self._plan * (self.host.assignment.agents * (1 + 1e-9))
        return len(totals.sums) == len(totals.deviations) == len(most) and all(
            ((np.array(each) >= 0) & (each <= most)).all()
            for each in (totals.sums, totals.deviations)
        )

    def _fit_masks(self, totals: BatchTotals) -> bool:
        return not totals.complete or count_masked(totals.masked) == self._masked_batch().size

    def _masked_batch(self) -> MaskedBatch:
        sites = self.host.assignment.agents
        return MaskedBatch(sites, self._plan, self._counts, is_live=self._is_live)

    def _report(self) -> None:
        host, assignment = self.host, self.host.assignment
        children = [self._totals[site] for site in assignment.reporters]
        parts = [self._totals[assignment.site], *children]
        self._wait_until(max((timing.arrival(child.slot, 1) for child in children), default=0))
        own_spare = host.source.spare() if self._is_live else self._spare
        totals = BatchTotals(
            batch=self.steps,
            slot=host.pull_counter.slot,
            complete=all(part.complete for part in parts),
            sums=[],
            deviations=[],
            spare=np.min(
                [own_spare.tolist(), *(child.spare for child in children)], axis=0
            ).tolist(),
        )
        if host.masks is None:
            totals.sums = np.sum([part.sums for part in parts], axis=0).tolist()
            totals.deviations = np.sum([part.deviations for part in parts], axis=0).tolist()
            below = (LeftOut(child.left_out) for child in children)
            totals.left_out = sum(below, host.source.left_out()).rows
        elif totals.complete:  # Zeros from the others would show the sum of the complete sites.
            self._add_masked(totals, host.masks, parts, own_spare)
        self._totals = {}
        if self._planner is not None:
            self._follow(self._judge(self._planner, totals))
        elif assignment.report_to is not None:
            host.post([host.channels[assignment.report_to]], totals)
            self._phase = Phase.REPORTED

    def _add_masked(
        self, totals: BatchTotals, masks: Masks, parts: list[BatchTotals], own_spare: Integers
    ) -> None:
        """Put the subtree's masked sum into its totals. The root's is the whole, and is read."""
        batch, (own, *children) = self._masked_batch(), parts
        hidden = batch.hide(masks, own, own_spare)
        totals.masked = add_masked([hidden, *(child.masked for child in children)])
        fixed, arms = FixedPoint(self.host.assignment.agents), len(self._plan)
        hidden = hide_left_out(masks, (own.batch,), self.host.source.left_out(), arms, fixed)
        totals.masked_left_out = add_masked([hidden, *(each.masked_left_out for each in children)])
        if self._is_live:  # Spare samples then depend on which rewards have gone missing.
            totals.spare = [0] * len(own_spare)
        if self._planner is not None:
            sums, deviations, spare = batch.reveal(totals.masked)
            totals.sums, totals.deviations = sums.tolist(), deviations.tolist()
            totals.left_out = reveal_left_out(totals.masked_left_out, fixed).rows
            totals.spare = totals.spare if spare is None else spare.tolist()
            if not self._fit_plan(totals):
                raise RunError("a private sum came to totals that do not fit the plan")

    def _judge(self, planner: Planner, totals: BatchTotals) -> BatchVerdict:
        if not totals.complete:
            return BatchVerdict(self.steps, totals.slot, None, self._view)
        sums, deviations, spare = map(np.array, (totals.sums, totals.deviations, totals.spare))
        planner.absorb(sums, deviations, spare, totals.slot, LeftOut(totals.left_out))
        is_over = planner.is_over or totals.slot >= self.host.pull_counter.horizon
        plan = None if is_over else planner.plan.tolist()
        return BatchVerdict(self.steps, totals.slot, plan, planner_view(planner))

    def _hear_verdict(self) -> bool:
        (channel,) = self._verdict_link()
        body, arms = channel.peek(), len(self._plan)
        if body is None:
            return False
        if not (
            isinstance(body, BatchVerdict)
            and body.batch == self.steps
            and (body.view is None or body.view.fits(arms))
            and (
                body.plan is None
                or (len(body.plan) == arms and 0 < sum(body.plan) <= 2 * limits.HORIZON)
            )
        ):
            self.host.reject(channel, "sent a verdict that does not fit the run")
            return False
        channel.consume()
        self._wait_until(timing.arrival(body.slot, 1))
        self._follow(body)
        return True

    def _follow(self, verdict: BatchVerdict) -> None:
        host = self.host
        listeners = [host.channels[site] for site in host.assignment.listeners]
        host.post(listeners, msgspec.structs.replace(verdict, slot=host.pull_counter.slot))
        self._view, self._phase, self._planned_at = verdict.view, Phase.PLANNED, host.now
        self.steps += 1
        host.message_counts.rounds += 1
        if verdict.plan is None:
            self.finished = True
        else:
            self._plan = np.array(verdict.plan, np.int64)

    def _wait_until(self, slot: int) -> None:
        if self._is_live:
            return
        view, arms = self._view, np.arange(len(self._plan))
        if view is None:
            among = arms >= 0
        elif keeps_counts_equal(self.host.config.policy, self._test):
            among = self._plan > 0
        else:
            among = arms == view.leader
        waited = self.host.pull_counter.take_turns(slot, among)
        self._spare = timing.spare_after_wait(self._spare, waited)

    def _verdict_link(self) -> list[Channel]:
        site = self.host.assignment.verdict_from
        return [] if site is None else [self.host.channels[site]]

    def awaited(self) -> list[Channel]:
        if self._phase is Phase.REPORTED:
            return self._verdict_link()
        host = self.host
        return [
            host.channels[site] for site in host.assignment.reporters if site not in self._totals
        ]

    def view(self) -> Estimates | None:
        return self._view

    def guidance(self) -> tuple[int | None, list[int]]:
        if self._view is None or self._view.holds:  # A leader in doubt gets no more than others.
            return None, []
        explores_all = self.host.config.policy.goal == "decide"
        return self._view.leader, np.flatnonzero(self._plan).tolist() if explores_all else []

    def error_bound(self) -> float:
        return tally_error(self.host.config.policy, self.host.assignment.error_share)

    def describe(self, body: Body) -> dict[str, Any]:
        described: dict[str, Any] = msgspec.to_builtins(body)
        if isinstance(body, BatchTotals) and body.masked:
            described["masked"] = masked_numbers(body.masked)
            described["masked_left_out"] = masked_numbers(body.masked_left_out)
        return described

    def snapshot(self) -> Snapshot:
        state = StoredBatch(
            test=self._test,
            phase=self._phase,
            plan=self._plan,
            counts=self._counts,
            sums=self._sums,
            spare=self._spare,
            view=self._view,
            totals=self._totals,
            planner=None if self._planner is None else self._planner.snapshot(),
        )
        return Snapshot(dumps(state))

    def restore(self, often: bytes, seldom: bytes | None) -> None:
        state = read_schema(often, StoredBatch)
        self._phase, self._plan, self._spare = state.phase, state.plan, state.spare
        self._counts, self._sums = state.counts, state.sums
        self._view, self._totals, self._test = state.view, state.totals, state.test
        self._planner = self._new_planner()
        if self._planner is not None:
            assert state.planner is not None
            self._planner.restore(state.planner)
