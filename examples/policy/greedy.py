"""Consensus ε-greedy: a policy of your own, for ``--policy examples/policy/greedy.py:Greedy``."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from meshbandit.policies import Policy


@dataclass
class Settings:
    epsilon: float = 0.1

    def __post_init__(self):
        if not 0 <= self.epsilon <= 1:
            raise ValueError("epsilon must be from 0 to 1")


class Greedy(Policy):
    """Pull the arm that looks best over all sites, or with chance ``epsilon`` any arm."""

    # Estimates follow means in [0, 1], but overshoot while a change is still spreading.
    fields = MappingProxyType({"estimates": (-1e6, 1e6)})
    settings_type = Settings
    batches_trials = True  # Which rounds have a message is the same in every trial.
    takes_gaussian_rewards = True

    def __init__(self, context):
        super().__init__(context)
        self.round = 0
        self.counts = np.zeros((*context.shape, context.arms))
        self.means = np.zeros_like(self.counts)  # Of this site's own rewards.
        self.consensus = np.full_like(self.counts, np.nan)  # Of all sites' means.

    def plan(self):
        context = self.context
        if self.round == 0:
            return np.broadcast_to(np.arange(context.arms), self.counts.shape)
        explores = context.random(2 * self.round) < context.settings.epsilon
        any_arm = (context.random(2 * self.round + 1) * context.arms).astype(int)
        self.chosen = np.where(explores, any_arm, self.leader())[..., None]
        return self.chosen

    def message(self, rewards):
        self.round += 1
        if self.round == 1:
            self.counts = self.counts + 1
            self.means = self.consensus = rewards
            return None
        pulled = np.arange(self.context.arms) == self.chosen
        self.counts = self.counts + pulled
        self.change = pulled * (rewards - self.means) / self.counts
        self.means = self.means + self.change
        return {"estimates": self.consensus}

    def merge(self, inbox):
        # Mixing keeps the sum over sites, so the estimates always average to the sites' means.
        self.consensus = inbox.mix("estimates") + self.change

    def estimates(self):
        return self.consensus
