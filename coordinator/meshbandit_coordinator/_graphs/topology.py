"""From ``--topology`` and the sites' names to a connected graph."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from os.path import lexists
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, canonical, counted, limits, listing, quoted
from meshbandit._inputs.files import Reading, check_name
from meshbandit_coordinator._graph_files import GraphFile, ParsedGraph, read_graph_file
from meshbandit_coordinator._graphs.generators import FORMS, generate
from meshbandit_coordinator._graphs.graph import Graph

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
    format: str | None = None,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
) -> tuple[Graph, Reading | None]:
    """The connected graph that `spec` describes, in the order of `sites`, and how it was read.

    With no `sites`, a file's nodes are the sites, and a generated graph has `default_count`.
    """
    spec = DEFAULT_TOPOLOGY if spec is None else spec
    if not is_generated(spec):
        if not lexists(spec):
            raise _unknown(spec)
        known = frozenset(map(canonical, sites or ()))
        file = GraphFile(Path(spec), encoding, format, tuple(columns or ()), delimiter, known)
        parsed = read_graph_file(file)
        with parsed.reading.explaining_refusals():
            return _from_file(parsed, sites), parsed.reading
    if format or columns:
        raise InputError("--graph-format and --graph-columns are for a --topology that is a file")
    count = default_count if sites is None else len(sites)
    if not 1 <= count <= limits.SIMULATED_AGENTS:
        raise InputError(
            f"a graph needs from 1 to {limits.SIMULATED_AGENTS:,} sites, not {count:,}"
        )
    return generate(spec, sites or [f"site-{index}" for index in range(count)], seed), None


def _from_file(parsed: ParsedGraph, sites: Sequence[str] | None) -> Graph:
    reading = parsed.reading
    names = _own_names(parsed) if sites is None else _match(parsed, sites)
    for node, name in zip(parsed.ids, names, strict=True):
        check_name(name, "site", f"{parsed.file.path}, node {node!r}")
    sites = names if sites is None else sites
    positions = {canonical(site): position for position, site in enumerate(sites)}
    places = np.array([positions[canonical(name)] for name in names])
    pairs = places[parsed.pairs]
    one_way = np.asarray(parsed.one_way, bool) | parsed.directed
    directed, loops = bool(one_way.any()), int((pairs[:, 0] == pairs[:, 1]).sum())
    if directed:
        reading.row_word = "directed edge"
        back = pairs[~one_way & (pairs[:, 0] != pairs[:, 1]), ::-1]
        pairs = np.concatenate((pairs, back))
    graph = Graph.from_pairs(sites, pairs, directed)
    if parsed.weightless:
        way_out = "; --graph-columns 1,2 reads no weights" if "weight" in reading.columns else ""
        reading.warn(f"left out {counted(parsed.weightless, 'edge')} of weight 0{way_out}")
    weighed, weights = parsed.weights
    if len(weights):
        graph = graph.weighted(places[weighed], weights)
    graph.require_connected(f"{parsed.file.path}: the graph")
    dropped = {"parallel edge": len(pairs) - loops - len(graph.edges), "self-loop": loops}
    if counts := [counted(count, what) for what, count in dropped.items() if count]:
        reading.warn(f"dropped {' and '.join(counts)}")
    reading.names = {"node": _own_names(parsed)}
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


def _own_names(parsed: ParsedGraph) -> list[str]:
    labels = parsed.labels
    are_names = all(labels) and len(set(map(canonical, labels))) == len(labels)
    return labels if are_names else parsed.ids


def _match(parsed: ParsedGraph, sites: Sequence[str]) -> list[str]:
    """The site of each node: by id, else by label, else by order if no name is shared."""
    sites, ids, labels = ([*map(canonical, each)] for each in (sites, parsed.ids, parsed.labels))
    known, warn = set(sites), parsed.reading.warn
    either = [
        label if node not in known and label in known else node
        for node, label in zip(ids, labels, strict=True)
    ]
    for names in (ids, labels, either):
        if len(names) == len(sites) and set(names) == known:
            return names
    folded = {site.casefold(): site for site in sites}
    for names in (ids, labels):
        if len(names) == len(sites) == len(folded) and set(map(str.casefold, names)) == {*folded}:
            warn("its nodes match the sites only if letter case is ignored")
            return [folded[name.casefold()] for name in names]
    if known.isdisjoint(either) and len(ids) == len(sites):
        examples = (
            f"{quoted(node)} is {quoted(site)}"
            for node, site in zip(_own_names(parsed), sites, strict=True)
        )
        warn(f"no node has a site's name, so they are matched by order: {listing(examples, 3)}")
        return list(sites)
    uses = Counter(either)
    misfits = {
        "sites with no node": [site for site in sites if site not in uses],
        "nodes with no site": [
            f"{node} ({quoted(label)})" if label and label != node else node
            for node, label, name in zip(ids, labels, either, strict=True)
            if name not in known
        ],
        "sites with several nodes": [site for site in sites if uses[site] > 1],
    }
    named = "; ".join(f"{what}: {listing(names)}" for what, names in misfits.items() if names)
    raise InputError(
        f"{parsed.file.path}: its {len(ids):,} nodes do not match the {len(sites):,} sites; {named}"
    )
