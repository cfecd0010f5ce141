"""Runs split at one site when the run has a horizon, with a table or with measurements.

There is no clock. The evidence comes down the tree, each site serves its part of the next period,
and the totals go up. Slots are those of the busiest site, and messages take none.
"""

from functools import reduce
from operator import add
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import Slot
from meshbandit._mesh.links import Channel
from meshbandit._mesh.masking import FixedPoint, add_masked
from meshbandit._mesh.messages import Body, Estimates, Report, SiteFindings
from meshbandit._policies.learning import History, Host, Learner, Snapshot
from meshbandit._policies.split import masked
from meshbandit._policies.split.evidence import Evidence
from meshbandit._policies.split.findings import estimates_of, findings_of, rules_of, standing_of
from meshbandit._policies.split.period import guess, site_totals
from meshbandit._policies.split.schedule import imbalance, period_end, served
from meshbandit._policies.split.site_means import SiteMeans
from meshbandit._policies.split.wire import Sums, Tree, described
from meshbandit._stats import Floats, Integers, Purpose, generator
from meshbandit._storage import Schema, dumps, read_schema


class SlotPlan(Body, tag="slot-plan"):
    """Down: the evidence so far, from which each site works out the next period."""

    evidence: Evidence

    def __post_init__(self) -> None:
        self.evidence.require_sound()


class SlotTotals(Body, tag="slot-totals"):
    """Up: the totals of the sender's subtree, for the period that ends with this slot."""

    slot: Slot
    sums: Sums | bytes  # Masked, in a private experiment.


class PeriodState(Schema):
    """This site's rewards so far, and what it has of the current period."""

    counts: Integers
    sums: Floats
    parts: dict[int, Sums | bytes]  # Its own totals and its reporters', by site.
    has_reported: bool = False


class RunState(Schema):
    """What changes once in a period."""

    evidence: Evidence
    history: History
    ends: list[int]  # The slot after each number of periods, from the start of this epoch.
    counts: Integers  # Of this site's rewards that are in the evidence.
    sums: Floats
    site_means: SiteMeans = msgspec.field(default_factory=SiteMeans)


