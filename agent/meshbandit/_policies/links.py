"""Simulated links that are slow, that lose messages, or that come and go.

Each transmission is lost with the same chance, independently. The sender notices after the time of
a round trip, or after one slot if hops take no time, and sends the message again.
"""

from collections.abc import Sequence
from math import log

import numpy as np

from meshbandit._mesh.messages import Body, encode
from meshbandit._policies.job import Job
from meshbandit._stats import Flags, Integers, Purpose, streams, uniform

_UP, _DOWN, _PRESENCE = 0, 1, 2  # Groups of random streams.


class _Links:
    """Some links in each of some trials. Arrays are by trial and link."""

    def __init__(self, job: Job, trials: range, count: int, usual_delay: int, group: int) -> None:
        self._loss = job.link_loss
        self.delay = usual_delay if job.link_delay is None else job.link_delay
        self._streams = streams(
            job.seed, Purpose.LINK, np.array(trials)[:, None], group, np.arange(count)
        )
        self._crossings = 0

    def cross(self) -> tuple[Integers, Integers]:
        """The slots that the next message on each link takes, and how often it is sent again."""
        resends = np.zeros(self._streams.shape, np.int64)
        if self._loss:
            drawn = uniform(self._streams, self._crossings)
            resends = (np.log1p(-drawn) / log(self._loss)).astype(np.int64)
        self._crossings += 1
        return self.delay + resends * max(2 * self.delay, 1), resends


class ChangingLinks:
    """In each round each edge is there with the same chance, independently, for both its ways."""

    def __init__(self, job: Job, trials: range) -> None:
        arcs, is_directed = job.graph.arcs, len(job.graph.arcs) == len(job.graph.edges)
        ends = arcs if is_directed else np.sort(arcs, axis=1)
        edges, self._edge_of_arc = np.unique(ends @ (job.agents, 1), return_inverse=True)
        self._streams = streams(job.seed, Purpose.LINK, np.array(trials), _PRESENCE, edges[:, None])
        self._chance, self._round = job.link_up, 0

    def next_round(self) -> Flags:
        """By arc and trial."""
        self._round += 1
        return (uniform(self._streams, self._round) < self._chance)[self._edge_of_arc]


class NeighbourLinks:
    """Rounds in which every site waits for a message from each neighbour. Usually that is free.

    A late message holds up its receiver, who holds up its own neighbours in the next round, and so
    on. The mesh's time is that of the site which is furthest behind.
    """

    def __init__(self, job: Job, trials: range) -> None:
        self._senders, receivers = job.graph.arcs.T
        self._links = _Links(job, trials, len(receivers), usual_delay=0, group=0)
        self._first_arcs = np.searchsorted(receivers, np.arange(job.agents))
        self._waited = np.zeros((len(trials), job.agents), np.int64)
        self.take_time = job.agents > 1 and bool(job.link_loss or self._links.delay)
        self.resends, self.resent_bytes = np.zeros((2, len(trials)), np.int64)

    def exchange(self, spoken: Flags | bool = True, size: int | Integers = 0) -> Integers:
        """The slots by which one more exchange sets each trial back.

        ``spoken`` marks the arcs that carry a message. Nobody waits for a silent neighbour.
        ``size`` is a message's bytes, which may be by sender and trial.
        """
        slots, resends = self._links.cross()
        resends *= spoken
        self.resends += resends.sum(axis=1)
        sizes = size if isinstance(size, int) else size[self._senders].T
        self.resent_bytes += (resends * sizes).sum(axis=1)
        before = self._waited.max(axis=1)
        arrivals = (self._waited[:, self._senders] + slots) * spoken
        heard = np.maximum.reduceat(arrivals, self._first_arcs, axis=1)
        self._waited = np.maximum(self._waited, heard)
        setback: Integers = self._waited.max(axis=1) - before
        return setback


class TreeLinks:
    """Messages up a spanning tree to the graph's centre, and down again.

    Times are by trial and site. ``counted`` marks the trials whose resent messages are counted.
    """

    def __init__(self, job: Job, trials: range, usual_delay: int) -> None:
        self._trees = [_Tree(parents) for parents in job.graph.trees()]
        self._links = [_Links(job, trials, job.agents, usual_delay, way) for way in (_UP, _DOWN)]
        self.depth = int(self._trees[_UP].depths(self._trees[_UP].has_parent[None] * 1).max())
        self.resends = np.zeros(len(trials), np.int64)

    def gather(self, ready: Integers, counted: Flags | bool = True) -> Integers:
        """When each site is ready itself and has heard from its whole subtree."""
        depths = self._next_depths(_UP, counted)
        return self._trees[_UP].latest_below(ready + depths) - depths

    def spread(self, sent_at: Integers, counted: Flags | bool = True) -> Integers:
        """When each site hears what the root has sent. ``sent_at`` is by trial."""
        return sent_at[:, None] + self._next_depths(_DOWN, counted)

    def _next_depths(self, way: int, counted: Flags | bool) -> Integers:
        """How long the next message takes between each site and the root."""
        tree, (slots, resends) = self._trees[way], self._links[way].cross()
        self.resends += (resends * tree.has_parent).sum(axis=1) * counted
        return tree.depths(slots * tree.has_parent)


def tree_bytes(messages: int, rounds: Sequence[tuple[Body, Body]]) -> int:
    """The size of so many messages, given what typical rounds send up the tree and down it."""
    sizes = [len(encode(body)) for pair in rounds for body in pair]
    return messages * sum(sizes) // max(len(sizes), 1)


class _Tree:
    """Depths and subtree maxima by pointer doubling, so a deep tree costs only its logarithm."""

    def __init__(self, parents: Integers) -> None:
        self.has_parent: Flags = parents >= 0
        ancestors = np.where(self.has_parent, parents, np.arange(len(parents)))
        self._jumps = [ancestors]
        while self.has_parent[ancestors].any():
            ancestors = ancestors[ancestors]
            self._jumps.append(ancestors)

    def depths(self, lengths: Integers) -> Integers:
        """The sums along each site's path, of the lengths of the links from sites to parents."""
        for ancestors in self._jumps:
            lengths = lengths + lengths[:, ancestors]
        return lengths

    def latest_below(self, times: Integers) -> Integers:
        latest = times.copy()
        rows = np.arange(len(times))[:, None] * times.shape[1]
        for ancestors in self._jumps:
            np.maximum.at(latest.ravel(), (rows + ancestors).ravel(), latest.flatten())
        return latest
