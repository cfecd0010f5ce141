"""Chooses a graph file's reader, by --graph-format or else by the file's ending."""

from collections.abc import Callable
from contextlib import closing

from meshbandit._base import InputError, limits
from meshbandit._inputs.files import Reading, case_twins, check_unpacked_size, ending
from meshbandit_coordinator._graph_files.adjacency import read_adjacency_list, read_matrix
from meshbandit_coordinator._graph_files.documents import read_gml, read_graphml, read_node_link
from meshbandit_coordinator._graph_files.dot import read_dot
from meshbandit_coordinator._graph_files.edge_lists import read_edge_list
from meshbandit_coordinator._graph_files.graph_file import GraphFile
from meshbandit_coordinator._graph_files.parsed import ParsedGraph

_FORMATS: dict[str, tuple[str, Callable[[GraphFile, ParsedGraph], None]]] = {
    "edges": ("an edge list", read_edge_list),
    "adjacency": ("an adjacency list", read_adjacency_list),
    "matrix": ("an adjacency matrix", read_matrix),
    "graphml": ("GraphML", read_graphml),
    "gml": ("GML", read_gml),
    "json": ("node-link JSON", read_node_link),
    "dot": ("DOT", read_dot),
}
_BY_ENDING = {
    ".adjlist": "adjacency",
    ".graphml": "graphml",
    ".xml": "graphml",
    ".gml": "gml",
    ".json": "json",
    ".dot": "dot",
    ".gv": "dot",
}
_NOT_READ = (".gexf", ".net", ".mtx", ".yaml", ".yml", ".xlsx", ".parquet", ".feather", ".jsonl")


def read_graph_file(file: GraphFile) -> ParsedGraph:
    """A file with no format and no known ending is an edge list."""
    path, suffix = file.path, ending(file.path)
    if file.format is None and suffix in _NOT_READ:
        raise InputError(
            f"{path}: graphs in {suffix} files are not read; use an edge list, .graphml, .gml, "
            ".json or .dot, or name the format with --graph-format"
        )
    format = file.format or _BY_ENDING.get(suffix, "edges")
    if file.columns and format != "edges":
        raise InputError(f"{path}: --graph-columns is for an edge list")
    check_unpacked_size(path, limits.GRAPH_FILE_BYTES)
    reading = Reading(path, row_word="edge")
    reading.format, read = _FORMATS[format]
    parsed = ParsedGraph(file, reading)
    with reading.explaining_refusals(), closing(file.chunks):
        try:
            read(file, parsed)
        except RecursionError:
            raise InputError(f"{path}: nested too deeply to be a graph") from None
        if not parsed.ids:
            raise InputError(f"{path}: the graph is empty")
    parsed.labels = [" ".join(label.split()) for label in parsed.labels]
    reading.rows = len(parsed.one_way)
    reading.warn_of_first(case_twins(parsed.ids, parsed.places, "node"))
    return parsed
