"""What every reader of graph files is given, and what it fills in."""

import re
from array import array
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meshbandit._base import InputError, canonical, limits
from meshbandit._files import Reading, check_name, open_bytes, quoted, whole_text


@dataclass(frozen=True)
class GraphFile:
    """A graph file, with the settings that say how to read it."""

    path: Path
    encoding: str = "utf-8"
    format: str | None = None
    columns: tuple[str, ...] | None = None  # Of an edge list's two ends, by name or number.
    delimiter: str | None = None
    sites: Collection[str] = ()  # In canonical form. They help to tell a header from an edge.

    def text(self) -> str:
        return whole_text(self.path, self.encoding, limits.GRAPH_FILE_BYTES)

    def check_counts(self, *, node: bytes | None = None, edge: bytes) -> None:
        """Refuse too large a graph before a parser builds it, by counting these patterns."""
        patterns = {"nodes": (node, limits.SIMULATED_AGENTS), "edges": (edge, limits.EDGES)}
        counts = dict.fromkeys(patterns, 0)
        if not self.path.is_file():
            return
        with open_bytes(self.path) as file:
            while chunk := file.read(2**20) + file.readline(2**20):
                for what, (pattern, most) in patterns.items():
                    counts[what] += len(re.findall(pattern, chunk)) if pattern else 0
                    if counts[what] > most:
                        raise InputError(f"{self.path}: more than {most:,} {what}, the limit")


class ParsedGraph:
    """A graph as its file gives it, with any loops and parallel edges."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reading = Reading(path, row_word="edge")
        self.ids: list[str] = []  # In file order.
        self.labels: list[str] = []  # "" where a node has none.
        self.places: list[str] = []
        self.ends = array("q")  # Two to an edge, as indices of nodes.
        self.one_way = bytearray()  # For each edge, whether it is directed.
        self._indices: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._indices or canonical(name) in self._indices

    def add_node(self, name: str, label: str, place: str) -> None:
        where = f"{self.path}, {place}"
        check_name(name, "node", where)
        if name in self:
            raise InputError(f"{where}: there is already a node with the id {name!r}")
        if len(self.ids) == limits.SIMULATED_AGENTS:
            raise InputError(f"{where}: more than {len(self.ids):,} nodes, the limit")
        self._indices[canonical(name)] = len(self.ids)
        self.ids.append(name)
        self.labels.append(" ".join(label.split()))
        self.places.append(place)

    def mention(self, name: str, place: str) -> int:
        """The index of a node, which is added if it is new, as some formats allow."""
        if name not in self:
            self.add_node(name, "", place)
        return self._indices[canonical(name)]

    def add_edge(self, source: str, target: str, place: str, *, one_way: bool = False) -> None:
        if len(self.one_way) == limits.EDGES:
            raise InputError(f"{self.path}, {place}: more than {limits.EDGES:,} edges, the limit")
        for end in (source, target):
            index = self._indices.get(canonical(end))
            if index is None:
                cause = f"{quoted(end)} is not among the nodes" if end else "an end is missing"
                raise InputError(f"{self.path}, {place}: {cause}")
            self.ends.append(index)
        self.one_way.append(one_way)

    def add_networkx(self, parsed: Any, declared: Iterable[Any]) -> None:
        """Check what networkx has read, given the ids of the nodes that the file declares.

        networkx itself merges nodes that share an id, and invents the node behind a mistyped end.
        """
        for number, node in enumerate(declared, 1):
            label = _label_of(parsed.nodes.get(node, {}))
            self.add_node(str(node).strip(), label, f"node {number}")
        for source, target, data in parsed.edges(data=True):
            ends = str(source).strip(), str(target).strip()
            one_way = parsed.is_directed() and not data.get("runs_both_ways")
            self.add_edge(
                *ends, f"the edge {quoted(ends[0])} to {quoted(ends[1])}", one_way=one_way
            )

    def direct_every_edge(self) -> None:
        self.one_way = bytearray([True]) * len(self.one_way)


def _label_of(attributes: Mapping[str, Any]) -> str:
    folded = {str(key).lower(): value for key, value in attributes.items()}
    label = folded.get("label") or folded.get("name")
    return str(label) if isinstance(label, str | int | float) else ""
