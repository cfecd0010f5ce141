"""Keeps time and regret for a batch of lockstep trials, on arrays of (agents, trials, ...)."""

import msgspec
import numpy as np

from meshbandit._base import limits
from meshbandit._mesh.messages import Estimates
from meshbandit._policies import Job
from meshbandit._policies.lockstep.policy import Policy, first_pulls
from meshbandit._stats import Flags, Floats, Integers

_NEVER = 2**62


class Usage:
    """How many samples of each arm the policy has taken. A plan that repeats is only counted."""

    def __init__(self, agents: int, trials: int, arms: int) -> None:
        self._counts = np.zeros((agents, trials, arms + 1), np.int64)  # The last is for no pull.
        self._rows = np.arange(agents * trials).reshape(agents, trials, 1) * (arms + 1)
        self._arms, self._repeats, self._added = arms, 0, 0
        self.follow(np.zeros((agents, trials, 0), np.int64))

    def follow(self, plan: Integers) -> None:
        counts = self._settled()
        self.plan, self.pulled = plan, plan >= 0
        self.size: Integers = self.pulled[0].sum(axis=-1)
        self.places = self._rows + np.where(self.pulled, plan, self._arms)
        self._first: Integers = counts.ravel()[self.places]
        self._repeats = self._added = 0

    def next_round(self) -> Integers:
        """The index of each sample that this round takes."""
        self._repeats += 1
        return self._first + (self._repeats - 1)

    @property
    def counts(self) -> Integers:
        return self._settled()[..., :-1]

    def _settled(self) -> Integers:
        if self._added != self._repeats:
            self._counts.ravel()[self.places] = self._first + self._repeats
            self._added = self._repeats
        return self._counts

    def by_arm(self, pulled: Flags, trials: Flags | slice) -> Integers:
        """Some of this round's pulls in some trials, as counts."""
        counts = np.zeros((*pulled.shape[:-1], self._arms + 1), np.int64)
        np.put_along_axis(counts, np.where(pulled, self.plan[:, trials], self._arms), 1, axis=-1)
        return counts[..., :-1]


