"""Runs split at one site when the run has a horizon, with a table or with measurements.

There is no clock. The evidence comes down the tree, each site serves its part of the next period,
and the totals go up. Slots are those of the busiest site, and messages take none.
"""

import msgspec
import numpy as np

from meshbandit._mesh.masking import FixedPoint
from meshbandit._mesh.messages import Body, Estimates, Report, SiteFindings
from meshbandit._mesh.tree import BlockLayout, PartialSum
from meshbandit._policies.learning import (
    Gathered,
    History,
    Host,
    RoundTotals,
    Snapshot,
    TreeLearner,
)
from meshbandit._policies.split.evidence import (
    Evidence,
    PeriodTotals,
    guess,
    period_layouts,
    site_totals,
)
from meshbandit._policies.split.findings import estimates_of, findings_of, rules_of, standing_of
from meshbandit._policies.split.schedule import imbalance, period_end, served
from meshbandit._policies.split.site_means import SiteMeans
from meshbandit._serving import Source
from meshbandit._stats import Floats, Integers, Moments, Purpose, generator
from meshbandit._storage import Schema, dumps, read_schema


class SlotPlan(Body, tag="slot-plan"):
    """Down: the evidence so far, from which each site works out the next period."""

    evidence: Evidence

    def __post_init__(self) -> None:
        self.evidence.require_sound()


class SlotTotals(RoundTotals, tag="slot-totals"):
    """Up: the totals of the period that ends with the slot ``round``."""


class PeriodState(Schema):
    """What a site has of the current period."""

    rewards: Moments | None  # Its own, once it has served the period.
    own: PartialSum | None
    gathered: Gathered[SlotTotals]


class RunState(Schema):
    """What changes once in a period."""

    evidence: Evidence
    history: History
    ends: list[int]  # The slot after each number of periods, from the start of this epoch.
    seen: Moments  # This site's rewards that are in the evidence.
    site_means: SiteMeans = msgspec.field(default_factory=SiteMeans)


class HorizonLearner(TreeLearner[SlotTotals, SlotPlan]):
    """One site's side of each period. The root also counts it."""

    up, down = SlotTotals, SlotPlan

    def __init__(self, host: Host, source: Source) -> None:
        super().__init__(host)
        self.source = source
        config, assignment, arms = host.config, host.assignment, len(host.config.arms)
        self._rate = host.pull_counter.rate = (
            config.relative_weights[assignment.site] if config.relative_weights else 1
        )
        self._total_rate = sum(config.relative_weights) or assignment.agents
        self._last_slot = host.pull_counter.horizon - assignment.start_slot
        evidence = Evidence.begin(arms, rules_of(config.policy, assignment.error_share))
        self.run = RunState(evidence, History(), [0], Moments.zeros(arms))
        self._rewards: Moments | None = None
        self._own: PartialSum | None = None
        self._stored_run: RunState | None = None
        self._draws: Integers | None = None  # Once the source has been asked for them.

    @property
    def round(self) -> int:
        """The last slot of the current period."""
        arms = self.run.evidence.arms
        return min(period_end(self.run.ends[-1], arms, self._total_rate), self._last_slot)

    def layouts(self) -> list[BlockLayout]:
        evidence, sites = self.run.evidence, self.host.tree.sites
        shares, requests = evidence.allocation().shares, self.round - self.run.ends[-1]
        fixed = FixedPoint.holding(sites, requests * (1 + 1 / shares[shares > 0].min()))
        return period_layouts(evidence.arms, fixed, requests * sites)[:1]

    def sample(self) -> bool | None:
        """Draw each request's arm at random, and total the rewards once the source has them all."""
        if self._rewards is not None:
            return None
        host, run, start, end = self.host, self.run, self.run.ends[-1], self.round
        shares, is_new = run.evidence.allocation().shares, self._draws is None
        if self._draws is None:
            random = generator(
                host.config.seed, Purpose.POLICY, host.tree.epoch, host.tree.site, start
            )
            requests = int(served(end, self._rate) - served(start, self._rate))
            self._draws = random.multinomial(requests, shares)
        if (rewards := self.source.totals(self._draws)) is None:
            return is_new
        guesses = guess(run.seen, run.evidence.means())
        self._own = site_totals(shares, guesses, rewards, imbalance(end, self._rate)).as_sum()[:1]
        host.pull_counter.pull_over(end - start, self._draws)
        self._rewards, self._draws = rewards, None
        return True

    def own_part(self) -> PartialSum | None:
        return self._own

    def judge(self, totals: SlotTotals, *blocks: Floats) -> SlotPlan:
        evidence, slack = self.run.evidence, self.host.tree.slack(self.layouts()[0])
        period = PeriodTotals.of_sum(blocks[0], np.zeros(0), slack)
        return SlotPlan(evidence.count(evidence.allocation(), period))

    def fits_verdict(self, verdict: SlotPlan) -> bool:
        known, new = self.run.evidence, verdict.evidence
        return (new.arms, new.periods) == (known.arms, known.periods + 1)

    def follow(self, verdict: SlotPlan) -> SlotPlan:
        run, rewards, evidence, end = self.run, self._rewards, verdict.evidence, self.round
        assert rewards is not None
        history = run.history.after(standing_of(evidence, self.host.assignment.start_slot + end))
        run.site_means.add(run.evidence.allocation(), rewards)
        self.run = RunState(evidence, history, [*run.ends, end], run.seen + rewards, run.site_means)
        self._rewards = self._own = None
        is_over = evidence.winner is not None and evidence.watch is None
        self.finished = is_over or end >= self._last_slot
        return verdict

    def _slot_after(self, periods: int) -> int:
        return self.host.assignment.start_slot + self.run.ends[periods]

    def view(self) -> Estimates | None:
        return estimates_of(self.run.evidence, self._slot_after) if self.steps else None

    def add_to_report(self, report: Report) -> None:
        run = self.run
        report.findings = findings_of(run.evidence, run.history, self._slot_after(-1))
        report.site_findings = SiteFindings(
            run.seen.total_count, run.site_means.means(run.evidence.leader, run.evidence.arms)
        )

    def error_bound(self) -> float:
        return self.run.evidence.error_bound

    def snapshot(self) -> Snapshot:
        is_new, self._stored_run = self.run is not self._stored_run, self.run
        period = PeriodState(self._rewards, self._own, self.gathered)
        return Snapshot(dumps(period), dumps(self.run) if is_new else None)

    def restore(self, snapshot: Snapshot) -> None:
        period = read_schema(snapshot.often, PeriodState)
        self._rewards, self._own, self.gathered = period.rewards, period.own, period.gathered
        if snapshot.seldom is not None:
            self.run = self._stored_run = read_schema(snapshot.seldom, RunState)
