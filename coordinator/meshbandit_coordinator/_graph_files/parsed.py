"""What every reader of graph files fills in. It checks the nodes and the size, in any format."""

from array import array

import numpy as np

from meshbandit._base import InputError, canonical
from meshbandit._inputs.files import Reading, check_name
from meshbandit._stats import Floats, Integers
from meshbandit_coordinator._graph_files.graph_file import GraphFile


class ParsedGraph:
    """A graph as its file gives it, with any loops and parallel edges."""

    def __init__(self, file: GraphFile, reading: Reading) -> None:
        self.file, self.reading = file, reading
        self.ids: list[str] = []  # In file order, as each was first spelled.
        self.labels: list[str] = []  # "" where a node has none.
        self.places: list[str] = []  # Where the file first has each node.
        self.directed = False  # Whether all edges are, whatever `one_way` says.
        self.one_way = bytearray()  # For each edge, whether it is directed.
        self._ends = array("i")
        self.weightless = 0  # Edges of weight 0, which are none.
        self._weighed, self._weights = array("i"), array("d")
        self._indices: dict[str, int] = {}

    @property
    def pairs(self) -> Integers:
        """Each edge's source and target, as indices of nodes."""
        return np.array(self._ends, np.int64).reshape(-1, 2)

    @property
    def weights(self) -> tuple[Integers, Floats]:
        """The sources and targets that have a weight, loops among them, and those weights."""
        return np.array(self._weighed, np.int64).reshape(-1, 2), np.array(self._weights)

    def index(self, name: str) -> int | None:
        return self._indices.get(canonical(name))

    def declare(self, name: str, place: str, label: str = "") -> int:
        """Add a node that must be new, and give its index."""
        where = f"{self.file.path}, {place}"
        check_name(name, "node", where)
        if self.index(name) is not None:
            raise InputError(f"{where}: there is already a node with the id {name!r}")
        index = self._indices[canonical(name)] = len(self.ids)
        self.file.check_size(nodes=index + 1)
        self.ids.append(name)
        self.labels.append(label)
        self.places.append(place)
        return index

    def mention(self, name: str, place: str) -> int:
        """The index of a node, in a format that declares a node by mentioning it."""
        index = self.index(name)
        return self.declare(name, place) if index is None else index

    def link(
        self, source: int, target: int, *, one_way: bool = False, weight: float | None = None
    ) -> None:
        if weight == 0 and source != target:
            self.weightless += 1
        else:
            self._ends.extend((source, target))
            self.one_way.append(one_way)
            if weight is not None:
                self._weighed.extend((source, target))
                self._weights.append(weight)
        self.file.check_size(edges=len(self.one_way) + self.weightless)

    def weigh(self, pairs: Integers, weights: Floats) -> None:
        """Give the weights of edges that ``link_once`` adds."""
        self._weighed.frombytes(pairs.astype(np.intc).tobytes())
        self._weights.frombytes(weights.tobytes())

    def link_once(self, pairs: Integers) -> None:
        """Add all the edges, less repeats. Unless `directed`, both ways are one edge."""
        ends, count = pairs if self.directed else np.sort(pairs, axis=1), len(self.ids)
        codes = np.unique(ends @ (count, 1))
        self.file.check_size(edges=len(codes))
        self._ends.frombytes(np.column_stack(np.divmod(codes, count)).astype(np.intc).tobytes())
        self.one_way += bytes(len(codes))
