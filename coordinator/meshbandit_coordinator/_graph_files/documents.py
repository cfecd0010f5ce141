"""Graphs in XML and JSON, which networkx reads."""

import json
import warnings
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import msgspec

from meshbandit._base import InputError, limits, listing
from meshbandit._files import open_bytes, quoted
from meshbandit_coordinator._graph_files.parsed import GraphFile, ParsedGraph


def read_graphml(file: GraphFile, graph: ParsedGraph) -> None:
    import networkx

    file.check_counts(node=rb"<node\s", edge=rb"<edge\s")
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
            f"{file.path}: is not GraphML that networkx reads: {_cause(error)}. "
            "Its edges must join two nodes and be all directed or all undirected, and its data "
            "must fit their keys; otherwise use an edge list"
        ) from None
    if len(graphs) != 1 or len(reader.xml.findall(".//{*}graph")) != 1:
        raise InputError(
            f"{file.path}: must be GraphML with exactly one <graph>, and no nested ones"
        )
    declared = [node.get("id", "") for node in reader.xml.iterfind(".//{*}node")]
    graph.add_networkx(graphs[0], declared)


def _cause(error: Exception) -> str:
    return ascii(str(error))[1:-1][:200].rstrip(".")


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


def read_node_link(file: GraphFile, graph: ParsedGraph) -> None:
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
            graph.reading.warn(_no_id(without_id))
    named = [
        {**fields, "id": _json_name(fields.get("id", str(at)), f"{path}, nodes[{at}]")}
        for at, fields in enumerate(nodes)
    ]
    edges = [_ends(edge, f"{path}, {keys[0]}[{at}]") for at, edge in enumerate(document[keys[0]])]
    data = {"nodes": named, "edges": edges}
    parsed = networkx.node_link_graph(data, directed, multigraph=True, edges="edges")
    graph.add_networkx(parsed, [fields["id"] for fields in named] or list(parsed))


def _ends(edge: object, place: str) -> dict[str, str]:
    if not isinstance(edge, dict) or not {"source", "target"} <= edge.keys():
        raise InputError(f'{place}: an edge needs a "source" and a "target"')
    return {end: _json_name(edge[end], place) for end in ("source", "target")}


def _no_id(node: dict[str, Any]) -> str:
    return (
        f'the nodes have no "id", only {listing(map(quoted, node), 5) or "{}"}, so links are taken '
        'to count them from 0; call the key that the links refer to "id"'
    )


def _parse_json(file: GraphFile) -> Any:
    file.check_counts(edge=rb'"target"\s*:')
    text = file.text()
    nodes = 0
    with suppress(msgspec.MsgspecError):  # The full parser below says what is wrong.
        nodes = len(msgspec.json.decode(text, type=_Outline).nodes)
    if nodes > limits.SIMULATED_AGENTS:
        raise InputError(f"{file.path}: more than {limits.SIMULATED_AGENTS:,} nodes, the limit")
    try:
        return json.loads(text, parse_int=str, parse_float=str)  # Ids are names, so text.
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file.path}, line {error.lineno}: is not valid JSON: {error.msg}"
        ) from None


def _json_name(value: object, place: str) -> str:
    if isinstance(value, list):  # networkx writes a grid's nodes as pairs.
        return "-".join(_json_name(part, place) for part in value)
    if not isinstance(value, str):
        raise InputError(f"{place}: a node's id must be text or a number")
    return value.strip()
