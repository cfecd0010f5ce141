"""Simulates tally: the root's own planner, on arrays of (trials, sites, arms).

It keeps the same logical time as agents over sockets, and draws each batch's sums at once. With
late rewards or uneven traffic it follows what a live agent does.
"""

from collections.abc import Callable

import numpy as np

from meshbandit._base import limits
from meshbandit._mesh.messages import Estimates
from meshbandit._policies import Job, TreeLinks, Trial, tree_bytes
from meshbandit._policies.tally import timing
from meshbandit._policies.tally.messages import BatchTotals, BatchVerdict
from meshbandit._policies.tally.planner import Planner, deviations_from_mean, planner_view
from meshbandit._serving import in_arm_order, in_turn
from meshbandit._stats import Flags, Floats, Integers, Moments, Purpose, generator


def simulate_tally(job: Job, trials: range, *, to_median: bool = False) -> list[Trial]:
    """``to_median`` ends each trial at its first certificate, and the rest once half have ended."""
    count, arms = len(trials), np.arange(job.arms)
    planner = Planner(job.agents, job.arms, job.policy, shape=(count,), is_live=job.rule == "live")
    sites, samples = _Sites(job, count), _Samples(job, trials)
    links = TreeLinks(job, trials, timing.HOP_SLOTS)
    # As over sockets, totals that set out before the horizon still count. On slow links they do
    # not if they would come later than that.
    last_arrival = timing.arrival(job.horizon, links.depth)
    views: list[Estimates | None] = [None] * count
    batches = np.zeros(count, np.int64)
    is_active = np.ones(count, np.bool_)
    leading = np.ones((count, 1, job.arms), np.bool_)  # All arms, until there is a leader.
    ran_out = np.zeros(count, np.bool_)
    while is_active.sum() > to_median * (count - 1) // 2:
        plan = planner.plan * is_active[:, None]
        waiting = (planner.left_at == 0)[:, None] if planner.keeps_counts_equal else leading
        ready, complete = sites.fill(plan[:, None])
        if job.delay and job.policy.goal == "decide":
            sites.wait_until(ready * is_active[:, None], (plan > 0)[:, None] | waiting)
        if job.rewards.can_run_out:
            ran_out |= is_active & complete & samples.lack(plan)
            complete &= ~ran_out
        reported = links.gather(ready, is_active)
        complete &= reported[:, job.graph.centre] <= last_arrival
        sites.wait_until(reported * is_active[:, None], waiting)
        slot = np.minimum(reported[:, job.graph.centre], job.horizon)
        for trial in np.flatnonzero(is_active & ~complete & (batches > 0)).tolist():
            views[trial] = planner_view(planner, (trial,))
        planner.plan = plan
        sums, deviations = samples.take(plan, is_active & complete)
        planner.absorb(sums, deviations, sites.spare.min(axis=1), slot)
        sites.wait_until(links.spread(slot, is_active) * is_active[:, None], waiting)
        batches += is_active
        is_heard = is_active & complete
        leading[is_heard, 0] = arms == planner.leader[is_heard, None]
        has_ended = planner.is_over | (to_median & (planner.decided_at > 0))
        is_active = is_heard & ~has_ended & (slot < job.horizon)
        for trial in np.flatnonzero(is_heard & ~is_active).tolist():
            views[trial] = planner_view(planner, (trial,))
    sites.wait_until(np.full((count, job.agents), job.horizon), leading)
    senders = job.agents - 1 + len(set(job.graph.trees()[1].tolist())) - 1
    return [
        Trial(
            view,
            planner.error,
            regret,
            pulls.astype(np.float64),
            rounds,
            rounds * senders + resends,
            rounds * 2 * (job.agents - 1) + resends,
            ran_out=is_out,
            bytes=_bytes(job, view, rounds * 2 * (job.agents - 1) + resends),
        )
        for view, regret, pulls, rounds, resends, is_out in zip(
            views,
            sites.regret,
            sites.pulls,
            batches.tolist(),
            links.resends.tolist(),
            ran_out.tolist(),
            strict=True,
        )
    ]


def _bytes(job: Job, view: Estimates | None, messages: int) -> int:
    """Small counts take fewer bytes than large ones, so this is right to within a tenth or so."""
    sums, counts = [0.0] * 2 * job.arms, [1] * job.arms
    up, down = (
        BatchTotals(1, (sums, []), job.horizon, counts),
        BatchVerdict(1, job.horizon, counts, view),
    )
    return tree_bytes(messages, [(up, down)])


