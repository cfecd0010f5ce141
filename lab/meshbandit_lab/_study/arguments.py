"""Turns the arguments of a call from Python into a problem.

Arrays, data frames and graphs are written to temporary files, so that they pass through the same
readers as a user's files, and so through the same checks.
"""

import csv
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from meshbandit._base import InputError
from meshbandit._site.plugins import name_class
from meshbandit_coordinator._scenario import Problem, load_problem
from meshbandit_coordinator._settings import SETTINGS, load_scenario

_LONG_TABLES = ("rewards", "counts", "weights")


def check_names(names: Iterable[str], caller: str) -> None:
    """Refuse the settings that exist, but not for a simulation."""
    for name in names:
        if name == "out" or (name in SETTINGS and "simulate" not in SETTINGS[name].commands):
            raise InputError(f"{caller} has no use for {name}")


@contextmanager
def problem_from(
    scenario: str | os.PathLike[str] | None, arguments: Mapping[str, Any]
) -> Iterator[Problem]:
    """The files that the problem's settings name exist until the block ends."""
    settings = dict(arguments)
    specs = None if settings.get("policy") is None else _specs_by_label(settings["policy"])
    if specs is not None:
        settings["policy"] = list(specs.values())
    with tempfile.TemporaryDirectory() as folder:
        settings |= _write_objects(settings, Path(folder))
        try:
            problem = load_problem(
                load_scenario(None if scenario is None else Path(scenario), settings),
                is_simulated=True,
            )
        except InputError as error:
            if folder not in str(error):
                raise
            raise InputError(str(error).replace(folder + os.sep, "")) from None
        if specs is not None:
            policies = {label: problem.policies[spec] for label, spec in specs.items()}
            problem = replace(problem, policies=policies)
        yield problem


def _specs_by_label(policies: Any) -> dict[str, str]:
    """``policies`` is one policy, a list of them, or a dict of them by label."""
    if isinstance(policies, Mapping):
        return {str(label): _label_and_spec(policy)[1] for label, policy in policies.items()}
    is_single = (
        isinstance(policies, str) or not isinstance(policies, Iterable) or _is_pair(policies)
    )
    specs: dict[str, str] = {}
    for label, spec in map(_label_and_spec, [policies] if is_single else policies):
        if label in specs:
            advice = "" if specs[label] == spec else "; give policy as a dict by label"
            raise InputError(f"--policy {label} is given twice{advice}")
        specs[label] = spec
    return specs


def _is_pair(policy: object) -> bool:
    return isinstance(policy, tuple) and len(policy) == 2 and isinstance(policy[1], Mapping)


def _label_and_spec(policy: Any) -> tuple[str, str]:
    """A policy is a spec, a class, or a pair of either with a dict of its settings.

    >>> _label_and_spec(("drrb", {"radius": "tight", "delta": 0.01}))[1]
    'drrb[radius=tight,delta=0.01]'
    """
    policy, settings = policy if _is_pair(policy) else (policy, {})
    if not isinstance(policy, str | type):
        raise InputError(f"a policy is a spec or a class, and {policy!r:.80} is neither")
    pairs = [f"{name}={value}" for name, value in settings.items()]
    for pair in pairs:
        if set(pair) & set(",[]"):
            raise InputError(f"a policy's setting cannot hold a comma or a bracket: {pair:.80}")
    brackets = f"[{','.join(pairs)}]" if pairs else ""
    if isinstance(policy, type):
        return policy.__name__ + brackets, name_class(policy) + brackets
    return policy + brackets, policy + brackets


def _write_objects(settings: Mapping[str, Any], folder: Path) -> dict[str, Path]:
    """A file for each setting that was given as an object."""
    objects = {
        name: value
        for name in ("topology", "means", *_LONG_TABLES)
        if not isinstance(value := settings.get(name), str | os.PathLike | None)
    }
    files = {name: folder / f"{name}.{'json' if name == 'topology' else 'csv'}" for name in objects}
    nodes: list[str] = []
    for name, value in objects.items():
        with files[name].open("w", encoding="utf-8", newline="") as file:
            if name == "topology":
                nodes, document = _node_link_document(value)
                json.dump(document, file)
            else:
                rows = _rows_of_means(value, nodes) if name == "means" else _long_rows(name, value)
                csv.writer(file).writerows(rows)
    return files


def _node_link_document(graph: Any) -> tuple[list[str], dict[str, Any]]:
    """A graph's node names, and its node-link JSON. Whole numbers are put in rising order."""
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        raise InputError("topology must be a spec such as 'ring:4', a file, or a networkx graph")
    is_numbered = all(isinstance(node, int | np.integer) for node in graph)
    names = [str(node) for node in (sorted(graph) if is_numbered else graph)]
    return names, {
        "directed": graph.is_directed(),
        "nodes": [{"id": name} for name in names],
        "links": [
            {"source": str(a), "target": str(b)}
            | ({"weight": float(weight)} if isinstance(weight, Real) else {})
            for a, b, weight in graph.edges(data="weight")
        ],
    }


def _rows_of_means(means: Any, nodes: list[str]) -> list[list[Any]]:
    """A wide table. Rows with no labels of their own are the graph's nodes, in order."""
    sites: list[Any] | None = None
    if hasattr(means, "columns"):
        arms, rows = _frame_contents(means)
        if _has_row_labels(means):
            sites = list(means.index)
        elif arms and rows and (isinstance(rows[0][0], str) or arms[0].lower() == "site"):
            sites, arms, rows = [row[0] for row in rows], arms[1:], [row[1:] for row in rows]
    else:
        try:
            array = np.array(means, float)
        except (TypeError, ValueError):
            array = np.zeros(0)
        if array.ndim != 2:
            raise InputError(
                "means must be a file, a data frame, or an array of numbers with a row per site"
            )
        arms, rows = [f"arm-{arm}" for arm in range(array.shape[1])], array.tolist()
    if sites is None:
        sites = nodes if len(nodes) == len(rows) else [f"site-{site}" for site in range(len(rows))]
    return [["site", *arms], *([str(site), *row] for site, row in zip(sites, rows, strict=True))]


def _long_rows(name: str, frame: Any) -> list[list[Any]]:
    """A long table. Labels that are in the frame's index become columns."""
    if name == "weights" and hasattr(frame, "items") and not hasattr(frame, "columns"):
        return [["site", "weight"], *map(list, frame.items())]  # A dict or a series.
    if hasattr(frame, "reset_index") and any(frame.index.names):
        frame = frame.reset_index()
    if not hasattr(frame, "columns"):
        raise InputError(f"{name} must be a file or a data frame")
    header, rows = _frame_contents(frame)
    return [header, *rows]


def _frame_contents(frame: Any) -> tuple[list[Any], list[list[Any]]]:
    """The column names and the rows of a pandas or Polars frame."""
    rows = frame.itertuples(index=False) if hasattr(frame, "itertuples") else frame.iter_rows()
    return [str(column) for column in frame.columns], [list(row) for row in rows]


def _has_row_labels(frame: Any) -> bool:
    """False for the plain numbering that pandas gives rows by itself, and for Polars."""
    if not hasattr(frame, "index") or frame.empty:
        return False
    index = frame.index
    is_numbered = index.name is None and index.dtype.kind in "iu"
    has_names_first = isinstance(frame.iloc[0, 0], str) or str(frame.columns[0]).lower() == "site"
    return not (is_numbered and (has_names_first or list(index) == list(range(len(index)))))
