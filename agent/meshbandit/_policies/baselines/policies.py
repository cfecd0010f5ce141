"""The algorithms that the paper compares itself with. All exchange in every slot."""

from collections.abc import Mapping
from math import log
from types import MappingProxyType
from typing import Any

import numpy as np

from meshbandit._policies.lockstep import Context, Inbox, Policy
from meshbandit._stats import Flags, Floats, Integers
from meshbandit._storage import Schema, read_schema

_ANY = (-1e18, 1e18)


class _StoredSampler(Schema):
    """What every baseline keeps in the journal."""

    slot: int
    chosen: Integers
    counts: Floats
    means: Floats


class _StoredUcb(_StoredSampler):
    """Gossip_UCB or Dis_UCB in the journal."""

    consensus: Floats
    most: Floats
    change: Floats


class _StoredDpe2(_StoredSampler):
    """DPE2 in the journal."""

    news: Floats
    queue: Floats
    starts_phase: Flags


class _Sampler(Policy):
    """Counts an agent's own pulls and their means."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.slot = 0
        self.chosen: Integers = np.zeros((*context.shape, 1), np.int64)
        self.counts: Floats = np.zeros((*context.shape, context.arms))  # n
        self.means: Floats = np.zeros_like(self.counts)  # x
        self._rows = np.arange(0, self.counts.size, context.arms).reshape(self.chosen.shape)
        self._at = self._rows  # Where the latest pull is in the flattened arrays.

    def _observe(self, rewards: Floats) -> Floats:
        """Book the pull of ``chosen``, and return the change in its mean, d."""
        self._at = at = self._rows + self.chosen
        self.slot += 1
        flat_counts, flat_means = self.counts.ravel(), self.means.ravel()
        counts, means = flat_counts[at] + 1.0, flat_means[at]
        change: Floats = (rewards - means) / counts
        flat_counts[at], flat_means[at] = counts, means + change
        return change

    def _by_arm(self, values: Floats | float) -> Floats:
        """These values at the chosen arm, and 0 at the others."""
        spread = np.zeros(self.counts.shape)
        spread.ravel()[self._at] = values
        return spread

    def _restore_samples(self, state: _StoredSampler) -> None:
        self.slot, self.chosen = state.slot, state.chosen
        self.counts, self.means = state.counts.copy(), state.means.copy()
        self._at = self._rows + self.chosen


class _ConsensusUcb(_Sampler):
    """What Gossip_UCB and Dis_UCB share: catch up on arms that lag, else pull the best index."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.consensus: Floats = np.full_like(self.counts, np.nan)  # z
        self.most: Floats = np.ones_like(self.counts)  # m
        self.change: Floats = np.zeros_like(self.counts)

    def estimates(self) -> Floats:
        return self.consensus

    def _every_arm(self) -> Integers:
        return np.broadcast_to(np.arange(self.context.arms), self.counts.shape)

    def _start(self, rewards: Floats) -> None:
        self.slot = self.context.arms
        self.counts = self.counts + 1
        self.means, self.consensus = rewards.copy(), rewards

    def _choose(self, lagging: Flags, index: Floats) -> Integers:
        self.chosen = np.asarray(index.argmax(axis=-1, keepdims=True))
        places = lagging.ravel().nonzero()[0]
        if len(places):  # An agent with arms that lag draws one of them.
            first = places.searchsorted(self._rows)
            count = places.searchsorted(self._rows + self.context.arms) - first
            drawn = (self.context.random(self.slot)[..., None] * count).astype(np.int64)
            at_random = places.take(first + drawn, mode="clip") - self._rows
            self.chosen = np.where(count, at_random, self.chosen)
        return self.chosen

    def _to_journal(self) -> tuple[_StoredUcb, None]:
        own = self.slot, self.chosen, self.counts, self.means
        return _StoredUcb(*own, self.consensus, self.most, self.change), None

    def _from_journal(self, often: Any, seldom: Any) -> None:
        state = read_schema(often, _StoredUcb)
        self._restore_samples(state)
        self.consensus, self.most, self.change = state.consensus, state.most, state.change


