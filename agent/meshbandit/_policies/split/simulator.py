"""Simulates split: the root's own evidence, with each period's requests drawn at once.

Sites never wait. A period's totals are counted ``--delay`` slots after its end, plus the time
that slow links take. The periods that begin in the meantime use the older shares.

A simulation stands for a run with a horizon, or else for a served experiment: see ``rules_for``.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from meshbandit._mesh.messages import SiteFindings
from meshbandit._policies import Drift, Job, TreeLinks, Trial, tree_bytes
from meshbandit._policies.learning import History
from meshbandit._policies.split.evidence import (
    EXACT_ARMS,
    Allocation,
    Evidence,
    PairTotals,
    PeriodTime,
    PeriodTotals,
    Rules,
    guess,
)
from meshbandit._policies.split.findings import (
    estimates_of,
    findings_of,
    horizon_rules,
    rules_of,
    served_rules,
    standing_of,
)
from meshbandit._policies.split.horizon import SlotPlan, SlotTotals
from meshbandit._policies.split.schedule import balanced, deal, period_end, period_totals
from meshbandit._policies.split.site_means import SiteMeans
from meshbandit._serving import is_binary
from meshbandit._stats import Floats, Integers, Moments, Purpose, Residuals, generator


class _Period(NamedTuple):
    """A period that has been served. ``guesses`` and ``rewards`` are by site and arm."""

    start: int
    end: int
    allocation: Allocation
    totals: PeriodTotals
    guesses: Floats
    rewards: Moments


def rules_for(job: Job) -> Rules:
    """Those of a served experiment if the live rule is asked for, or if the means drift."""
    if job.rule == "live" or (job.rule is None and job.drift is not None):
        return served_rules(job.policy, job.arms, None, job.scale)
    return horizon_rules(rules_of(job.policy), job.arms, has_binary_rewards(job))


def has_binary_rewards(job: Job) -> bool:
    """A log has them under a threshold."""
    draw, values = job.rewards.draw, job.rewards.values
    return is_binary(draw) or (draw != "beta" and bool((values**2 == values).all()))


def simulate_split(job: Job, trials: range) -> list[Trial]:
    rules, is_binary = rules_for(job), has_binary_rewards(job)
    return [_simulate(job, rules, _Traffic(job, trial, is_binary), trial) for trial in trials]


def _simulate(job: Job, rules: Rules, sites: "_Traffic", trial: int) -> Trial:
    evidence, history = Evidence.begin(job.arms, rules), History()
    links = TreeLinks(job, range(trial, trial + 1), usual_delay=0)
    waiting: deque[tuple[int, _Period]] = deque()  # With the slot at which the root has its totals.
    counted_at = [0]  # The slot at which each number of periods had been counted.
    bodies = []
    while (
        not sites.ran_out
        and sites.slot < job.horizon
        and (evidence.winner is None or job.policy.watch)
    ):
        if trial == 0:  # Only a lone trial's history is reported.
            history = history.after(standing_of(evidence, sites.slot))
        end = min(period_end(sites.slot, job.arms, float(job.rates.sum())), job.horizon)
        if (latest := sites.serve(end, evidence)) is not None:
            waiting.append((_time_of_counting(job, links, end), latest))
        while waiting and (waiting[0][0] <= end or sites.ran_out):
            due, period = waiting.popleft()
            seconds = (period.end - period.start) * sites.drift.slot_seconds
            evidence = evidence.count(period.allocation, period.totals, PeriodTime(seconds))
            sites.settle(period)
            bodies.append((SlotTotals(period.end, period.totals.as_sum()[:1]), SlotPlan(evidence)))
            counted_at.append(max(due, counted_at[-1]))
    site_findings = sites.findings(evidence) if trial == 0 else ()
    sites.play_out(evidence.leader)
    periods, listened_to = evidence.periods, len(set(job.graph.trees()[1].tolist())) - 1
    return Trial(
        view=estimates_of(evidence, counted_at.__getitem__) if periods else None,
        error_bound=evidence.error_bound,
        regret=sites.regret,
        pulls=sites.pulls.astype(np.float64),
        rounds=periods,
        sends=periods * (job.agents - 1 + listened_to) + int(links.resends[0]),
        messages=periods * 2 * (job.agents - 1) + int(links.resends[0]),
        requests=evidence.requests,
        findings=findings_of(evidence, history, counted_at[-1]),
        site_findings=site_findings,
        ran_out=sites.ran_out,
        bytes=tree_bytes(periods * 2 * (job.agents - 1) + int(links.resends[0]), bodies),
    )


def _time_of_counting(job: Job, links: TreeLinks, end: int) -> int:
    """The plan that ends a period goes down, the last rewards come in, and the totals go up."""
    if not (job.link_loss or job.link_delay):
        return end + job.delay
    settled = links.spread(np.array([end])) + job.delay
    return int(links.gather(settled)[0, job.graph.centre])


class _Traffic:
    """Every site's requests, rewards and regret. Slots are those of the busiest site."""

    def __init__(self, job: Job, trial: int, is_binary: bool) -> None:
        self._job, self._marks, self._is_binary = job, job.slots, is_binary
        self._random = generator(job.seed, Purpose.BATCH, trial)
        self.drift = job.drift or Drift.steady(job.horizon, job.rates, job.gaps)
        self._rewards = job.rewards_in(trial)
        self.slot, self.ran_out = 0, False
        self.pulls = np.zeros((job.agents, job.arms), np.int64)
        self.regret = np.zeros((job.agents, len(self._marks)))
        self._lost = np.zeros(job.agents)
        self._counted: list[_Period] | None = [] if trial == 0 else None
        self._seen = Moments.zeros(*self.pulls.shape)

    def serve(self, end: int, evidence: Evidence) -> _Period | None:
        """Serve the period that lasts until a slot, with the shares that the evidence sets.

        None if the log has too few rewards left for it.
        """
        start, allocation = self.slot, evidence.allocation()
        guesses = guess(self._seen, evidence.means())
        steps, ends, due = self.drift.between(start, end)
        shares, drawn = allocation.shares, np.flatnonzero(allocation.shares)
        by_step = np.zeros((len(steps), *self.pulls.shape), np.int64)
        is_steady = evidence.rules.is_steady
        requests = deal(due, is_steady, self._random)
        by_step[..., drawn] = self._random.multinomial(requests, shares[drawn])
        self.ran_out = bool(self._job.runs_out(self.pulls + by_step.sum(axis=0)))
        if self.ran_out:
            return None
        if allocation.is_exact and not self._is_binary and self._rewards.draw == "sample":
            rewards, totals = self._draw_rows(allocation, guesses, by_step.sum(axis=0))
        else:
            rewards = self._draw_rewards(steps, by_step)
            totals = period_totals(allocation, guesses, rewards, self._is_binary)
        served = self.pulls.sum(axis=1) + np.outer([0.0, 1.0], requests.sum(axis=0))
        self._book(steps, ends, by_step)
        totals = balanced(totals, guesses, due[[0, -1]], served, is_steady)
        return _Period(start, end, allocation, totals, guesses, rewards)

    def settle(self, period: _Period) -> None:
        self._seen += period.rewards
        if self._counted is not None:
            self._counted.append(period)

    def play_out(self, arm: int) -> None:
        """Serve one arm until the horizon."""
        if self.slot < self._job.horizon:
            steps, ends, due = self.drift.between(self.slot, self._job.horizon)
            by_step = np.zeros((len(steps), *self.pulls.shape), np.int64)
            by_step[..., arm] = deal(due, False, self._random)
            self._book(steps, ends, by_step)

    def findings(self, evidence: Evidence) -> list[SiteFindings]:
        return [self._findings_at(site, evidence) for site in range(self._job.agents)]

    def _findings_at(self, site: int, evidence: Evidence) -> SiteFindings:
        own, periods, arms = SiteMeans(), self._counted or [], self._job.arms
        for period in periods:
            own.add(period.allocation, period.rewards[site])
        counted, exception = self._seen[site].total_count, None
        if arms <= EXACT_ARMS:
            pairs = PairTotals(arms)
            for _, _, allocation, _, guesses, rewards in periods:
                totals = period_totals(allocation, guesses[site], rewards[site], self._is_binary)
                pairs = pairs.count(allocation, totals)
            exception = evidence.exception(pairs, self._job.agents)
        waiting = int(self.pulls[site].sum()) - counted
        return SiteFindings(counted, own.means(evidence.leader, arms), waiting, exception=exception)

    def _draw_rows(
        self, allocation: Allocation, guesses: Floats, counts: Integers
    ) -> tuple[Moments, PeriodTotals]:
        """A served site sees each reward, and so knows its exact cost."""
        cells, arms = np.arange(counts.size), self._job.arms
        places, values, times = self._rewards.resampled(cells, counts.ravel(), self._random)
        added = (np.bincount(places, times * each, counts.size) for each in (values, values**2))
        rewards = Moments.of(counts, *(each.reshape(counts.shape) for each in added))
        residuals = Residuals.of(arms, places % arms, values - guesses.ravel()[places], 0.0, times)
        totals = period_totals(allocation, guesses, rewards, is_binary=False)
        return rewards, replace(totals, by_size=residuals.squares)

    def _draw_rewards(self, steps: Integers, by_step: Integers) -> Moments:
        """By site and arm."""
        rewards, cells = self._rewards, np.flatnonzero(by_step)
        if self.drift.means is not None:
            means = self.drift.means[steps].ravel()
            rewards = replace(rewards, values=means, offsets=np.arange(len(means) + 1))
        own = cells % self.pulls.size
        drawn = rewards.totals(cells, self.pulls.ravel()[own], by_step.ravel()[cells], self._random)
        added = (np.bincount(own, each, self.pulls.size) for each in (drawn.sums, drawn.squares))
        return Moments.of(by_step.sum(axis=0), *(each.reshape(self.pulls.shape) for each in added))

    def _book(self, steps: Integers, ends: Integers, by_step: Integers) -> None:
        """Count the pulls. Within a step, regret grows evenly."""
        gaps = self._job.site_gaps if self._job.personal else self.drift.gaps[steps, None]
        losses = (by_step * gaps).sum(axis=-1)
        lost = self._lost + np.cumsum(losses, axis=0)
        first, last = np.searchsorted(self._marks, [self.slot, ends[-1]], side="right")
        for mark in range(first, last):
            step = np.searchsorted(ends[1:], self._marks[mark])
            to_come = (ends[step + 1] - self._marks[mark]) / (ends[step + 1] - ends[step])
            self.regret[:, mark] = lost[step] - to_come * losses[step]
        self.pulls += by_step.sum(axis=0)
        self.slot, self._lost = int(ends[-1]), lost[-1]
