"""Graphs in GML. networkx parses them, once the liberties that other programs take are undone."""

import re

from meshbandit._base import InputError
from meshbandit_coordinator._graph_files.parsed import GraphFile, ParsedGraph

# A string or a comment, which stays as it is, or else a key with its value or opening bracket.
_ITEM = re.compile(r'"[^"]*"|#.*|\b(?P<key>[A-Za-z]\w*)(?:\s*\[|\s+(?P<value>[^\s"\[\]#]+))')
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)", re.ASCII)
_GEPHI = re.compile(r'^\s*Creator "?Gephi', re.MULTILINE)
_GEPHI_ID = re.compile(r'^([ \t]*(?:id|source|target)) ([^\s"\[\]]+ [^\r\n"\[\]]+)', re.MULTILINE)


def read_gml(file: GraphFile, graph: ParsedGraph) -> None:
    import networkx

    file.check_counts(node=rb"node\s*\[", edge=rb"edge\s*\[")
    text = file.text()
    if _GEPHI.search(text, 0, 1_000):  # It writes one key a line, and ids with spaces unquoted.
        text = _GEPHI_ID.sub(r'\1 "\2"', text)
    try:
        parsed = networkx.parse_gml(_ITEM.sub(_as_networkx_wants, text), label=None)
    except networkx.NetworkXError as error:
        cause = ascii(str(error))[1:-1][:200]
        raise InputError(f"{file.path}: is not valid GML: {cause}") from None
    except (AttributeError, IndexError, TypeError, ValueError):  # Its parser trusts the nesting.
        raise InputError(
            f"{file.path}: is not valid GML: expected graph [ node [ id … ] edge [ source … "
            "target … ] ]"
        ) from None
    default = parsed.graph.get("one_way", 0)
    for *_, data in parsed.edges(data=True):
        data["runs_both_ways"] = data.get("one_way", default) in (0, "0", "false", "False")
    graph.add_networkx(parsed, parsed.nodes)


def _as_networkx_wants(item: re.Match[str]) -> str:
    """Quote bare words, and have every graph read as directed and with parallel edges.

    Real files do not declare their parallel edges, and Gephi says on each edge which way it runs.

    >>> _ITEM.sub(_as_networkx_wants, 'graph [ edge [ source a-1 target 2 directed 1 ] ]')
    'graph [ directed 1 multigraph 1 edge [ source "a-1" target 2 one_way 1 ] ]'
    """
    key, value = item["key"], item["value"]
    if value is None:
        return f"{item[0]} directed 1 multigraph 1" if key == "graph" else item[0]
    gap = item[0][len(key) : -len(value)]  # Line breaks stay, for the line numbers in messages.
    key = "one_way" if key == "directed" else key
    return key + gap + (value if _PLAIN_NUMBER.fullmatch(value) else f'"{value}"')
