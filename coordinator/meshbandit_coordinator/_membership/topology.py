"""The mesh's graph as sites come and go. Sites keep their numbers, so some have no links."""

from collections.abc import Collection

import numpy as np

from meshbandit._base import InputError
from meshbandit_coordinator._graphs import Graph, build_graph, is_generated
from meshbandit_coordinator._membership.records import Edge, MeshRecord
from meshbandit_coordinator._scenario import Problem


class MeshGraphs:
    """Works out graphs from a mesh's record. It changes nothing."""

    def __init__(self, problem: Problem, record: MeshRecord) -> None:
        self._problem, self._record = problem, record
        spec = problem.scenario.mesh.topology
        self.is_generated = spec is None or is_generated(spec)

    def whole(self, edges: list[Edge] | None) -> Graph:
        """A graph on all the sites that the mesh has ever had. None is the scenario's edges."""
        graph, names = self._problem.graph, [site.name for site in self._record.sites]
        if edges is None and len(names) == len(graph.sites):
            return graph
        return Graph.from_pairs(names, graph.edges if edges is None else edges, graph.directed)

    def among(
        self, members: Collection[int], edges: list[Edge] | None, cuts: Collection[Edge] = ()
    ) -> Graph:
        """The graph on some sites alone, which it numbers by their rank among them."""
        whole = self.whole(edges)
        absent = set(range(len(whole.sites))) - set(members)
        return whole.without(absent, cuts) if absent or cuts else whole

    def links(
        self, members: list[int], edges: list[Edge] | None, cuts: Collection[Edge] = ()
    ) -> set[Edge]:
        """The edges of ``among``, between the sites' own numbers."""
        return _numbered(self.among(members, edges, cuts), members)

    def edges_with(self, site: int) -> list[Edge]:
        """The mesh's edges once a site has been added. Raises InputError if there are none."""
        neighbours = self._record.sites[site].neighbours
        if neighbours is None and not self.is_generated:
            raise InputError("the graph comes from a file, so name the site's --neighbours")
        if neighbours is None:
            return self._draw(self._linked() | {site}, joining=site)
        linked = self._linked()
        added = [(site, other) for other in neighbours if other in linked]
        return [*self.edges(), *added, *((other, site) for _, other in added)]

    def edges_without(self, site: int) -> list[Edge]:
        """The mesh's edges once a site has been removed."""
        if self.is_generated:
            return self._draw(self._linked() - {site})
        return [edge for edge in self.edges() if site not in edge]

    def _linked(self) -> set[int]:
        """An evicted site keeps its links for its return."""
        sites = enumerate(self._record.sites)
        return {number for number, site in sites if site.membership not in ("invited", "removed")}

    def edges(self) -> list[Edge]:
        return [(a, b) for a, b in self.whole(self._record.edges).edges.tolist()]

    def _draw(self, sites: set[int], joining: int | None = None) -> list[Edge]:
        """Evicted sites are linked in afterwards, so that the others do not depend on them."""
        settings, records = self._problem.scenario.mesh, self._record.sites
        present = sorted(n for n in sites if n == joining or records[n].membership != "evicted")
        if not present:
            raise InputError("that would leave the mesh with no site that takes part")
        graph, _ = build_graph(
            settings.topology,
            [records[site].name for site in present],
            default_count=len(present),
            seed=settings.seed,
        )
        edges = _numbered(graph, present)
        for site in sites.difference(present):
            for other in (present[site % len(present)], present[(site + 1) % len(present)]):
                edges |= {(site, other), (other, site)}
        return sorted(edges)


def _numbered(graph: Graph, members: list[int]) -> set[Edge]:
    return {(a, b) for a, b in np.array(members, np.int64)[graph.edges].tolist()}
