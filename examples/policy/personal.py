"""PF-UCB (Shi, Shen and Yang, "Federated Multi-armed Bandits with Personalization", 2021).

Each site looks for its own best arm, by a blend of its own means and the global ones. The paper has
a server. Here every site hears every other and does the server's work, so the graph is complete.
"""

from types import MappingProxyType

import numpy as np

from meshbandit.policies import Outbox, Policy, Pulls


class PfUcb(Policy):
    """Phases that double, in which a site also pulls the arms that only others still need."""

    fields = MappingProxyType({"means": (0, 1)})
    batches_trials = True

    def __init__(self, context):
        super().__init__(context)
        if (context.degree < context.agents - 1).any() or context.link_up < 1:
            raise ValueError("PF-UCB needs --topology complete, with every link in every round")
        self.length, self.explored, self.slot = 2 * np.log(context.horizon + 1), 0.0, 0
        self.counts, self.sums, self.blended = np.zeros((3, *context.shape, context.arms))
        self.left_at = np.zeros(self.counts.shape, int)
        self.candidates = np.ones((*context.shape, context.agents, context.arms), bool)  # By site.

    def plan(self):
        context, alpha = self.context, self.context.personal
        wanted = self.candidates & (self.candidates.sum(axis=-1, keepdims=True) > 1)
        for_all = np.ceil((1 - alpha) * self.length) * wanted.any(axis=-2, keepdims=True)
        pulls = for_all + np.ceil(context.agents * alpha * self.length) * wanted
        # A site that has less to explore plays its best arm until the others are done.
        spare = pulls.sum(axis=-1).max(axis=-1) - self.own(pulls).sum(axis=-1)
        is_leader = np.arange(context.arms) == self.leader()[..., None]
        self.pulls = (self.own(pulls) + spare[..., None] * is_leader).astype(int)
        return Pulls(self.pulls)

    def message(self, rewards):
        self.counts, self.sums = self.counts + self.pulls, self.sums + rewards
        self.slot = self.slot + self.pulls.sum(axis=-1, keepdims=True)
        self.means = np.clip(self.sums / self.counts, 0, 1)
        return Outbox({"means": self.means})

    def merge(self, received):
        context, alpha = self.context, self.context.personal
        is_sender = context.senders[..., None, :] == np.arange(context.agents)[:, None]
        means = is_sender @ received["means"] + self.is_own() * self.means[..., None, :]
        blended = alpha * means + (1 - alpha) * means.mean(axis=-2, keepdims=True)
        self.explored, self.length = self.explored + self.length, 2 * self.length
        radius = np.sqrt(np.log(context.horizon) / (context.agents * self.explored))
        best = np.where(self.candidates, blended, -np.inf).max(axis=-1, keepdims=True)
        self.candidates = self.candidates & (blended >= best - 2 * radius)
        leaves = (self.own(self.candidates) == 0) & (self.left_at == 0)
        self.blended, self.left_at = self.own(blended), np.where(leaves, self.slot, self.left_at)

    def is_own(self):
        return (self.context.site[..., None] == np.arange(self.context.agents))[..., None]

    def own(self, by_site):
        return (by_site * self.is_own()).sum(axis=-2)

    def estimates(self):
        return self.blended

    def leader(self):
        return np.where(self.left_at == 0, self.blended, -np.inf).argmax(axis=-1)

    def eliminated(self):
        return self.left_at
