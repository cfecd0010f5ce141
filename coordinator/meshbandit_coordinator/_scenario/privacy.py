"""The graphs on which masked sums hide a site, and how well they do."""

from typing import Any

from meshbandit._base import InputError, counted, listing
from meshbandit._mesh.masking import LEAST_NEIGHBOURS
from meshbandit_coordinator._graphs import Graph

_LEAST_SITES = LEAST_NEIGHBOURS + 1


def allows_privacy(graph: Graph) -> bool:
    return len(graph.sites) >= _LEAST_SITES and not graph.cut_vertices()


def who_sees_what(graph: Graph) -> str:
    """For sums that go up the tree with no masks."""
    parents = graph.trees()[0].tolist()
    seen = [
        f"{graph.sites[parent]} sees those of {graph.sites[site]}"
        + (" and the sites behind it" if site in parents else "")
        for site, parent in enumerate(parents)
        if parent >= 0
    ]
    return (
        f"the sites' sums are not masked: {listing(seen, 8)}. --private hides them, and needs"
        f" {_LEAST_SITES} sites and a graph that stays connected without any one"
    )


def require_private_graph(graph: Graph, what: str) -> None:
    """Refuse a connected graph on which one member could unmask others. ``what`` names it."""
    if len(graph.sites) < _LEAST_SITES:
        raise InputError(
            f"--private needs at least {_LEAST_SITES} sites, or the total less a site's own numbers"
            f" would be the other's, and {what} has {counted(len(graph.sites), 'site')}. Three"
            " sites with --topology complete would do"
        )
    if cut_vertices := graph.cut_vertices():
        name = graph.sites[cut_vertices[0]]
        rest = graph.undirected.without(cut_vertices[:1], ())
        smallest, *_, largest = ([rest.sites[site] for site in part] for part in rest.parts())
        more = [graph.sites[site] for site in cut_vertices[1:]]
        others = f" (or {listing(more)})" if more else ""
        raise InputError(
            f"--private needs a graph that stays connected without any one site, but {what} falls"
            f" apart without {name}{others}: {name} could unmask the"
            f" numbers of {listing(smallest)}. Add links such as one between {smallest[0]} and"
            f" {largest[0]}, or use --topology ring:4 or complete"
        )


def privacy_facts(graph: Graph) -> dict[str, Any]:
    """It takes all of a site's neighbours to unmask its numbers, so the least linked is weakest."""
    neighbours = graph.undirected.neighbour_counts
    return {
        "colluders": int(neighbours.min()),
        "most_exposed_site": graph.sites[int(neighbours.argmin())],
    }
