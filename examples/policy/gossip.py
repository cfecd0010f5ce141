"""UCB with push-sum gossip, for ``--policy examples/policy/gossip.py:PushSum``.

Each agent holds a mass for each arm, and a weight. Now and then it gives half of both to one random
neighbour. Nothing is lost on the way, so every agent's mass over its weight tends to the mean over
all sites (Kempe, Dobra and Gehrke 2003). That needs no mixing weights, and suits one-way links too.
"""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from meshbandit.policies import Outbox, Policy


@dataclass
class Settings:
    talk: float = 0.2  # The chance that an agent speaks in a round. Otherwise it is silent.
    explore: float = 1.0  # Scales the bonus of arms that it has seldom pulled.

    def __post_init__(self):
        if not (0 <= self.talk <= 1 and 0 <= self.explore < np.inf):
            raise ValueError("talk must be from 0 to 1, and explore must be 0 or more")


class PushSum(Policy):
    """Pull the arm with the highest upper bound, and tell at most one neighbour in a round."""

    fields = MappingProxyType({"mass": (-1e9, 1e9), "weight": (0, 1e9)})
    settings_type = Settings
    batches_trials = True  # Every round has an outbox, even if it is addressed to nobody.

    def __init__(self, context):
        super().__init__(context)
        self.round = 0
        self.counts = np.zeros((*context.shape, context.arms))
        self.means = np.zeros_like(self.counts)  # Of this site's own rewards.
        self.mass = np.zeros_like(self.counts)  # Over all agents, it adds up to their means.
        self.weight = np.ones((*context.shape, 1))  # Over all agents, it adds up to their number.

    def plan(self):
        context = self.context
        if self.round < context.arms:
            self.chosen = np.full((*context.shape, 1), self.round)
        else:
            bonus = np.sqrt(np.log(self.round) / (context.agents * self.counts))
            index = self.estimates() + context.settings.explore * bonus
            self.chosen = index.argmax(axis=-1)[..., None]
        return self.chosen

    def message(self, rewards):
        context = self.context
        self.round += 1
        pulled = np.arange(context.arms) == self.chosen
        self.counts = self.counts + pulled
        change = pulled * (rewards - self.means) / np.maximum(self.counts, 1)
        self.means, self.mass = self.means + change, self.mass + change

        is_neighbour = context.neighbours >= 0  # The real ones come first, and -1 fills the rest.
        speaks = context.random(2 * self.round) < context.settings.talk
        place = (context.random(2 * self.round + 1) * is_neighbour.sum(axis=-1)).astype(int)
        is_drawn = np.arange(is_neighbour.shape[-1]) == place[..., None]
        to = is_neighbour & is_drawn & speaks[..., None]
        kept = np.where(to.any(axis=-1, keepdims=True), 0.5, 1.0)
        self.mass, self.weight = kept * self.mass, kept * self.weight
        return Outbox({"mass": self.mass, "weight": self.weight}, to=to)

    def merge(self, received):
        # The last axis but one has a place for each neighbour, with zeros for the silent ones.
        self.mass = self.mass + received["mass"].sum(axis=-2)
        self.weight = self.weight + received["weight"].sum(axis=-2)

    def estimates(self):
        return np.clip(self.mass / np.maximum(self.weight, 1e-9), 0, 1)
