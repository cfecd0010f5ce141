"""Graphs in XML and JSON. The standard library parses them, and the nodes are picked out here.

networkx would merge repeated ids, invent the node behind a mistyped end, and refuse a file over
attributes that do not matter here.
"""

import json
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import msgspec

from meshbandit._base import InputError, limits, listing
from meshbandit._files import open_bytes, quoted
from meshbandit_coordinator._graph_files.parsed import GraphFile, ParsedGraph, label_of


def read_graphml(file: GraphFile, graph: ParsedGraph) -> None:
    root = _parse_xml(file)
    elements = root.findall(".//{*}graph")
    if root.tag.rpartition("}")[2] != "graphml" or len(elements) != 1:
        raise InputError(
            f"{file.path}: must be GraphML with exactly one <graph>, and no nested ones"
        )
    element = elements[0]
    if element.find("{*}hyperedge") is not None:
        raise InputError(f"{file.path}: has a <hyperedge>; every edge must join two nodes")
    label_keys = [
        key.get("id")
        for name in ("label", "name")
        for key in root.findall("{*}key")
        if key.get("attr.name", "").lower() == name and key.get("for", "all") in ("node", "all")
    ]
    for number, node in enumerate(element.findall("{*}node"), 1):
        data = {item.get("key"): item.text for item in node.findall("{*}data")}
        labels = [*map(data.get, label_keys), node.findtext(".//{*}NodeLabel")]  # The last: yEd's.
        label = next(filter(None, labels), "")
        graph.add_node(node.get("id", "").strip(), label, f"node {number}")
    default = "true" if element.get("edgedefault") == "directed" else "false"
    for number, edge in enumerate(element.findall("{*}edge"), 1):
        source, target = edge.get("source", "").strip(), edge.get("target", "").strip()
        one_way = edge.get("directed", default) in ("true", "1")
        graph.add_edge(source, target, f"edge {number}", one_way=one_way)


def _parse_xml(file: GraphFile) -> ElementTree.Element:
    file.check_counts(node=rb"<node\s", edge=rb"<edge\s")
    # XML names its own encoding, which the parser follows when it is given bytes.
    text = None if file.encoding == "utf-8" else file.text()
    with open_bytes(file.path) as source:
        try:
            return ElementTree.fromstring(source.read() if text is None else text)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(
                f"{file.path}: is not well-formed XML, or needs --encoding: {error}"
            ) from None


class _Skipped(msgspec.Struct, gc=False):
    """A JSON object of which nothing is kept."""


class _Outline(msgspec.Struct):
    """Enough of a node-link document to count its nodes, in little time and memory."""

    nodes: list[_Skipped | str | int]


def read_node_link(file: GraphFile, graph: ParsedGraph) -> None:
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
    for position, fields in enumerate(nodes):
        # D3 leaves out ids, and its links then count the nodes from 0.
        name = _json_name(fields.get("id", str(position)), f"{path}, nodes[{position}]")
        graph.add_node(name, label_of(fields), f"nodes[{position}]")
    without_id = next((fields for fields in nodes if "id" not in fields), None)
    has_other_id = any(key.lower().endswith(("id", "key")) for key in without_id or ())
    for position, edge in enumerate(document[keys[0]]):
        place = f"{keys[0]}[{position}]"
        if not isinstance(edge, dict) or not {"source", "target"} <= edge.keys():
            raise InputError(f'{path}, {place}: an edge needs a "source" and a "target"')
        source, target = (_json_name(edge[end], f"{path}, {place}") for end in ("source", "target"))
        for end in (source, target):
            if not nodes:
                graph.mention(end, place)
            elif without_id is not None and end not in graph:
                raise InputError(f"{path}, {place}: {quoted(end)} is unknown: {_no_id(without_id)}")
        graph.add_edge(source, target, place, one_way=directed)
    if without_id and has_other_id:
        graph.reading.warn(_no_id(without_id))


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
