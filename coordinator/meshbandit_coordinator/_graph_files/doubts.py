"""Signs that a file which can be read as an edge list was meant in another way."""

import numpy as np

from meshbandit._base import InputError, quoted
from meshbandit._inputs.files import Reading, Row
from meshbandit._inputs.tables import as_number
from meshbandit_coordinator._graph_files.parsed import ParsedGraph

_IF_RIGHT = "If it is an edge list, say so with --graph-format edges"


def warn_of_matrix(reading: Reading, head: list[Row]) -> bool:
    """Whether the first rows are those of an adjacency matrix. One of 0s and 1s is refused."""
    rows = [cells for _, cells in head]
    if len(rows) < 3:
        return False
    text = "this looks like an adjacency matrix; read it with --graph-format matrix"
    is_square = all(len(cells) == len(rows) for cells in rows)
    if is_square and all(cell in ("0", "1") for cells in rows[1:] for cell in cells[1:]):
        raise InputError(f"{reading.path}: {text}")
    # The rows may be only the first of many, and a header may lack its corner.
    row_names = [cells[0] for cells in rows[1:]]
    has_names = row_names in (rows[0][: len(row_names)], rows[0][1 : len(rows)])
    has_names &= len(rows[0]) > 2 and as_number(rows[0][0]) is None
    has_names &= all(not cell or as_number(cell) is not None for cell in rows[1][1:])
    if not has_names and not any(map(_is_matrix, (rows, rows[1:]))):
        return False
    reading.warn(f"{text}. {_IF_RIGHT}", f"line {head[0][0]}")
    return True


def _is_matrix(rows: list[list[str]]) -> bool:
    """Whether these are rows of numbers that are symmetric, or whose diagonal is 0."""
    size = min(len(rows), 20)
    if size < 3 or any(len(cells) != len(rows[0]) or len(cells) < len(rows) for cells in rows):
        return False
    corner = [[as_number(cell) for cell in cells[:size]] for cells in rows[:size]]
    if any(None in cells for cells in corner):
        return False
    is_mirrored = corner == [list(column) for column in zip(*corner, strict=True)]
    return is_mirrored or not any(corner[index][index] for index in range(size))


def warn_of_further_cells(reading: Reading, head: list[Row], delimiter: str) -> None:
    """Warn if what follows the first two cells looks like more nodes, or like the rest of names."""
    rows = [cells for _, cells in head]
    longer = [(line, cells) for line, cells in head if len(cells) > 2]
    if not longer:
        return
    ends = {cell for cells in rows for cell in cells[:2]}
    is_ragged = len(longer) < len(rows) or len({len(cells) for cells in rows}) > 1
    # In an adjacency list, and after a column of ids, no line starts as another does.
    has_keys = len({cells[0] for cells in rows}) == len(rows) > 2
    further = {cell for _, cells in longer for cell in cells[2:]}
    are_nodes = further <= ends and all(len(set(cells)) == len(cells) for cells in rows)
    has_words = any(
        as_number(cells[2]) is None
        and (cells[2] in ends or (is_ragged and delimiter == " " and cells[2] != "{}"))
        for _, cells in longer
    )
    has_ids = has_keys and not is_ragged and _link_up([cells[1:3] for cells in rows], rows)
    if has_words or has_ids or (has_keys and (are_nodes or (is_ragged and _all_whole(further)))):
        line, cells = next((row for row in longer if row[1][2] in ends), longer[0])
        reading.warn(
            f"the edge is read as {quoted(cells[0])} to {quoted(cells[1])}, and "
            f"{quoted(' '.join(cells[2:]))} is ignored, though it looks like part of the graph. "
            "If a line lists all of a node's neighbours, give --graph-format adjacency; if the "
            "ends are in other columns, give --graph-columns 2,3; if names hold spaces, put "
            f"quotes around them. {_IF_RIGHT}",
            f"line {line}",
        )


def _all_whole(cells: set[str]) -> bool:
    return all(map(str.isdigit, cells))


def _link_up(pairs: list[list[str]], rows: list[list[str]]) -> bool:
    """Whether these pairs make a likelier graph than the first two cells, with fewer nodes."""
    sources, targets = map(set, zip(*pairs, strict=True))
    nodes = sources | targets
    has_no_loop = all(source != target for source, target in pairs)
    are_alike = 2 * len(sources & targets) >= len(nodes)
    return has_no_loop and are_alike and len(nodes) < len({x for cells in rows for x in cells[:2]})


def warn_of_first_line(parsed: ParsedGraph, first: Row) -> None:
    """Warn if the first line, read as an edge, looks like a header or like the graph's sizes."""
    (line, cells), edges = first, len(parsed.one_way)
    if edges < 3:
        return
    others = {parsed.ids[node] for node in np.flatnonzero(np.bincount(parsed.pairs[1:].ravel()))}
    counts = [str(len(others)), str(edges - 1)]
    if cells in (counts, [counts[0], *counts]):
        text = (
            "is read as an edge, but looks like the numbers of nodes and edges; if it is, start "
            f"it with #. {_IF_RIGHT}"
        )
    elif others.isdisjoint(cells[:2]):
        text = "is read as an edge; if it is a header, give its ends to --graph-columns"
    else:
        return
    parsed.reading.warn(f"{quoted(' '.join(cells))} {text}", f"line {line}")


def warn_of_names_like_comments(parsed: ParsedGraph) -> None:
    for name, place in zip(parsed.ids, parsed.places, strict=True):
        if name.startswith(("#", "%")):
            parsed.reading.warn(
                f"the node {quoted(name)} starts as a comment does, and lines that start so were "
                f"skipped; put quotes around such names. {_IF_RIGHT}",
                place,
            )
            return
