"""Graphs with a line for each node: adjacency lists, and adjacency matrices."""

import math
from array import array
from itertools import chain, islice

import numpy as np

from meshbandit._base import InputError, canonical, counted, quoted
from meshbandit._inputs.files import Row
from meshbandit._inputs.tables import as_number
from meshbandit_coordinator._graph_files.graph_file import GraphFile
from meshbandit_coordinator._graph_files.lines import GraphLines
from meshbandit_coordinator._graph_files.parsed import ParsedGraph

_NO_EDGE = {"", "0", "0.0", "-", "false", "inf", "nan", "na"}


def read_adjacency_list(file: GraphFile, parsed: ParsedGraph) -> None:
    """Each line has a node and then its neighbours. An edge may be listed at one end or both."""
    lines, ends = GraphLines(file, parsed), array("q")
    for line, cells in lines.rows:
        if ":" in cells[0] and lines.delimiter != " ":  # As in "a: b, c".
            cells = [*map(str.strip, cells[0].split(": ", 1)), *cells[1:]]
        others = [cell.removesuffix(",") for cell in cells[1:] if cell not in ("", ":", "->")]
        node = parsed.mention(cells[0].removesuffix(":"), f"line {line}")
        for other in others:
            ends.extend((node, parsed.mention(other, f"line {line}")))
        file.check_size(edges=len(ends) // 4)
    parsed.link_once(np.asarray(ends).reshape(-1, 2))


def read_matrix(file: GraphFile, parsed: ParsedGraph) -> None:
    """A cell that is not 0 is an edge from its row to its column. Names are optional."""
    lines = GraphLines(file, parsed)
    if not (head := list(islice(lines.rows, 2))):
        return
    names, has_row_names = _matrix_names(head)
    nodes = [(name, f"line {head[0][0]}, name {at}") for at, name in enumerate(names or (), 1)]
    rows: list[np.ndarray] = []
    weights, entries = [], 0  # Of each row's edges, and how many those are in all.
    for index, (line, cells) in enumerate(chain(head[names is not None :], lines.rows)):
        place = f"line {line}"
        if names is None:
            nodes.append((cells[0] if has_row_names else str(index), place))
        elif (
            has_row_names and index < len(names) and canonical(cells[0]) != canonical(names[index])
        ):
            raise InputError(
                f"{file.path}, {place}: the row is {quoted(cells[0])}, but the column in its "
                f"place is {quoted(names[index])}; rows and columns must be in the same order"
            )
        file.check_size(nodes=max(index + 1, len(cells) - has_row_names))
        numbers = _weights_of_row(cells[has_row_names:], f"{file.path}, {place}")
        rows.append(numbers != 0)
        weights.append(numbers[rows[-1]])
        entries += len(weights[-1])
        file.check_size(edges=(entries - len(rows)) // 2)
    linked = _square(file, rows, len(nodes))
    parsed.weigh(np.argwhere(linked), np.concatenate(weights))
    np.fill_diagonal(linked, False)
    # A triangle alone is a common way to write a matrix that is symmetric.
    is_triangle = not np.tril(linked).any() or not np.triu(linked).any()
    parsed.directed |= not is_triangle and bool((linked != linked.T).any())
    for name, place in nodes:
        parsed.declare(name, place)
    parsed.link_once(np.argwhere(linked))


def _matrix_names(head: list[Row]) -> tuple[list[str] | None, bool]:
    """The header's names if there is a header, and whether each row starts with its name."""
    first, second = head[0][1], head[-1][1]
    if not first[0] and first[1] == second[0]:  # An empty corner.
        return first[1:], True
    if len(second) == len(first) + 1 and first[0] == second[0]:  # No corner, as R writes it.
        return first, True
    if any(map(_is_name, first[1:])) or (_is_name(first[0]) and first[1:2] == second[:1]):
        has_row_names = first[1:2] == second[:1] or _is_name(second[0])
        return first[has_row_names and len(first) >= len(second) :], has_row_names
    return None, _is_name(first[0])


def _is_name(cell: str) -> bool:
    return as_number(cell) is None and cell.lower() not in (*_NO_EDGE, "true")


def _weights_of_row(cells: list[str], place: str) -> np.ndarray:
    """0 where there is no edge. The word ``true`` is 1."""
    weights = {}
    for cell in dict.fromkeys(cells):
        if _is_name(cell):
            raise InputError(f"{place}: {quoted(cell)} is not a number")
        number = 0.0 if cell.lower() in _NO_EDGE else as_number(cell)
        weights[cell] = 1.0 if number is None else number if math.isfinite(number) else 0.0
    return np.fromiter(map(weights.__getitem__, cells), np.float64, len(cells))


def _square(file: GraphFile, rows: list[np.ndarray], count: int) -> np.ndarray:
    """The rows as one array. Some may be short, as empty cells at their ends are dropped."""
    widest = max(map(len, rows), default=0)
    lacks_corner = widest == count - 1 and len(set(map(len, rows))) > 1  # An empty diagonal.
    if len(rows) != count or not (widest == count or lacks_corner):
        raise InputError(
            f"{file.path}: a matrix must be square, but this has {counted(len(rows), 'row')} and "
            f"{counted(max(widest, count * (len(rows) != count)), 'column')} of numbers; if its "
            "first row or column holds names, give it both, with an empty corner"
        )
    linked = np.zeros((count, count), bool)
    for index, row in enumerate(rows):
        linked[index, : len(row)] = row
    return linked