class SlotClock:
    """The paper's time: a pull takes one slot everywhere, and an exchange takes none."""

    def __init__(self, job: Job, usage: Usage, policy: Policy) -> None:
        self._job, self._usage, self._policy, self._gaps = job, usage, policy, job.gaps
        agents, trials = policy.context.shape
        self._slots = job.slots
        self._marks = np.append(self._slots, _NEVER)
        self._regret = np.zeros((agents, trials, len(self._slots)))
        self._marked = np.zeros(trials, np.int64)
        self._time = np.zeros(trials, np.int64)
        self._is_active = np.ones(trials, np.bool_)
        self._last: dict[int, tuple[float, Floats]] = {}  # Time and pulls at each trial's end.
        self._sized: Integers | None = None
        self._calm_rounds = 0  # Until the next checkpoint in any trial, if the plan stays.
        self.ran_out = np.zeros(trials, np.bool_)  # The log had too few rewards for a round.

    def _playable_size(self) -> Integers:
        """The planned round's pulls in each trial, or 0 where the log cannot supply them."""
        usage = self._usage
        if not self._job.rewards.can_run_out:
            return usage.size
        needed = usage.counts + usage.by_arm(usage.pulled, slice(None))
        self.ran_out |= self._is_active & self._job.runs_out(needed.swapaxes(0, 1))
        return np.where(self.ran_out, 0, usage.size)

    def book_round(self) -> Flags | None:
        """Account for the planned round. Gives the trials that end instead of playing it."""
        size, horizon = self._playable_size(), self._job.horizon
        if self._calm_rounds > 0 and (size is self._sized or np.array_equal(size, self._sized)):  # type: ignore[arg-type]
            self._calm_rounds -= 1
            self._time += size
            return None
        while (due := self._is_active & (self._marks[self._marked] <= self._time + size)).any():
            pulls = self._pulls_at(self._marks[self._marked], due)
            self._regret[:, due, self._marked[due]] = (pulls * self._gaps).sum(axis=-1)
            self._marked += due
        ending = self._is_active & ((size == 0) | (self._time + size > horizon))
        if ending.any():
            end = np.where(self.ran_out, self._time, horizon)
            last = self._pulls_at(end, ending).astype(np.float64)
            for row, trial in enumerate(np.flatnonzero(ending).tolist()):
                self._last[trial] = (last[0, row].sum(), last[:, row])
            self._is_active &= ~ending
        self._time += size
        room = np.minimum(self._marks[self._marked], horizon) - self._time - 1
        calm = (room // np.maximum(size, 1))[self._is_active]
        self._sized, self._calm_rounds = size, int(calm.min(initial=_NEVER))
        return ending if ending.any() else None

    def _pulls_at(self, slot: Integers, trials: Flags) -> Integers:
        usage = self._usage
        pulled = first_pulls(usage.pulled[:, trials], (slot - self._time)[trials])
        pulls: Integers = usage.counts[:, trials] + usage.by_arm(pulled, trials)
        return pulls

    def close(self, trial: int, leaders: Integers) -> tuple[Floats, Floats]:
        """A trial's regret and pulls, with each agent's leader played up to the horizon."""
        time, pulls = self._last.pop(trial)
        rates, regret, marked = self._job.rates, self._regret[:, trial], self._marked[trial]
        tail = (rates * self._gaps[leaders])[:, None] * (self._slots[marked:] - time)
        regret[:, marked:] = (pulls * self._gaps).sum(axis=-1, keepdims=True) + tail
        pulls[np.arange(len(pulls)), leaders] += rates * (self._job.horizon - time)
        return regret, pulls

    def timed(self, trial: int, view: Estimates | None) -> Estimates | None:
        return view


class PacedClock(SlotClock):
    """Late rewards, uneven traffic and slow links, with choices as a flow.

    As a live agent does, each site runs ahead on the candidates by as many choices as its rewards
    lag, and serves its leader while it waits for slower sites or for messages. The samples
    themselves are the same.
    """

    def __init__(self, job: Job, usage: Usage, policy: Policy) -> None:
        super().__init__(job, usage, policy)
        self._now = np.zeros(len(self._time))
        self._made = np.zeros(usage.counts.shape)
        self._left_at = np.zeros(usage.counts.shape[1:], np.int64)

    def book_round(self) -> Flags | None:
        job, usage, rates = self._job, self._usage, self._job.rates[:, None]
        plays, size = self._playable_size() > 0, np.maximum(usage.size, 1)
        planned = usage.by_arm(usage.pulled, slice(None)) * plays[:, None]
        ahead = job.delay * rates / size
        # Past the bound on spare samples, a site has to wait for its rewards.
        stall = np.where(ahead > limits.SPARE_SAMPLES, job.delay / limits.SPARE_SAMPLES, 0.0)
        goal = usage.counts + 1 + np.minimum(ahead, limits.SPARE_SAMPLES)[..., None]
        fresh = np.maximum(goal - self._made, 0) * planned
        elapsed = np.maximum(fresh.sum(axis=-1) / rates, stall).max(axis=0) * plays
        waiting = self._leaders() if usage.counts.any() else planned / size[:, None]
        step = fresh + waiting * (elapsed * rates - fresh.sum(axis=-1))[..., None]
        is_new = (self._policy.eliminated()[0] > 0) & (self._left_at == 0)
        self._left_at = np.where(
            is_new, np.ceil(self._now).astype(np.int64)[:, None], self._left_at
        )
        return self._advance(step, elapsed, ~plays)

    def book_wait(self, slots: Integers) -> Flags | None:
        """Account for a wait for messages. Gives the trials whose horizon comes first."""
        step = self._leaders() * (slots * self._job.rates[:, None])[..., None]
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

        while (due := self._is_active & (self._marks[self._marked] <= self._now + elapsed)).any():
            made = made_by(self._marks[self._marked].astype(np.float64))[:, due]
            self._regret[:, due, self._marked[due]] = (made * self._gaps).sum(axis=-1)
            self._marked += due
        ending = self._is_active & (is_finished | (self._now + elapsed > horizon))
        end = np.minimum(self._now + elapsed, horizon)
        self._made, self._now = made_by(end), end
        for trial in np.flatnonzero(ending).tolist():
            self._last[trial] = (end[trial], self._made[:, trial].copy())
        self._is_active &= ~ending
        return ending if ending.any() else None

    def timed(self, trial: int, view: Estimates | None) -> Estimates | None:
        """The view with the times that passed in place of the policy's own count of slots."""
        if view is None:
            return None
        left_at = self._left_at[trial].tolist()
        decided_at = None if view.decided_at is None else max(left_at)
        return msgspec.structs.replace(view, left_at=left_at, decided_at=decided_at)
