"""Reads graph files of every format, as far as nodes, edges and their weights."""

from meshbandit_coordinator._graph_files.formats import read_graph_file
from meshbandit_coordinator._graph_files.graph_file import GraphFile
from meshbandit_coordinator._graph_files.parsed import ParsedGraph

__all__ = ["GraphFile", "ParsedGraph", "read_graph_file"]
