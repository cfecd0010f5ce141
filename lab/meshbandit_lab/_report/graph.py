"""The report's drawing of the mesh."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from meshbandit._stats import Floats
from meshbandit_coordinator._graphs import Graph
from meshbandit_lab._report.saved import SavedResult
from meshbandit_lab._report.sites import dissenters

MOST_NODES, MOST_EDGES = 300, 2_000
_WIDTH, _HEIGHT, _MARGIN = 900, 560, 36
_SWEEPS = 120


@dataclass(frozen=True)
class Node:
    name: str
    x: float
    y: float
    kind: str  # agrees, differs, lost or unknown.


@dataclass(frozen=True)
class GraphDrawing:
    nodes: list[Node]
    lines: list[tuple[Node, Node, bool]]  # The last is for a link that was lost.
    edges: int  # Among the nodes, of which some may not be drawn.
    width: int
    height: int
    radius: float


def graph_drawing(saved: SavedResult) -> GraphDrawing:
    """A large mesh is cut down to the part around its first site."""
    names = saved.instance.sites
    whole = Graph.from_pairs(names, saved.instance.edges, directed=True)
    hops = whole.undirected.hops_from(0)
    nearest = np.argsort(hops, kind="stable")[np.count_nonzero(hops < 0) :]
    shown = np.sort(nearest[:MOST_NODES])
    part = whole.without(set(range(len(names))) - set(shown.tolist()), ())
    height = min(_HEIGHT, 220 + 12 * len(shown))
    places = _layout(np.array([*map(part.undirected.hops_from, range(len(shown)))], float))
    room = np.array([_WIDTH - 5 * _MARGIN, height - 2 * _MARGIN])
    places *= (room / np.maximum(np.ptp(places, axis=0), 1e-9)).min()
    places += np.array([_WIDTH, height]) / 2 - (places.min(axis=0) + places.max(axis=0)) / 2
    kinds = _kinds(saved)
    nodes = [
        Node(names[site], x, y, kinds.get(site, "lost"))
        for site, (x, y) in zip(shown.tolist(), places.round(1).tolist(), strict=True)
    ]
    cuts = {frozenset(cut) for epoch in saved.epochs for cut in epoch.cuts}
    pairs = part.edges
    drawn = [(nodes[a], nodes[b]) for a, b in pairs[:: ceil(len(pairs) / MOST_EDGES) or 1].tolist()]
    lines = [
        (a, b, "lost" in (a.kind, b.kind) or frozenset((a.name, b.name)) in cuts) for a, b in drawn
    ]
    radius = round(float(np.clip(50 / len(nodes) ** 0.5, 3.5, 9)), 1)
    return GraphDrawing(nodes, lines, len(pairs), _WIDTH, height, radius)


def _kinds(saved: SavedResult) -> dict[int, str]:
    if saved.unit_means is None:
        return dict.fromkeys(saved.members, "unknown")
    kinds = np.where(dissenters(saved), "differs", "agrees").tolist()
    return dict(zip(saved.members, kinds, strict=True))


def _layout(hops: Floats) -> Floats:
    """Points about as far apart as their sites are in hops, by stress majorisation.

    networkx's Kamada-Kawai layout has the same aim, but no limit on its time.
    """
    count = len(hops)
    turns = 2 * np.pi * np.arange(count) / count
    circle = np.column_stack([np.sin(turns), -np.cos(turns)])
    if hops.max() <= 2 and np.ptp(hops.sum(axis=1)) == 0:
        return circle  # All sites are alike and close, as on a complete graph.
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    # The circle parts sites that the first guess puts on one spot, such as the leaves of a star.
    places: Floats = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1])) + circle / 10
    weights = 1 / np.where(hops > 0, hops, np.inf) ** 2
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / count)
    for _ in range(_SWEEPS):
        distances = np.hypot(*(axis[:, None] - axis for axis in places.T))
        pull = weights * hops / np.maximum(distances, 1e-9)
        places = inverse @ (pull.sum(axis=1, keepdims=True) * places - pull @ places)
    return places