class _Samples:
    """Each trial draws from its own generator, so it does not matter which others run with it."""

    def __init__(self, job: Job, trials: range) -> None:
        self._job = job
        self._generators = [generator(job.seed, Purpose.BATCH, trial) for trial in trials]
        self._rewards = [job.rewards_in(trial) for trial in trials]
        self._counts = np.zeros((len(trials), 1, job.arms), np.int64)
        self._seen = Moments.zeros(len(trials), job.agents, job.arms)

    def lack(self, plan: Integers) -> Flags:
        """The trials in which some site's log runs out in this batch."""
        return self._job.runs_out(self._counts + plan[:, None])

    def take(self, plan: Integers, trials: Flags) -> tuple[Floats, Floats]:
        """The sums and the deviations of one batch, over all sites."""
        job = self._job
        totals = np.zeros((2, *self._seen.sums.shape))
        cells = np.arange(job.agents * job.arms)
        arms = cells % job.arms
        for trial in np.flatnonzero(trials).tolist():
            start, counts = self._counts[trial, 0][arms], plan[trial][arms]
            drawn = self._rewards[trial].totals(cells, start, counts, self._generators[trial])
            totals[0, trial].flat, totals[1, trial].flat = drawn.sums, drawn.squares
        taken = (plan * trials[:, None])[:, None]
        batch = Moments.of(taken, *totals)
        deviations = deviations_from_mean(batch, self._seen)
        self._counts, self._seen = self._counts + taken, self._seen + batch
        return totals[0].sum(axis=1), deviations.sum(axis=1)


class _Sites:
    """Every site's pulls. Times are slots of the busiest site; ``made`` counts a site's own."""

    def __init__(self, job: Job, trials: int) -> None:
        self._job, self._gaps = job, job.site_gaps
        self.pulls = np.zeros((trials, job.agents, job.arms), np.int64)
        self.spare = np.zeros_like(self.pulls)
        self._made = np.zeros((trials, job.agents), np.int64)
        self._marks = np.pad(
            self._made_by(job.slots[:, None]).T, ((0, 0), (0, 1)), constant_values=2**62
        )
        self._marked = np.zeros_like(self._made)
        self._most = self._made_by(np.array(job.horizon))
        self.regret = np.zeros((trials, job.agents, len(job.slots)))
        # When the oldest and the newest spare pull of each arm were made; those between are
        # taken to be evenly spread.
        self._oldest, self._newest = np.zeros(self.pulls.shape), np.zeros(self.pulls.shape)

    def fill(self, plan: Integers) -> tuple[Integers, Flags]:
        """Pull what the plan lacks. Gives when each site has its rewards, and if all have time."""
        job = self._job
        fresh = timing.fresh_pulls(plan, self.spare)
        needed = fresh.sum(axis=-1)
        complete = (self._made + needed <= self._most).all(axis=1)
        self._pull(needed, lambda at, slots: in_arm_order(fresh[at], slots))
        ready = self._time()
        if job.delay:
            share = np.minimum(plan / np.maximum(self.spare, 1), 1)
            self._oldest += share * (self._newest - self._oldest)
            last = np.where(needed > 0, ready, (self._oldest * (plan > 0)).max(axis=-1))
            ready = np.maximum(ready, np.ceil(last).astype(np.int64) + job.delay)
            complete &= (ready <= job.horizon).all(axis=1)
        self.spare = timing.spare_after_plan(self.spare, plan)
        return ready, complete

    def wait_until(self, time: Integers, among: Flags) -> None:
        start, began = self._made, self._time()
        arms = np.broadcast_to(among, self.pulls.shape)
        slots = np.maximum(self._made_by(time) - start, 0)
        if not slots.any():
            return
        waited = self._pull(slots, lambda at, slots: in_turn(arms[at], start[at], slots))
        if self._job.delay:
            self._oldest = np.where(self.spare == 0, began[..., None], self._oldest)
            kept = np.clip((limits.SPARE_SAMPLES - self.spare) / np.maximum(waited, 1), 0, 1)
            ended = began[..., None] + kept * (self._time() - began)[..., None]
            self._newest = np.where(waited * kept > 0, ended, self._newest)
        self.spare = timing.spare_after_wait(self.spare, waited)

    def _pull(
        self, slots: Integers, pulled_after: Callable[[Flags | slice, Integers], Integers]
    ) -> Integers:
        start, sites = self._made, np.arange(self._job.agents)
        end = np.minimum(start + slots, self._most)
        while (due := (marks := self._marks[sites, self._marked]) <= end).any():
            pulls = self.pulls[due] + pulled_after(due, (marks - start)[due])
            self.regret[due, self._marked[due]] = (pulls * self._gaps[due.nonzero()[1]]).sum(
                axis=-1
            )
            self._marked += due
        pulled = pulled_after(slice(None), end - start)
        self.pulls += pulled
        self._made = end
        return pulled

    def _made_by(self, time: Integers) -> Integers:
        made: Integers = np.floor(time * self._job.rates + 1e-6).astype(np.int64)
        return made

    def _time(self) -> Integers:
        time: Integers = np.ceil(self._made / self._job.rates - 1e-6).astype(np.int64)
        return time
