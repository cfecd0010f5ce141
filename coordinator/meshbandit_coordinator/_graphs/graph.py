"""Who may talk to whom, and the distances that follow from it.

scipy takes as long to load as a log of a million rows takes to read, so it is imported only for
what a usual run does not ask.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._base import InputError, listing
from meshbandit._stats import Flags, Floats, Integers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NAMED_PARTS = 10
_SHALLOW_HOPS = 40  # Up to about this depth, 64 searches in one word beat 64 separate ones.
_SEARCHES_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Graph:
    """Named sites and the links between them. Distances need the graph to be connected."""

    sites: tuple[str, ...]
    edges: Integers  # (E, 2), sorted, unique, no loops. Directed: sender, receiver. Else a < b.
    directed: bool
    # A file's weights, by arc and of each site's loop. NaN where it has none, and infinite where
    # it has several that differ.
    weights: Floats | None = None
    loop_weights: Floats | None = None

    @classmethod
    def from_pairs(cls, sites: Sequence[str], pairs: ArrayLike, directed: bool = False) -> Graph:
        """A graph from pairs of site indices in any order, less repeats and loops."""
        ends = np.asarray(pairs, dtype=np.int64).reshape(-1, 2)
        ends = ends[ends[:, 0] != ends[:, 1]]
        if not directed:
            ends = np.sort(ends, axis=1)
        codes = np.sort(ends[:, 0] * len(sites) + ends[:, 1])
        codes = codes[np.diff(codes, prepend=-1) != 0]
        return cls(tuple(sites), np.column_stack(np.divmod(codes, len(sites))), directed)

    def weighted(self, pairs: Integers, weights: Floats) -> Graph:
        """With weights by sender and receiver. An arc that has none takes that of the way back."""
        count = len(self.sites)
        codes, first, places = np.unique(pairs @ (count, 1), return_index=True, return_inverse=True)
        table = np.append(weights[first], np.nan)
        table[places[weights != table[places]]] = np.inf

        def of(wanted: Integers) -> Floats:
            at = np.searchsorted(codes, wanted)
            return np.where(np.append(codes, -1)[at] == wanted, table[at], np.nan)

        there, back = of(self.arcs @ (count, 1)), of(self.arcs @ (1, count))
        on_arcs = np.where(np.isnan(there), back, there)
        return replace(self, weights=on_arcs, loop_weights=of(np.arange(count) * (count + 1)))

    @cached_property
    def arcs(self) -> Integers:
        """(sender, receiver) for each way that a message may go, by receiver and then sender."""
        count = len(self.sites)
        codes = self.edges[:, 1] * count + self.edges[:, 0]
        if not self.directed:
            codes = np.concatenate((codes, self.edges[:, 0] * count + self.edges[:, 1]))
        receivers, senders = np.divmod(np.sort(codes), count)
        return np.column_stack((senders, receivers))

    @cached_property
    def diameter(self) -> int:
        """D, the most hops that a message needs from any site to any other."""
        return int(self._eccentricities[0].max())

    @cached_property
    def centre(self) -> int:
        """The first of the sites with the shortest trip to the farthest site and back."""
        outward, inward = self._eccentricities
        return int(np.argmin(outward + inward))

    @cached_property
    def circulant(self) -> bool:
        """Whether moving every site one place on gives the same graph, as on any ring.

        One site then stands for all, which spares the largest rings N searches and N row sums.
        """
        turned = Graph.from_pairs(self.sites, (self.edges + 1) % len(self.sites), self.directed)
        return np.array_equal(turned.edges, self.edges)

    def parts(self) -> list[list[int]]:
        """The groups of sites that can all reach one another, smallest first."""
        from scipy.sparse import csgraph

        _, labels = csgraph.connected_components(self._incoming.matrix, connection="strong")
        groups: dict[int, list[int]] = {}
        for site, label in enumerate(labels.tolist()):
            groups.setdefault(label, []).append(site)
        return sorted(groups.values(), key=len)

    def require_connected(self, what: str) -> None:
        """Refuse a graph in which some site cannot reach another. `what` starts the message."""
        if self._is_connected:
            return
        parts = self.parts()
        named = "; ".join(
            f"[{listing((self.sites[site] for site in part), 12)}]" for part in parts[:_NAMED_PARTS]
        )
        rest = f"; and {len(parts) - _NAMED_PARTS:,} more" if len(parts) > _NAMED_PARTS else ""
        kind = "strongly connected" if self.directed else "connected"
        raise InputError(
            f"{what} is not {kind}: every site must be able to reach every other, but there are "
            f"{len(parts):,} parts: {named}{rest}"
        )

    @cached_property
    def undirected(self) -> Graph:
        """The same links, whichever way they run."""
        return Graph.from_pairs(self.sites, self.edges) if self.directed else self

    @property
    def neighbour_counts(self) -> Integers:
        """How many sites each one hears from."""
        return np.bincount(self.arcs[:, 1], minlength=len(self.sites))

    def cut_vertices(self) -> list[int]:
        """The sites without which a connected graph falls apart, whichever way its links run.

        In a depth-first tree, such a site has a subtree with no link to anything above the site
        (Hopcroft and Tarjan 1973). networkx has this too, but takes longer to load than a run.
        """
        from scipy.sparse import csgraph

        order, parents = csgraph.depth_first_order(self.undirected._incoming.matrix, 0)
        visited_at = np.argsort(order)
        senders, receivers = self.undirected.arcs.T
        highest = visited_at.copy()  # The earliest site that each subtree has a link to.
        np.minimum.at(highest, receivers, visited_at[senders])
        hanging = np.zeros(len(order), np.int64)  # By site, its subtrees with no such link.
        for site in order[:0:-1].tolist():
            parent = parents[site]
            hanging[parent] += highest[site] >= visited_at[parent]
            highest[parent] = min(highest[parent], highest[site])
        hanging[0] -= 1  # Nothing is above the root, so it needs two subtrees.
        sites: list[int] = np.flatnonzero(hanging > 0).tolist()
        return sites

    def hops_from(self, site: int) -> Integers:
        """The hops that a message from this site needs to each, or -1 if it cannot get there."""
        return self._outgoing.search(site)[0]

    def trees(self) -> tuple[Integers, Integers]:
        """Each site's next hop toward the centre, and the site that passes it the centre's word.

        Both follow shortest paths along arcs, and are -1 at the centre.
        """
        return self._incoming.search(self.centre)[1], self._outgoing.search(self.centre)[1]

    def without(self, sites: Collection[int], cuts: Collection[tuple[int, int]]) -> Graph:
        """What is left, connected or not, after losing some sites and both ways of some links."""
        count = len(self.sites)
        kept = np.ones(count, dtype=bool)
        kept[list(sites)] = False
        cut_codes = [code for a, b in cuts for code in (a * count + b, b * count + a)]

        def stays(pairs: Integers) -> Flags:
            return np.asarray(kept[pairs].all(axis=1) & ~np.isin(pairs @ (count, 1), cut_codes))

        edges = self.edges[stays(self.edges)]
        weights = None if self.weights is None else self.weights[stays(self.arcs)]
        names = tuple(name for name, keep in zip(self.sites, kept, strict=True) if keep)
        return Graph(names, (np.cumsum(kept) - 1)[edges], self.directed, weights)

    @cached_property
    def _incoming(self) -> _Neighbours:
        """For each site, those that send to it."""
        return _Neighbours(self.arcs[:, ::-1], len(self.sites))

    @cached_property
    def _outgoing(self) -> _Neighbours:
        return _Neighbours(self.edges, len(self.sites)) if self.directed else self._incoming

    @cached_property
    def _is_connected(self) -> bool:
        ways = {self._incoming, self._outgoing}
        return not self.sites or all(way.search(0)[0].min() >= 0 for way in ways)

    @cached_property
    def _eccentricities(self) -> tuple[Integers, Integers]:
        """Each site's hops to the site farthest from it, and from the site farthest from it."""
        self.require_connected("the graph")
        depth = int(self.hops_from(0).max())
        if self.circulant:
            return np.full(len(self.sites), depth), np.full(len(self.sites), depth)
        search = _shallow_eccentricities if depth <= _SHALLOW_HOPS else _deep_eccentricities
        outward = search(self._outgoing)
        return outward, search(self._incoming) if self.directed else outward


