"""From ``--topology`` and the sites' names to a connected graph."""

from collections import Counter
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from os.path import lexists
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, counted, limits, listing
from meshbandit._tables import check_name, quoted
from meshbandit_coordinator._graphs.edge_lists import ParsedGraph
from meshbandit_coordinator._graphs.generators import FORMS, generate
from meshbandit_coordinator._graphs.graph import Graph
from meshbandit_coordinator._graphs.graph_files import read_graph_file

DEFAULT_TOPOLOGY = "ring:4"


def is_generated(spec: str) -> bool:
    """Whether `spec` names a generator. Anything else is a file's path."""
    return spec.partition(":")[0].strip().lower() in FORMS


def build_graph(
    spec: str | None,
    sites: Sequence[str] | None,
    *,
    default_count: int,
    seed: int,
    encoding: str = "utf-8",
    warn: Callable[[str], None],
) -> Graph:
    """The connected graph that `spec` describes, in the order of `sites`.

    With no `sites`, a file's nodes are the sites, and a generated graph has `default_count`.
    """
    spec = DEFAULT_TOPOLOGY if spec is None else spec
    if not is_generated(spec):
        return _from_file(spec, sites, encoding, warn)
    count = default_count if sites is None else len(sites)
    if not 1 <= count <= limits.SIMULATED_AGENTS:
        raise InputError(
            f"a graph needs from 1 to {limits.SIMULATED_AGENTS:,} sites, not {count:,}"
        )
    return generate(spec, sites or [f"site-{index}" for index in range(count)], seed)


def _from_file(
    spec: str, sites: Sequence[str] | None, encoding: str, warn: Callable[[str], None]
) -> Graph:
    path = Path(spec)
    if not lexists(spec):
        raise _unknown(spec)
    drawing = read_graph_file(path, encoding, frozenset(sites or ()))
    for warning in drawing.warnings:
        warn(f"{path}: {warning}")
    names = _own_names(drawing) if sites is None else _match(drawing, sites, warn)
    sites = names if sites is None else sites
    positions = {site: position for position, site in enumerate(sites)}
    pairs = np.array([positions[name] for name in names])[np.asarray(drawing.ends)].reshape(-1, 2)
    graph = Graph.from_pairs(sites, pairs, drawing.directed)
    graph.require_connected(f"{path}: the graph")
    loops = int((pairs[:, 0] == pairs[:, 1]).sum())
    dropped = {"parallel edge": len(pairs) - loops - len(graph.edges), "self-loop": loops}
    counts = [counted(count, what) for what, count in dropped.items() if count]
    if counts:
        warn(f"{path}: dropped {' and '.join(counts)}")
    return graph


def _unknown(spec: str) -> InputError:
    name, colon, argument = Path(spec).name.partition(":")
    nearest = get_close_matches(name.lower(), FORMS, n=1)
    if nearest and "." not in name:
        form = FORMS[nearest[0]]
        advice = (
            f"did you mean {nearest[0] + colon + argument if colon and ':' in form else form!r}?"
        )
    else:
        advice = f"give a graph file, or one of {listing(FORMS.values())}"
    return InputError(f"--topology {spec}: no such file or topology; {advice}")


def _own_names(drawing: ParsedGraph) -> list[str]:
    labels = drawing.labels
    if not all(labels) or len(set(labels)) < len(labels):
        return list(drawing.indices)
    for node, label in zip(drawing.indices, labels, strict=True):
        check_name(label, "site", f"{drawing.path}, node {node!r}")
    return labels


def _match(drawing: ParsedGraph, sites: Sequence[str], warn: Callable[[str], None]) -> list[str]:
    """The site of each node: by id, else by label, else by order if no name is shared."""
    known, ids = set(sites), list(drawing.indices)
    either = [
        label if node not in known and label in known else node
        for node, label in zip(ids, drawing.labels, strict=True)
    ]
    for names in (ids, drawing.labels, either):
        if len(names) == len(sites) and set(names) == known:
            return names
    folded = {site.casefold(): site for site in sites}
    for names in (ids, drawing.labels):
        if len(names) == len(sites) == len(folded) and set(map(str.casefold, names)) == {*folded}:
            warn(f"{drawing.path}: its nodes match the sites only if letter case is ignored")
            return [folded[name.casefold()] for name in names]
    if known.isdisjoint(either) and len(ids) == len(sites):
        examples = (
            f"{node} is {site}" for node, site in zip(_own_names(drawing), sites, strict=True)
        )
        warn(
            f"{drawing.path}: no node has a site's name, so they are matched by order: "
            f"{listing(examples, 3)}"
        )
        return list(sites)
    uses = Counter(either)
    misfits = {
        "sites with no node": [site for site in sites if site not in uses],
        "nodes with no site": [
            f"{node} ({quoted(label)})" if label and label != node else node
            for node, label, name in zip(ids, drawing.labels, either, strict=True)
            if name not in known
        ],
        "sites with several nodes": [site for site in sites if uses[site] > 1],
    }
    named = "; ".join(f"{what}: {listing(names)}" for what, names in misfits.items() if names)
    raise InputError(
        f"{drawing.path}: its {len(ids):,} nodes do not match the {len(sites):,} sites; {named}"
    )