class GossipUcb(_ConsensusUcb):
    """Gossip_UCB (Zhu, Zhu, Liu and Liu 2021): one random edge averages in each slot."""

    fields = MappingProxyType({"offer": _ANY, "most": _ANY})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ends, self._ends_slot = self.chosen > 0, -1

    def plan(self) -> Integers:
        if self.slot == 0:
            return self._every_arm()
        agents = self.context.agents
        bonus = np.sqrt(2 * agents * log(self.slot + 1) / self.counts) + 64 / agents**17
        return self._choose(self.counts < self.most - float(agents), self.consensus + bonus)

    def message(self, rewards: Floats) -> Mapping[str, Floats] | None:
        if self.slot == 0:
            self._start(rewards)
            return None
        self.change = self._by_arm(self._observe(rewards))
        # Only the two ends of the drawn edge offer anything, so their total is the pair's sum.
        return {"offer": self.consensus * self._is_on_drawn_edge(), "most": self.most}

    def merge(self, inbox: Inbox) -> None:
        averages = self._is_on_drawn_edge()
        if self.context.link_up < 1 and len(self.context.edges):
            partner = sum(self._drawn_edge()) - self.context.site
            from_partner = inbox.heard & (self.context.senders == partner[..., None])
            averages = averages & from_partner.any(axis=-1, keepdims=True)
        averaged = np.where(averages, inbox.total("offer") / 2, self.consensus)
        self.consensus = averaged + self.change
        earlier_counts = self.counts - self._by_arm(1.0)
        self.most = np.maximum(earlier_counts, inbox.maximum("most"))

    def _is_on_drawn_edge(self) -> Flags:
        if self._ends_slot != self.slot and len(self.context.edges):
            (one, other), site = self._drawn_edge(), self.context.site
            self._ends, self._ends_slot = ((one == site) | (other == site))[..., None], self.slot
        return self._ends

    def _drawn_edge(self) -> tuple[Integers, Integers]:
        edges = self.context.edges
        drawn = self.context.random(self.slot, shared=True) * len(edges)
        ends = edges.take(drawn.astype(np.int64), axis=0)
        return ends[..., 0], ends[..., 1]


class DisUcb(_ConsensusUcb):
    """A reconstruction of Dis_UCB (Zhu and Liu 2023), from that group's homogeneous algorithm."""

    fields = MappingProxyType({"consensus": _ANY, "most": _ANY})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._neighbourhood = np.ones_like(self.counts) + context.degree[..., None]

    def plan(self) -> Integers:
        if self.slot == 0:
            return self._every_arm()
        bonus = 1.01 * np.sqrt(3 * log(self.slot + 1) / (self._neighbourhood * self.counts))
        return self._choose(
            self.counts <= self.most - float(self.context.arms), self.consensus + bonus
        )

    def message(self, rewards: Floats) -> Mapping[str, Floats] | None:
        if self.slot == 0:
            self._start(rewards)
            return None
        self.change = self._by_arm(self._observe(rewards))
        return {"consensus": self.consensus, "most": self.most}

    def merge(self, inbox: Inbox) -> None:
        self.consensus = inbox.mix("consensus") + self.change
        self.most = np.maximum(self.counts, inbox.maximum("most"))


