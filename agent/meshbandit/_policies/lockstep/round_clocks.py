"""Keeps time and regret for a batch of lockstep trials, on arrays of (agents, trials, ...)."""

import numpy as np

from meshbandit._base import limits
from meshbandit._policies import Job
from meshbandit._policies.lockstep.policy import Policy
from meshbandit._policies.lockstep.usage import Usage
from meshbandit._stats import Flags, Floats, Integers

_NEVER = 2**62


class SlotClock:
    """The paper's time: a pull takes one slot everywhere, and an exchange takes none."""

    def __init__(self, job: Job, usage: Usage, policy: Policy) -> None:
        self._job, self._usage, self._policy, self._gaps = job, usage, policy, job.site_gaps
        agents, trials = policy.context.shape
        self._slots, self._can_run_out = job.slots, job.rewards.can_run_out
        self._marks = np.append(self._slots, _NEVER)
        self._regret = np.zeros((agents, trials, len(self._slots)))
        self._marked = np.zeros(trials, np.int64)
        self._time = np.zeros(trials, np.int64)
        self.is_active = np.ones(trials, np.bool_)
        self._last: dict[int, tuple[float, Floats]] = {}  # Time and pulls at each trial's end.
        self._sized, self._unbooked = self._time.copy(), 0  # Rounds of this size, not yet in time.
        self._calm_rounds = 0  # Until the next checkpoint in any trial, if the plan stays.
        self.ran_out = np.zeros(trials, np.bool_)  # The log had too few rewards for a round.

    def _playable_size(self) -> Integers:
        """The planned round's pulls in each trial, or 0 where the log cannot supply them."""
        usage = self._usage
        if not self._can_run_out:
            return usage.size
        needed = usage.counts + usage.planned
        self.ran_out |= self.is_active & self._job.runs_out(needed.swapaxes(0, 1))
        return np.where(self.ran_out, 0, usage.size)

    def book_round(self) -> Flags | None:
        """Account for the planned round. Gives the trials that end instead of playing it."""
        size, horizon = self._playable_size(), self._job.horizon
        if self._calm_rounds > 0 and (size is self._sized or np.array_equal(size, self._sized)):
            self._calm_rounds -= 1
            self._unbooked += 1
            return None
        self._time += self._unbooked * self._sized
        self._unbooked = 0
        while (due := self.is_active & (self._marks[self._marked] <= self._time + size)).any():
            pulls = self._pulls_at(self._marks[self._marked], due)
            self._regret[:, due, self._marked[due]] = self._lost(pulls)
            self._marked += due
        ending = self.is_active & ((size == 0) | (self._time + size > horizon))
        if ending.any():
            end = np.where(self.ran_out, self._time, horizon)
            last = self._pulls_at(end, ending).astype(np.float64)
            for row, trial in enumerate(np.flatnonzero(ending).tolist()):
                self._last[trial] = (last[0, row].sum(), last[:, row])
            self.is_active &= ~ending
        self._time += size
        room = np.minimum(self._marks[self._marked], horizon) - self._time - 1
        calm = (room // np.maximum(size, 1))[self.is_active]
        self._sized, self._calm_rounds = size, int(calm.min(initial=_NEVER))
        return ending if ending.any() else None

    def _pulls_at(self, slot: Integers, trials: Flags) -> Integers:
        usage = self._usage
        return (usage.counts + usage.planned_within(slot - self._time))[:, trials]

    def _lost(self, pulls: Integers | Floats) -> Floats:
        lost: Floats = (pulls * self._gaps[:, None]).sum(axis=-1)
        return lost

    def close(self, trial: int, leaders: Integers) -> tuple[Floats, Floats]:
        """A trial's regret and pulls, with each agent's leader played up to the horizon."""
        time, pulls = self._last.pop(trial)
        rates, regret, marked = self._job.rates, self._regret[:, trial], self._marked[trial]
        sites = np.arange(len(pulls))
        tail = (rates * self._gaps[sites, leaders])[:, None] * (self._slots[marked:] - time)
        regret[:, marked:] = (pulls * self._gaps).sum(axis=-1, keepdims=True) + tail
        pulls[sites, leaders] += rates * (self._job.horizon - time)
        return regret, pulls

    def timed(self, left_at: Integers) -> Integers:
        """The times at which arms left, given the slots by the policy's own count."""
        return left_at


class PacedClock(SlotClock):
    """Late rewards, uneven traffic and slow links, with choices as a flow.

    As a live agent does, each site runs ahead on the candidates by as many choices as its rewards
    lag, and serves its leader while it waits for slower sites. The samples themselves are the same.

    A site that waits for a message goes on with its latest plan. If it played its leader, a policy
    that explores too much would be the better for bad links.
    """

    def __init__(self, job: Job, usage: Usage, policy: Policy) -> None:
        super().__init__(job, usage, policy)
        self._now = np.zeros(len(self._time))
        self._made = np.zeros(usage.counts.shape)
        self._left_at = np.zeros(usage.counts.shape, np.int64)

    def book_round(self) -> Flags | None:
        job, usage, rates = self._job, self._usage, self._job.rates[:, None]
        plays, size = self._playable_size() > 0, np.maximum(usage.size, 1)
        planned = usage.planned * plays[:, None]
        ahead = job.delay * rates / size
        # Past the bound on spare samples, a site has to wait for its rewards.
        stall = np.where(ahead > limits.SPARE_SAMPLES, job.delay / limits.SPARE_SAMPLES, 0.0)
        goal = usage.counts + planned + np.minimum(ahead, limits.SPARE_SAMPLES)[..., None]
        fresh = np.maximum(goal - self._made, 0) * (planned > 0)
        elapsed = np.maximum(fresh.sum(axis=-1) / rates, stall).max(axis=0) * plays
        serves_leader = job.is_paced and usage.counts.any()
        waiting = self._leaders() if serves_leader else planned / size[:, None]
        step = fresh + waiting * (elapsed * rates - fresh.sum(axis=-1))[..., None]
        self.timed(self._policy.eliminated())
        return self._advance(step, elapsed, ~plays)

    def book_wait(self, slots: Integers) -> Flags | None:
        """Account for a wait for messages. Gives the trials whose horizon comes first."""
        repeats = slots * self._job.rates[:, None] / np.maximum(self._usage.size, 1)
        step = self._usage.planned * repeats[..., None]
        return self._advance(step, slots.astype(np.float64), np.zeros(len(slots), np.bool_))

    def _leaders(self) -> Flags:
        leaders: Flags = np.arange(self._job.arms) == self._policy.leader()[..., None]
        return leaders

    def _advance(self, step: Floats, elapsed: Floats, is_finished: Flags) -> Flags | None:
        """Make the pulls of ``step`` evenly over the time that elapses, or up to the horizon."""
        horizon = self._job.horizon

        def made_by(time: Floats) -> Floats:
            share = np.minimum((time - self._now) / np.maximum(elapsed, 1e-12), 1)
            made: Floats = self._made + share[:, None] * step
            return made

        while (due := self.is_active & (self._marks[self._marked] <= self._now + elapsed)).any():
            made = made_by(self._marks[self._marked].astype(np.float64))[:, due]
            self._regret[:, due, self._marked[due]] = self._lost(made)
            self._marked += due
        ending = self.is_active & (is_finished | (self._now + elapsed > horizon))
        end = np.minimum(self._now + elapsed, horizon)
        self._made, self._now = made_by(end), end
        for trial in np.flatnonzero(ending).tolist():
            self._last[trial] = (end[trial], self._made[:, trial].copy())
        self.is_active &= ~ending
        return ending if ending.any() else None

    def timed(self, left_at: Integers) -> Integers:
        now = np.maximum(np.ceil(self._now), 1).astype(np.int64)[:, None]
        self._left_at = np.where(self._left_at > 0, self._left_at, now) * (left_at > 0)
        return self._left_at
