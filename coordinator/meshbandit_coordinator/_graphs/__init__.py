"""Who may talk to whom: generators, graph files and mixing weights."""

from meshbandit_coordinator._graphs.graph import Graph
from meshbandit_coordinator._graphs.mixing import Mixing, build_mixing
from meshbandit_coordinator._graphs.topology import build_graph, is_generated

__all__ = ["Graph", "Mixing", "build_graph", "build_mixing", "is_generated"]