class Dpe2(_Sampler):
    """DPE2 (Wang, Proutiere, Ariu, Jedra and Russo 2020): site 0 explores, the others follow."""

    fields = MappingProxyType({"news": (0.0, 2.0**53)})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # The best arm and its version in one number, version·K + arm, so the newest is largest.
        self.news: Floats = np.zeros((*context.shape, 1))
        self.queue: Floats = np.zeros_like(self.counts)  # Queued arms' order, by index; else 0.
        self.starts_phase: Flags = np.ones((*context.shape, 1), np.bool_)

    def plan(self) -> Integers:
        self.chosen = np.where(self.starts_phase, self.leader()[..., None], self._first_queued())
        return self.chosen

    def message(self, rewards: Floats) -> Mapping[str, Floats]:
        self._observe(rewards)
        self.queue.ravel()[self._at[~self.starts_phase]] = 0.0
        self.starts_phase = self.queue.take(self._rows + self._first_queued()) == 0
        ended = self.starts_phase[..., 0] & (self.context.site == 0)
        if ended.any():
            self.queue[ended], self.news[ended] = self._next_phase(
                self.means[ended], self.counts[ended], self.news[ended]
            )
        return {"news": self.news}

    def merge(self, inbox: Inbox) -> None:
        self.news = np.array(inbox.maximum("news"))

    def estimates(self) -> Floats:
        known = (self.counts > 0) & (self.context.site == 0)[..., None]
        return np.where(known, self.means, np.nan)

    def leader(self) -> Integers:
        return self.news[..., 0].astype(np.int64) % self.context.arms

    def _to_journal(self) -> tuple[_StoredDpe2, None]:
        own = self.slot, self.chosen, self.counts, self.means
        return _StoredDpe2(*own, self.news, self.queue, self.starts_phase), None

    def _from_journal(self, often: Any, seldom: Any) -> None:
        state = read_schema(often, _StoredDpe2)
        self._restore_samples(state)
        self.news, self.queue, self.starts_phase = (
            state.news,
            state.queue.copy(),
            state.starts_phase,
        )

    def _first_queued(self) -> Integers:
        return np.asarray(self.queue.argmax(axis=-1, keepdims=True))

    def _next_phase(self, means: Floats, counts: Floats, news: Floats) -> tuple[Floats, Floats]:
        arms = self.context.arms
        version, earlier = np.divmod(news, arms)
        best = means.argmax(axis=-1, keepdims=True)
        top = means.max(axis=-1, keepdims=True)
        slot = max(self.slot, 3)  # ln ln t is negative before that.
        level = log(slot) + 4 * log(log(slot))
        # An index exceeds the best mean exactly when that mean is inside the arm's bound.
        wanted = (counts * _divergence(_inside(means), _inside(top)) < level) & (
            np.arange(arms) != best
        )
        queue = wanted.astype(np.float64)
        ranked = wanted & (wanted.sum(axis=-1, keepdims=True) > 1)  # One arm needs no order.
        if ranked.any():
            queue[ranked] = _kl_index(means[ranked], counts[ranked], level)
        return queue, (version + (best != earlier)) * arms + best


def _inside(means: Floats) -> Floats:
    """Away from 0 and 1, where a divergence is not finite."""
    return np.minimum(np.maximum(means, 1e-12), 1 - 1e-12)


def _divergence(mean: Floats, other: Floats) -> Floats:
    rest = 1 - mean
    result: Floats = mean * np.log(mean / other) + rest * np.log(rest / (1 - other))
    return result


def _kl_index(means: Floats, counts: Floats, level: float) -> Floats:
    """The largest q with n·kl(x, q) ≤ level, by bisection; infinite for an unplayed arm.

    It tests all the midpoints of four halvings at once, since numpy's cost is mostly for each call.
    """
    mean, each, points = _inside(means), np.arange(len(means)), np.empty((17, len(means)))
    low, high = means, np.ones_like(means)
    for _ in range(4):
        points[0], points[16] = low, high
        for step in (16, 8, 4, 2):
            points[step // 2 :: step] = (points[:-1:step] + points[step::step]) * 0.5
        divergences = _divergence(mean, np.minimum(points[1:-1], 1 - 1e-12))
        last_inside = (counts * divergences <= level).sum(axis=0)
        low, high = points[last_inside, each], points[last_inside + 1, each]
    return np.where(counts == 0, np.inf, high)