class _Neighbours:
    """The neighbours of site i are `sites[starts[i]:starts[i + 1]]`."""

    def __init__(self, pairs: Integers, count: int) -> None:
        """`pairs` has a site and a neighbour in each row, and is sorted."""
        self.count, self.sites = count, pairs[:, 1].copy()
        self.starts = np.searchsorted(pairs[:, 0], np.arange(count + 1))

    def search(self, root: int) -> tuple[Integers, Integers]:
        """Each site's depth and parent in the breadth-first tree, and -1 where it has none."""
        depths, parents = np.full((2, self.count), -1)
        depths[root], queue = 0, [root]
        for site in queue:
            near = self.sites[self.starts[site] : self.starts[site + 1]]
            new = near[depths[near] < 0]
            depths[new], parents[new] = depths[site] + 1, site
            queue += new.tolist()
        return depths, parents

    @cached_property
    def matrix(self) -> csr_array:
        from scipy.sparse import csr_array

        lists = self.sites.astype(np.int32), self.starts.astype(np.int32)
        return csr_array((np.ones(len(self.sites)), *lists), shape=(self.count, self.count))


def _depths(links: csr_array, roots: range) -> Integers:
    """The depth of a breadth-first tree from each root: the way back from the last site found."""
    from scipy.sparse import csgraph

    parents = np.empty((len(roots), links.shape[0]), dtype=np.int32)
    positions = np.empty(len(roots), dtype=np.int64)
    for row, root in enumerate(roots):
        order, parents[row] = csgraph.breadth_first_order(links, root)
        parents[row, root], positions[row] = root, order[-1]
    rows, homes = np.arange(len(roots)), np.array(roots)
    depths = np.zeros(len(roots), dtype=np.int64)
    while (away := positions != homes).any():
        depths += away
        positions = parents[rows, positions]
    return depths


def _deep_eccentricities(lists: _Neighbours) -> Integers:
    links, sites = lists.matrix, range(lists.count)
    starts = sites[::_SEARCHES_AT_ONCE]
    return np.concatenate([_depths(links, sites[at : at + _SEARCHES_AT_ONCE]) for at in starts])


def _shallow_eccentricities(lists: _Neighbours) -> Integers:
    """Track 64 targets at a time, as the bits of a word that says which ones a site can reach."""
    count, neighbours, starts = lists.count, lists.sites, lists.starts[:-1]
    farthest = np.zeros(count, dtype=np.int64)
    for first in range(0, count, 64):
        bits = np.uint64(1) << np.arange(min(64, count - first), dtype=np.uint64)
        reached = np.zeros(count, dtype=np.uint64)
        reached[first : first + 64] = bits
        hops = 0
        while (short := reached != np.bitwise_or.reduce(bits)).any():
            hops += 1
            np.maximum(farthest, hops * short, out=farthest)
            reached |= np.bitwise_or.reduceat(reached[neighbours], starts)
    return farthest
