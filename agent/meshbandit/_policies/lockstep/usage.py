"""What a batch of simulated agents has pulled, what it plans to, and the rewards of that."""

import numpy as np

from meshbandit._policies import Job
from meshbandit._policies.lockstep.draws import RewardsAhead
from meshbandit._policies.lockstep.outbox import places_of
from meshbandit._policies.lockstep.policy import Pulls
from meshbandit._serving import in_arm_order
from meshbandit._stats import Flags, Floats, Integers, Purpose, generator, streams


class Usage:
    """Follows one plan at a time. Arrays are by agent and trial, and then by arm or by pull."""

    def __init__(self, job: Job, trials: range) -> None:
        self._job, self._trials = job, trials
        sites, arms = np.arange(job.agents)[:, None, None], np.arange(-1, job.arms)
        # Each row begins with a place for no pull, so that a plan's -1 needs no special case.
        self._counts = np.zeros((job.agents, len(trials), job.arms + 1), np.int64)
        self._flat = self._counts.ravel()
        self._rows = np.arange(1, self._flat.size, job.arms + 1).reshape(job.agents, -1, 1)
        self.counts: Integers = self._counts[..., 1:]  # The samples taken before this round.
        arms = np.maximum(arms, 0)
        self._ahead = RewardsAhead(
            job.rewards,
            np.broadcast_to(sites * job.arms + arms, self._counts.shape).ravel(),
            streams(job.seed, Purpose.REWARD, np.array(trials)[:, None], sites, arms).ravel(),
            job.horizon,
        )
        self._one_each = np.ones(len(trials), np.int64)
        self.follow(np.zeros((job.agents, len(trials), 0), np.int64))

    def follow(self, plan: Integers | Pulls) -> None:
        """Nothing here refers to the policy's own array, which it may change."""
        self._places: Integers | None = None
        self._planned: Integers | None = None
        self._is_single = False
        if isinstance(plan, Pulls):
            self._planned = np.pad(plan.counts.astype(np.int64), ((0, 0), (0, 0), (1, 0)))
        else:
            self._places = self._rows + plan
            self._is_single = plan.shape[-1] == 1 and plan.item(plan.argmin()) >= 0
        if self._is_single:
            self.size: Integers = self._one_each  # By trial, the slots that the plan takes.
            self.is_even = True  # Whether all agents pull equally many.
            return
        sizes = self.planned.sum(axis=-1)
        self.size, self.is_even = sizes[0], bool((sizes == sizes[0]).all())
        if self._places is not None:
            self._pulled = self._places >= self._rows
            self._has_gaps = not self._pulled.all()
            self._earlier = None  # How often each pull's arm comes before it in the plan.
            if self.planned.max(initial=0) > 1:
                self._earlier = places_of(self._places.ravel()).reshape(self._places.shape)

    @property
    def planned(self) -> Integers:
        """The plan's pulls of each arm."""
        if self._planned is None:
            assert self._places is not None
            self._planned = self._by_arm(self._places)
        return self._planned[..., 1:]

    def planned_within(self, slots: Integers) -> Integers:
        """Those of them that fall into each trial's first slots."""
        if self._places is None:
            return in_arm_order(self.planned, slots)
        fits = np.cumsum(self._places >= self._rows, axis=-1) <= slots[:, None]
        return self._by_arm(self._places[fits])[..., 1:]

    def take(self, playing: Flags) -> Floats:
        """The plan's rewards. Trials that are not ``playing`` any more may get any."""
        places = self._places
        if places is None:
            rewards = self._totals(playing)
        elif self._is_single:
            indices = self._flat[places]
            rewards = self._ahead.next(places, indices, self._flat)
            self._flat[places] = indices + 1
            return rewards
        else:
            indices = self._flat[places]
            if self._earlier is not None:
                indices += self._earlier
            rewards = self._ahead.any(places, indices)
            if self._has_gaps:
                rewards *= self._pulled
        assert self._planned is not None
        self._counts += self._planned
        return rewards

    def _totals(self, playing: Flags) -> Floats:
        """Each site draws its sums as ``Replay.totals`` does, so a run gets the same."""
        job, sums = self._job, np.zeros(self.counts.shape)
        cells = np.arange(job.agents * job.arms).reshape(job.agents, job.arms)
        self._ahead.skip()
        for column in np.flatnonzero(playing).tolist():
            trial = self._trials[column]
            rewards = job.rewards_in(trial)
            for site, used in enumerate(self.counts[:, column]):
                random = generator(job.seed, Purpose.BATCH, trial, site, int(used.sum()))
                more = self.planned[site, column]
                sums[site, column] = rewards.totals(cells[site], used, more, random).sums
        return sums

    def _by_arm(self, places: Integers) -> Integers:
        return np.bincount(places.ravel(), minlength=self._flat.size).reshape(self._counts.shape)
