"""Arm elimination with gossip, for links that come and go.

It follows the outline in the abstract of Liu, Qiu, Yang and Xu, "Distributed Multi-Agent Bandits
Over Erdős-Rényi Random Networks" (2025). The radius has the two terms of their regret bound, one
for the noise and one for the time that gossip takes, but its constants are ours and are not proved.
"""

from types import MappingProxyType

import numpy as np

from meshbandit.policies import Policy


class GossipElimination(Policy):
    """Pull the candidates in turn, average over the links that are there, and drop poor arms."""

    fields = MappingProxyType({"estimates": (-1e6, 1e6), "candidates": (0, 1)})
    batches_trials = True

    def __init__(self, context):
        super().__init__(context)
        self.slot = 0
        self.counts, self.means, self.consensus = np.zeros((3, *context.shape, context.arms))
        self.left_at = np.zeros(self.counts.shape, int)

    def plan(self):
        self.chosen = np.where(self.left_at == 0, self.counts, np.inf).argmin(axis=-1)[..., None]
        return self.chosen

    def message(self, rewards):
        self.slot += 1
        pulled = np.arange(self.context.arms) == self.chosen
        self.counts = self.counts + pulled
        self.change = pulled * (rewards - self.means) / np.maximum(self.counts, 1)
        self.means = self.means + self.change
        return {"estimates": self.consensus, "candidates": self.left_at == 0}

    def merge(self, inbox):
        context, was_candidate = self.context, self.left_at == 0
        self.consensus = inbox.mix("estimates") + self.change
        mixing_slots = 1 / max(context.link_up * (1 - context.lambda2), 1e-9)
        counts = np.maximum(self.counts, 1e-9)
        radius = np.sqrt(np.log(context.horizon) / (context.agents * counts))
        radius += np.sqrt(context.agents) * mixing_slots / counts
        best = np.where(was_candidate, self.consensus - radius, -np.inf).max(axis=-1, keepdims=True)
        # An arm goes when it is clearly behind, or when a neighbour has dropped it. One must stay.
        stays = (self.consensus + radius >= best) & (inbox.minimum("candidates") > 0)
        leaves = was_candidate & ~stays & stays.any(axis=-1, keepdims=True)
        self.left_at = np.where(leaves, self.slot, self.left_at)

    def estimates(self):
        return self.consensus

    def eliminated(self):
        return self.left_at
