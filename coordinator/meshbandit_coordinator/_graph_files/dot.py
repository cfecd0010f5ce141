"""Graphs in Graphviz's language DOT, which pydot parses."""

import re
import warnings
from collections.abc import Mapping
from itertools import accumulate, product
from typing import Any

from meshbandit._base import InputError, limits
from meshbandit._inputs.files import whole_text
from meshbandit._inputs.tables import as_number
from meshbandit_coordinator._graph_files.graph_file import GraphFile
from meshbandit_coordinator._graph_files.parsed import ParsedGraph

_BRACES = re.compile(r'"(?:[^"\\]|\\.)*"|([{}])', re.DOTALL)
# A string, a comment or an edge's sign, which stays as it is, or else a bracket, a semicolon or a
# negative number.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|(?://|#)[^\n]*|/\*.*?\*/|-[->]|[\[\];]|-[\d.]+', re.DOTALL)
_DEEPEST = 5  # pydot's time doubles with each level.
_NAME = re.compile(r'"((?:[^"\\]|\\.)*)"|[^:]*', re.DOTALL)  # A port may follow it.


def read_dot(file: GraphFile, parsed: ParsedGraph) -> None:
    """networkx's own reader of DOT would lose the edges of subgraphs, and those that run back."""
    graph = _parse(file)
    _add(graph.obj_dict, parsed, "forward" if graph.get_type() == "digraph" else None, "")


def _parse(file: GraphFile) -> Any:
    with warnings.catch_warnings(action="ignore"):  # It uses names that pyparsing has deprecated.
        from pydot.dot_parser import GraphParser
    from pyparsing import ParseBaseException

    text = whole_text(file.path, file.encoding, limits.DOT_FILE_BYTES)
    steps = ({"{": 1, "}": -1}.get(brace, 0) for brace in _BRACES.findall(text))
    if max(accumulate(steps), default=0) > _DEEPEST:
        raise InputError(f"{file.path}: subgraphs are nested more than {_DEEPEST - 1} deep")
    try:
        # pydot's own entry point prints its errors, and drops whatever follows the first graph.
        graphs = GraphParser.parser.parse_string(_as_pydot_wants(text), parse_all=True)
    except ParseBaseException as error:
        raise InputError(
            f"{file.path}, line {error.lineno}: is not valid DOT, at column {error.column}"
        ) from None
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise InputError(f"{file.path}: is not valid DOT") from None
    if len(graphs) != 1:
        raise InputError(f"{file.path}: holds {len(graphs):,} graphs, and must hold one")
    return graphs[0]


def _as_pydot_wants(text: str) -> str:
    """pydot lacks two parts of DOT: semicolons between attributes, and negative numbers as names.

    >>> _as_pydot_wants('a -- -1 [label="x;y"; weight=2];')
    'a -- "-1" [label="x;y", weight=2];'
    """
    in_brackets = False

    def rewritten(match: re.Match[str]) -> str:
        nonlocal in_brackets
        token = match[0]
        if token in ("[", "]"):
            in_brackets = token == "["
        if in_brackets:
            return "," if token == ";" else token
        return f'"{token}"' if token[0] == "-" and token not in ("--", "->") else token

    return _TOKEN.sub(rewritten, text)


def _add(body: Mapping[str, Any], parsed: ParsedGraph, way: str | None, weight: str) -> list[int]:
    """Add the statements of a graph or subgraph, and give the nodes that they mention.

    `way` is the `dir` of an edge that has none, or None in a graph that is not directed. `weight`
    is likewise that of an edge that has none.
    """
    groups = (each for kind in ("nodes", "edges", "subgraphs") for each in body[kind].values())
    statements = sorted((each for group in groups for each in group), key=lambda x: x["sequence"])

    def nodes_of(end: str | Mapping[str, Any]) -> list[int]:
        if not isinstance(end, str):
            return _add(end, parsed, way, weight)
        return [parsed.mention(_unquoted(end), f"node {len(parsed.ids) + 1}")]

    mentioned: list[int] = []
    for statement in statements:
        attributes = {key: _unquoted(value or "") for key, value in statement["attributes"].items()}
        if statement["type"] == "edge":
            sources, targets = map(nodes_of, statement["points"])
            mentioned += sources + targets
            edge_way = way and attributes.get("dir", way)
            one_way = edge_way not in (None, "none", "both")
            if edge_way == "back":
                sources, targets = targets, sources
            parsed.file.check_size(edges=len(sources) * len(targets))
            number = as_number(attributes.get("weight", weight))
            for source, target in product(sources, targets):
                parsed.link(source, target, one_way=one_way, weight=number)
        elif statement["type"] != "node":
            mentioned += nodes_of(statement)
        elif statement["name"].lower() == "edge":
            way, weight = way and attributes.get("dir", way), attributes.get("weight", weight)
        elif statement["name"].lower() not in ("graph", "node"):
            mentioned += nodes_of(statement["name"])
            if "label" in attributes:
                parsed.labels[mentioned[-1]] = re.sub(r"\\[nlr]", " ", attributes["label"])
    return list(dict.fromkeys(mentioned))


def _unquoted(text: str) -> str:
    match = _NAME.match(text)
    assert match is not None  # Its second branch matches any text.
    return (match[0] if match[1] is None else match[1].replace('\\"', '"')).strip()
