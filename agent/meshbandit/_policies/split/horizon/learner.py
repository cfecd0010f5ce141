"""Runs split at one site when the run has a horizon, with a table or with measurements.

There is no clock. The evidence comes down the tree, each site serves its part of the next period,
and the totals go up. Slots are those of the busiest site, and messages take none.
"""

import msgspec
import numpy as np
from msgspec.structs import replace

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
    EXACT_ARMS,
    Allocation,
    Evidence,
    PairTotals,
    PeriodTotals,
    guess,
    period_layouts,
)
from meshbandit._policies.split.findings import (
    estimates_of,
    findings_of,
    horizon_rules,
    rules_of,
    standing_of,
)
from meshbandit._policies.split.schedule import balanced, deal, period_end, period_totals
from meshbandit._policies.split.site_means import SiteMeans
from meshbandit._serving import Source, is_binary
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
    pairs: PairTotals | None = None  # For an exception at this site. None with too many arms.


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
        self._is_binary = is_binary(config.draw) or config.scale.threshold is not None
        rules = rules_of(config.policy, assignment.error_share)
        evidence = Evidence.begin(arms, horizon_rules(rules, arms, self._is_binary))
        pairs = PairTotals(arms) if arms <= EXACT_ARMS else None
        self.run = RunState(evidence, History(), [0], Moments.zeros(arms), pairs=pairs)
        self._rewards: Moments | None = None
        self._own: PartialSum | None = None
        self._stored_run: RunState | None = None
        self._draws: Integers | None = None  # Once the source has been asked for them.

    @property
    def round(self) -> int:
        """The last slot of the current period."""
        arms = self.run.evidence.arms
        return min(period_end(self.run.ends[-1], arms, self._total_rate), self._last_slot)

    @property
    def _allocation(self) -> Allocation:
        """The first sum has one layout under all rules.

        A run may have been stored when only some sites had begun it. The others begin with today's
        rules, and take up the root's with its first verdict.
        """
        allocation = self.run.evidence.allocation()
        return allocation if self.run.evidence.periods else replace(allocation, is_exact=False)

    def layouts(self) -> list[BlockLayout]:
        allocation, sites = self._allocation, self.host.tree.sites
        shares, requests = allocation.shares, self.round - self.run.ends[-1]
        fixed = FixedPoint.holding(sites, requests * (2 + 1 / shares[shares > 0].min()))
        layouts = period_layouts(len(shares), fixed, requests * sites, is_exact=allocation.is_exact)
        return layouts[:1]

    def sample(self) -> bool | None:
        """Draw each request's arm at random, and total the rewards once the source has them all."""
        if self._rewards is not None:
            return None
        host, run, start, end = self.host, self.run, self.run.ends[-1], self.round
        due, is_steady = self._rate * np.array([start, end], float), run.evidence.rules.is_steady
        is_new = self._draws is None
        if self._draws is None:
            random = generator(
                host.config.seed, Purpose.POLICY, host.tree.epoch, host.tree.site, start
            )
            (requests,) = deal(due, is_steady, random)
            self._draws = random.multinomial(requests, self._allocation.shares)
        if (rewards := self.source.totals(self._draws)) is None:
            return is_new
        served = run.seen.total_count + np.array([0.0, rewards.total_count])
        totals = balanced(self._totals_of(rewards), self._guesses, due, served, is_steady)
        self._own = totals.as_sum()[:1]
        host.pull_counter.pull_over(end - start, self._draws)
        self._rewards, self._draws = rewards, None
        return True

    @property
    def _guesses(self) -> Floats:
        return guess(self.run.seen, self.run.evidence.means())

    def _totals_of(self, rewards: Moments) -> PeriodTotals:
        return period_totals(self._allocation, self._guesses, rewards, self._is_binary)

    def own_part(self) -> PartialSum | None:
        return self._own

    def judge(self, totals: SlotTotals, *blocks: Floats) -> SlotPlan:
        evidence, slack = self.run.evidence, self.host.tree.slack(self.layouts()[0])
        allocation = self._allocation
        period = PeriodTotals.of_sum(blocks[0], np.zeros(0), slack, is_exact=allocation.is_exact)
        return SlotPlan(evidence.count(allocation, period))

    def fits_verdict(self, verdict: SlotPlan) -> bool:
        known, new = self.run.evidence, verdict.evidence
        return (new.arms, new.periods) == (known.arms, known.periods + 1)

    def follow(self, verdict: SlotPlan) -> SlotPlan:
        run, rewards, evidence, end = self.run, self._rewards, verdict.evidence, self.round
        assert rewards is not None
        history = run.history.after(standing_of(evidence, self.host.assignment.start_slot + end))
        run.site_means.add(self._allocation, rewards)
        pairs = run.pairs and run.pairs.count(self._allocation, self._totals_of(rewards))
        ends, seen = [*run.ends, end], run.seen + rewards
        self.run = RunState(evidence, history, ends, seen, run.site_means, pairs)
        self._rewards = self._own = None
        is_over = evidence.winner is not None and evidence.watch is None
        self.finished = is_over or end >= self._last_slot
        return verdict

    def _slot_after(self, periods: int) -> int:
        return self.host.assignment.start_slot + self.run.ends[periods]

    def view(self) -> Estimates | None:
        return estimates_of(self.run.evidence, self._slot_after) if self.steps else None

    def add_to_report(self, report: Report) -> None:
        run, sites = self.run, self.host.tree.sites
        report.findings = findings_of(run.evidence, run.history, self._slot_after(-1))
        report.site_findings = SiteFindings(
            run.seen.total_count,
            run.site_means.means(run.evidence.leader, run.evidence.arms),
            exception=run.evidence.exception(run.pairs, sites) if run.pairs else None,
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
