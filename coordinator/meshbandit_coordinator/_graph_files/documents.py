"""Graphs in GML, GraphML and JSON, which networkx reads.

Each says whether it is directed. In directed GML, an edge with `directed 0` runs both ways. JSON
has `edges` or `links` and may lack `nodes`, and a bare list is one of links.
"""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import msgspec

from meshbandit._base import InputError, listing, quoted
from meshbandit._inputs.files import cause_of, open_bytes, parse_json
from meshbandit._inputs.tables import as_number
from meshbandit_coordinator._graph_files.graph_file import GraphFile
from meshbandit_coordinator._graph_files.parsed import ParsedGraph


def read_gml(file: GraphFile, parsed: ParsedGraph) -> None:
    import networkx

    file.check_counts(nodes=rb"node\s*\[", edges=rb"edge\s*\[")
    # Real files do not declare their parallel edges, and networkx does not know igraph's infinity.
    text = " multigraph 1 ]".join(file.text().rsplit("]", 1))
    text = (
        text.replace(" Inf\n", " INF\n").replace(" -Inf\n", " -INF\n").replace(" NaN\n", " NAN\n")
    )
    try:
        graph = networkx.parse_gml(text, label=None)
    except (networkx.NetworkXError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{file.path}: is not valid GML: {cause_of(error)}. It must have the form graph [ node "
            "[ id … ] edge [ source … target … ] ], with quotes around every value that is not a "
            "number; otherwise use GraphML or an edge list"
        ) from None
    _add(graph, graph.nodes, parsed)


def read_graphml(file: GraphFile, parsed: ParsedGraph) -> None:
    import networkx

    file.check_counts(nodes=rb"<node\s", edges=rb"<edge\s")
    reader = networkx.GraphMLReader(force_multigraph=True)
    try:
        with warnings.catch_warnings(action="ignore"):  # About ports, and keys with no type.
            graphs = list(reader(string=_xml(file, reader.NS_GRAPHML)))
    except ElementTree.ParseError as error:
        raise InputError(
            f"{file.path}: is not well-formed XML, or needs --encoding: {error}"
        ) from None
    except (networkx.NetworkXError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{file.path}: is not GraphML that networkx reads: {cause_of(error)}. "
            "Its edges must join two nodes and be all directed or all undirected, and its data "
            "must fit their keys; otherwise use an edge list"
        ) from None
    if len(graphs) != 1 or len(reader.xml.findall(".//{*}graph")) != 1:
        raise InputError(
            f"{file.path}: must be GraphML with exactly one <graph>, and no nested ones"
        )
    declared = [node.get("id", "") for node in reader.xml.iterfind(".//{*}node")]
    _add(graphs[0], declared, parsed)


def _xml(file: GraphFile, namespace: str) -> str | bytes:
    """networkx needs GraphML's namespace, which a file that was typed by hand may lack."""
    root = f'<graphml xmlns="{namespace}">'
    if file.encoding != "utf-8":
        return file.text().replace("<graphml>", root)
    # XML names its own encoding, which the parser follows when it is given bytes.
    with open_bytes(file.path) as source:
        return source.read().replace(b"<graphml>", root.encode())


class _Skipped(msgspec.Struct, gc=False):
    """A JSON object of which nothing is kept."""


class _Outline(msgspec.Struct):
    """Enough of a node-link document to count its nodes, in little time and memory."""

    nodes: list[_Skipped | str | int]


def read_node_link(file: GraphFile, parsed: ParsedGraph) -> None:
    import networkx

    path, document = file.path, _parse_json(file)
    if isinstance(document, list):
        document = {"links": document}
    keys = [key for key in ("edges", "links") if isinstance(document, dict) and key in document]
    if len(keys) != 1:
        raise InputError(f'{path}: node-link JSON is an object with either "edges" or "links"')
    for key in ("nodes", *keys):
        if not isinstance(document.get(key, []), list):
            raise InputError(f'{path}: "{key}" must be a list')
    directed = document.get("directed", False)
    if not isinstance(directed, bool):
        raise InputError(f'{path}: "directed" must be true or false')
    nodes = [node if isinstance(node, dict) else {"id": node} for node in document.get("nodes", [])]
    # D3 leaves out ids, and its links then count the nodes from 0.
    if without_id := next((fields for fields in nodes if "id" not in fields), None):
        has_other_id = any(key.lower().endswith(("id", "key")) for key in without_id)
        if has_other_id:
            parsed.reading.warn(_no_id(without_id))
    named = [
        {**fields, "id": _json_name(fields.get("id", str(at)), f"{path}, nodes[{at}]")}
        for at, fields in enumerate(nodes)
    ]
    edges = [_ends(edge, f"{path}, {keys[0]}[{at}]") for at, edge in enumerate(document[keys[0]])]
    data = {"nodes": named, "edges": edges}
    graph = networkx.node_link_graph(data, directed, multigraph=True, edges="edges")
    _add(graph, [fields["id"] for fields in named] or graph.nodes, parsed)


def _add(graph: Any, declared: Iterable[Any], parsed: ParsedGraph) -> None:
    """networkx merges nodes that share an id, and invents the node behind a mistyped end.

    Both are refused by going through the ids that the file has `declared`.
    """
    for number, node in enumerate(declared, 1):
        attributes = {str(key).lower(): value for key, value in graph.nodes.get(node, {}).items()}
        label = attributes.get("label") or attributes.get("name")
        text = str(label) if isinstance(label, str | int | float) else ""
        parsed.declare(str(node).strip(), f"node {number}", text)
    index_of = {node: parsed.index(str(node).strip()) for node in graph}
    defaults = graph.graph.get("edge_default")  # GraphML's.
    usual = _weight(defaults) if isinstance(defaults, dict) else None
    for *ends, attributes in graph.edges(data=True):
        directed, weight = attributes.get("directed", graph.is_directed()), _weight(attributes)
        source, target = index_of[ends[0]], index_of[ends[1]]
        one_way = directed not in (0, "0", "false", "False")
        if source is None or target is None:
            cause = f"{quoted(str(ends[0] if source is None else ends[1]))} is not among the nodes"
        elif one_way and not graph.is_directed():
            cause = (
                "it is directed, but the graph is not; declare the graph as directed, which in "
                "GML is the line `directed 1` before the first node"
            )
        else:
            parsed.link(source, target, one_way=one_way, weight=usual if weight is None else weight)
            continue
        between = " and ".join(quoted(str(end)) for end in ends)
        raise InputError(f"{parsed.file.path}, the edge between {between}: {cause}")


def _weight(attributes: dict[Any, Any]) -> float | None:
    given = (value for key, value in attributes.items() if str(key).lower() == "weight")
    return as_number(str(next(given, "")))


def _ends(edge: object, place: str) -> dict[str, Any]:
    if not isinstance(edge, dict) or not {"source", "target"} <= edge.keys():
        raise InputError(f'{place}: an edge needs a "source" and a "target"')
    ends = {end: _json_name(edge[end], place) for end in ("source", "target")}
    return {**ends, "weight": _weight(edge)}


def _no_id(node: dict[str, Any]) -> str:
    return (
        f'the nodes have no "id", only {listing(map(quoted, node), 5) or "{}"}, so links are taken '
        'to count them from 0; call the key that the links refer to "id"'
    )


def _parse_json(file: GraphFile) -> Any:
    file.check_counts(edges=rb'"target"\s*:')
    text = file.text()
    with suppress(msgspec.MsgspecError):  # The full parser below says what is wrong.
        file.check_size(nodes=len(msgspec.json.decode(text, type=_Outline).nodes))
    return parse_json(text, file.path)


def _json_name(value: object, place: str) -> str:
    if isinstance(value, list):  # networkx writes a grid's nodes as pairs.
        return "-".join(_json_name(part, place) for part in value)
    if not isinstance(value, str):
        raise InputError(f"{place}: a node's id must be text or a number")
    return value.strip()
