"""Graph files of every format: GraphML, GML, node-link JSON and edge lists."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from meshbandit._base import InputError, limits
from meshbandit._tables import not_text, open_text
from meshbandit_coordinator._graphs.edge_lists import ParsedGraph, read_edge_list

_GML_GRAPH = re.compile(r'"[^"]*"|#.*|(\bgraph\s*\[)')
_OTHER_FORMATS = (".dot", ".gv", ".gexf", ".net", ".adjlist", ".mtx", ".yaml", ".yml")


def read_graph_file(
    path: Path, encoding: str = "utf-8", sites: Collection[str] = ()
) -> ParsedGraph:
    """Read the format that the file's ending names. Any other file is an edge list."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(
            f"{path}: {suffix} files are not read; use an edge list, .graphml, .gml or .json"
        )
    if path.is_file() and path.stat().st_size > limits.GRAPH_FILE_BYTES:
        raise _too_large(path)
    readers = {".graphml": _graphml, ".xml": _graphml, ".gml": _gml, ".json": _node_link}
    try:
        if suffix in readers:
            drawing = readers[suffix](path, encoding)
        else:
            drawing = read_edge_list(path, encoding, sites)
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be a graph") from None
    if not drawing.indices:
        raise InputError(f"{path}: the graph is empty")
    return drawing


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: larger than {limits.GRAPH_FILE_BYTES // 2**20} MiB, the limit")


def _whole_text(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        text = file.read(limits.GRAPH_FILE_BYTES + 1)
    if len(text) > limits.GRAPH_FILE_BYTES:
        raise _too_large(path)
    if "\0" in text:
        raise not_text(str(path), encoding)
    return text.removeprefix("\ufeff")


def _graphml(path: Path, encoding: str) -> ParsedGraph:
    # networkx would merge repeated ids, invent the node behind a mistyped end, and refuse a file
    # over attributes that do not matter here.
    with open_text(path, encoding) as file:
        # XML names its own encoding, which the parser follows when it is given bytes.
        source = file.buffer if encoding == "utf-8" else file
        try:
            root = ElementTree.parse(source).getroot()
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(
                f"{path}: is not well-formed XML, or needs --encoding: {error}"
            ) from None
    graphs = root.findall(".//{*}graph")
    if root.tag.rpartition("}")[2] != "graphml" or len(graphs) != 1:
        raise InputError(f"{path}: must be GraphML with exactly one <graph>, and no nested ones")
    graph = graphs[0]
    if graph.find("{*}hyperedge") is not None:
        raise InputError(f"{path}: has a <hyperedge>; every edge must join two nodes")
    label_keys = [
        key.get("id")
        for name in ("label", "name")
        for key in root.findall("{*}key")
        if key.get("attr.name", "").lower() == name and key.get("for", "all") in ("node", "all")
    ]
    drawing = ParsedGraph(path)
    for number, node in enumerate(graph.findall("{*}node"), 1):
        data = {item.get("key"): item.text for item in node.findall("{*}data")}
        labels = [*map(data.get, label_keys), node.findtext(".//{*}NodeLabel")]  # The last: yEd's.
        label = next(filter(None, labels), "")
        drawing.add_node(node.get("id", "").strip(), label, f"node {number}")
    edges = graph.findall("{*}edge")
    default = "true" if graph.get("edgedefault") == "directed" else "false"
    one_way = [edge.get("directed", default) in ("true", "1") for edge in edges]
    drawing.directed = any(one_way)
    for number, (edge, directed) in enumerate(zip(edges, one_way, strict=True), 1):
        first, second = edge.get("source", "").strip(), edge.get("target", "").strip()
        drawing.add_edge(first, second, f"edge {number}")
        if drawing.directed and not directed:
            drawing.add_edge(second, first, f"edge {number}")
    return drawing


def _gml(path: Path, encoding: str) -> ParsedGraph:
    import networkx

    text = _whole_text(path, encoding)
    # networkx refuses parallel edges unless the file declares them, and real files do not.
    if start := next((match for match in _GML_GRAPH.finditer(text) if match[1]), None):
        text = f"{text[: start.end()]} multigraph 1 {text[start.end() :]}"
    try:
        graph = networkx.parse_gml(text, label=None)
    except networkx.NetworkXError as error:
        raise InputError(f"{path}: is not valid GML: {ascii(str(error))[1:-1][:200]}") from None
    except (AttributeError, IndexError, TypeError, ValueError):  # Its parser trusts the nesting.
        raise InputError(
            f"{path}: is not valid GML: expected graph [ node [ id … ] edge [ source … target … ] ]"
        ) from None
    drawing = ParsedGraph(path, graph.is_directed())
    for number, (node, data) in enumerate(graph.nodes(data=True), 1):
        drawing.add_node(str(node).strip(), _label(data), f"node {number}")
    for number, (source, target) in enumerate(graph.edges(), 1):
        drawing.add_edge(str(source).strip(), str(target).strip(), f"edge {number}")
    return drawing


def _node_link(path: Path, encoding: str) -> ParsedGraph:
    text = _whole_text(path, encoding)
    try:
        document = json.loads(text, parse_int=str, parse_float=str)  # Ids are names, so text.
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: is not valid JSON: {error.msg}") from None
    keys = [key for key in ("edges", "links") if isinstance(document, dict) and key in document]
    if len(keys) != 1 or "nodes" not in document:
        raise InputError(
            f'{path}: node-link JSON is an object with "nodes", and either "edges" or "links"'
        )
    for key in ("nodes", *keys):
        if not isinstance(document[key], list):
            raise InputError(f'{path}: "{key}" must be a list')
    directed = document.get("directed", False)
    if not isinstance(directed, bool):
        raise InputError(f'{path}: "directed" must be true or false')
    drawing = ParsedGraph(path, directed)
    for position, node in enumerate(document["nodes"]):
        place = f"nodes[{position}]"
        fields = node if isinstance(node, dict) else {"id": node}
        # D3 leaves out ids, and its links then count the nodes from 0.
        name = _json_name(fields.get("id", str(position)), f"{path}, {place}")
        drawing.add_node(name, _label(fields), place)
    for position, edge in enumerate(document[keys[0]]):
        place = f"{keys[0]}[{position}]"
        if not isinstance(edge, dict) or not {"source", "target"} <= edge.keys():
            raise InputError(f'{path}, {place}: an edge needs a "source" and a "target"')
        source, target = (_json_name(edge[end], f"{path}, {place}") for end in ("source", "target"))
        drawing.add_edge(source, target, place)
    return drawing


def _json_name(value: object, place: str) -> str:
    if isinstance(value, list):  # networkx writes a grid's nodes as pairs.
        return "-".join(_json_name(part, place) for part in value)
    if not isinstance(value, str):
        raise InputError(f"{place}: a node's id must be text or a number")
    return value.strip()


def _label(fields: dict[str, Any]) -> str:
    label = fields.get("label", fields.get("name"))
    return str(label) if isinstance(label, str | int | float) else ""