class HorizonLearner(Learner):
    """One site's side of each period. The root also counts it."""

    bodies = SlotPlan | SlotTotals

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        config, assignment, arms = host.config, host.assignment, len(host.config.arms)
        self._tree = Tree(host)
        self._pace = host.pull_counter.pace = config.paces[assignment.site] if config.paces else 1
        self._total_pace = sum(config.paces) or assignment.agents
        self._last_slot = host.pull_counter.horizon - assignment.start_slot
        evidence = Evidence.begin(arms, rules_of(config.policy, assignment.error_share))
        nothing = np.zeros(arms, np.int64), np.zeros(arms)
        self._run = RunState(evidence, History(), [0], *nothing)
        self._period = PeriodState(*nothing, {})
        self._stored_run: RunState | None = None
        self._draws: Integers | None = None  # Once the source has been asked for them.

    @property
    def _end(self) -> int:
        """The last slot of the current period."""
        arms = self._run.evidence.arms
        return min(period_end(self._run.ends[-1], arms, self._total_pace), self._last_slot)

    def advance(self) -> bool:
        if self._period.has_reported:
            return self._hear_plan()
        if any([self._hear_totals(channel) for channel in self.awaited()]):  # noqa: C419
            return True
        if self._tree.site not in self._period.parts:
            return self._serve()
        if self.awaited():
            return False
        self._report()
        return True

    def _serve(self) -> bool:
        """Draw each request's arm at random, and total the rewards once the source has them all."""
        host, run, start, end = self.host, self._run, self._run.ends[-1], self._end
        shares, is_new = run.evidence.allocation().shares, self._draws is None
        if self._draws is None:
            random = generator(
                host.config.seed, Purpose.POLICY, self._tree.epoch, self._tree.site, start
            )
            requests = int(served(end, self._pace) - served(start, self._pace))
            self._draws = random.multinomial(requests, shares)
        draws, rewards = self._draws, host.source.totals(self._draws)
        if rewards is None:
            return is_new
        guesses = guess(run.counts, run.sums, run.evidence.means())
        totals = site_totals(shares, guesses, draws, *rewards, imbalance(end, self._pace))
        host.pull_counter.pull_over(end - start, draws)
        parts = self._period.parts | {self._tree.site: Sums.of(totals)}
        self._period, self._draws = PeriodState(draws, rewards[0], parts), None
        return True

    def _hear_totals(self, channel: Channel) -> bool:
        body = channel.peek()
        if body is None:
            return False
        if not (isinstance(body, SlotTotals) and body.slot == self._end and self._fit(body.sums)):
            self.host.reject(channel, "sent totals that do not fit the period")
            return False
        channel.consume()
        self._period.parts[channel.site] = body.sums
        return True

    def _fit(self, sums: Sums | bytes) -> bool:
        host, arms = self.host, self._run.evidence.arms
        if isinstance(sums, bytes):
            return host.config.private and masked.arms_in(sums) == arms
        most = (self._end - self._run.ends[-1]) * host.assignment.agents
        return not host.config.private and sums.requests <= most and len(sums.scores) == arms

    def _add_parts(self) -> Sums | bytes:
        """The subtree's totals. In a private experiment, only the root's can be read."""
        masks, evidence, parts = self.host.masks, self._run.evidence, self._period.parts
        # Always in the same order, so that the sum does not depend on who was first.
        plain = [part for _, part in sorted(parts.items()) if isinstance(part, Sums)]
        sums: Sums = reduce(add, plain)
        if masks is None:
            return sums
        shares, requests = evidence.allocation().shares, self._end - self._run.ends[-1]
        largest = requests * (1 + 1 / shares[shares > 0].min())
        fixed = FixedPoint.holding(self.host.assignment.agents, largest)
        own = masked.hide(masks, (self._end,), sums, fixed)
        whole = add_masked([own, *(part for part in parts.values() if isinstance(part, bytes))])
        return masked.reveal(whole, evidence.arms, fixed) if self._tree.is_root else whole

    def _report(self) -> None:
        period, evidence, sums = self._period, self._run.evidence, self._add_parts()
        if self._tree.is_root:
            assert isinstance(sums, Sums)
            self._follow(SlotPlan(evidence.count(evidence.allocation(), sums.totals())))
        else:
            self._tree.send_up(SlotTotals(self._end, sums))
            period.parts, period.has_reported = {}, True

    def _hear_plan(self) -> bool:
        (channel,) = self.awaited()
        body, known = channel.peek(), self._run.evidence
        if body is None:
            return False
        if not (
            isinstance(body, SlotPlan)
            and (body.evidence.arms, body.evidence.periods) == (known.arms, known.periods + 1)
        ):
            self.host.reject(channel, "sent a plan that does not fit the run")
            return False
        channel.consume()
        self._follow(body)
        return True

    def _follow(self, plan: SlotPlan) -> None:
        run, period, evidence, end = self._run, self._period, plan.evidence, self._end
        self._tree.send_down(plan)
        history = run.history.after(standing_of(evidence, self.host.assignment.start_slot + end))
        counts, sums = run.counts + period.counts, run.sums + period.sums
        run.site_means.add(run.evidence.allocation(), period.counts, period.sums)
        self._run = RunState(evidence, history, [*run.ends, end], counts, sums, run.site_means)
        self._period = PeriodState(np.zeros_like(counts), np.zeros_like(sums), {})
        self.steps += 1
        self.host.message_counts.rounds += 1
        is_over = evidence.winner is not None and evidence.watch is None
        self.finished = is_over or end >= self._last_slot

    def awaited(self) -> list[Channel]:
        tree, period = self._tree, self._period
        if period.has_reported and tree.planner is not None:
            return [tree.planner]
        return [channel for channel in tree.reporters if channel.site not in period.parts]

    def _slot_after(self, periods: int) -> int:
        return self.host.assignment.start_slot + self._run.ends[periods]

    def view(self) -> Estimates | None:
        return estimates_of(self._run.evidence, self._slot_after) if self.steps else None

    def add_to_report(self, report: Report) -> None:
        run = self._run
        report.findings = findings_of(run.evidence, run.history, self._slot_after(-1))
        report.site_findings = SiteFindings(
            int(run.counts.sum()), run.site_means.means(run.evidence.leader, run.evidence.arms)
        )

    def guidance(self) -> tuple[int | None, list[int]]:
        return self._run.evidence.leader if self.steps else None, []

    def error_bound(self) -> float:
        return self._run.evidence.error_bound

    def describe(self, body: Body) -> dict[str, Any]:
        return described(body)

    def snapshot(self) -> Snapshot:
        is_new, self._stored_run = self._run is not self._stored_run, self._run
        return Snapshot(dumps(self._period), dumps(self._run) if is_new else None)

    def restore(self, often: bytes, seldom: bytes | None) -> None:
        self._period = read_schema(often, PeriodState)
        if seldom is not None:
            self._run = self._stored_run = read_schema(seldom, RunState)
