"""The one check of a graph that was read, whatever its format."""

from array import array
from collections.abc import Mapping
from typing import Any

from meshbandit._base import InputError, canonical, quoted
from meshbandit._inputs.files import Reading, case_twins, check_name
from meshbandit_coordinator._graph_files.networks import GraphFile, Network


class ParsedGraph:
    """A graph as its file gives it, with any loops and parallel edges.

    networkx merges nodes that share an id, and invents the node behind a mistyped end. Both are
    refused here.
    """

    def __init__(self, file: GraphFile, network: Network, reading: Reading) -> None:
        self.path, self.reading = file.path, reading
        self.ids: list[str] = []  # In file order.
        self.labels: list[str] = []  # "" where a node has none.
        self.ends = array("q")  # Two to an edge, as indices of nodes.
        self.one_way = bytearray()  # For each edge, whether it is directed.
        indices: dict[str, int] = {}
        places = []
        for node, place in network.nodes:
            name = str(node).strip()
            check_name(name, "node", f"{self.path}, {place}")
            if indices.setdefault(canonical(name), len(self.ids)) < len(self.ids):
                raise InputError(
                    f"{self.path}, {place}: there is already a node with the id {name!r}"
                )
            self.ids.append(name)
            self.labels.append(_label_of(network.graph.nodes.get(node, {})))
            places.append(place)
        if not self.ids:
            raise InputError(f"{self.path}: the graph is empty")
        self._add_edges(network, indices)
        reading.rows = len(self.one_way)
        file.check_size(nodes=len(self.ids), edges=reading.rows)
        reading.warn_of_first(case_twins(self.ids, places, "node"))

    def _add_edges(self, network: Network, indices: Mapping[str, int]) -> None:
        graph = network.graph
        index_of = {node: indices.get(canonical(str(node).strip()), -1) for node in graph}
        for *ends, directed in graph.edges(data="directed", default=network.directed):
            for end in ends:
                if index_of[end] < 0:
                    raise self._refusal(ends, f"{quoted(str(end))} is not among the nodes")
                self.ends.append(index_of[end])
            self.one_way.append(directed not in (0, "0", "false", "False"))
            if self.one_way[-1] and not graph.is_directed():
                raise self._refusal(
                    ends,
                    "it is directed, but the graph is not; declare the graph as directed, which "
                    "in GML is the line `directed 1` before the first node",
                )

    def _refusal(self, ends: list[Any], cause: str) -> InputError:
        source, target = (quoted(str(end)) for end in ends)
        return InputError(f"{self.path}, the edge between {source} and {target}: {cause}")


def _label_of(attributes: Mapping[str, Any]) -> str:
    folded = {str(key).lower(): value for key, value in attributes.items()}
    label = folded.get("label") or folded.get("name")
    return " ".join(str(label).split()) if isinstance(label, str | int | float) else ""
