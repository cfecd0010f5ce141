"""Graphs as lines of text, with an edge on each.

The ends are in the columns that --graph-columns or a header names, and otherwise in the first two.
Other columns are ignored, apart from the weight and Gephi's Type. A name needs quotes if it holds
the delimiter, or starts with # or % as a comment does.
"""

import re
from itertools import chain, islice

from meshbandit._base import InputError, canonical, counted, limits, listing, quoted
from meshbandit._inputs.files import Reading, Row, check_unpacked_size, column_of
from meshbandit._inputs.tables import as_number
from meshbandit_coordinator._graph_files import doubts
from meshbandit_coordinator._graph_files.graph_file import GraphFile
from meshbandit_coordinator._graph_files.lines import GraphLines
from meshbandit_coordinator._graph_files.parsed import ParsedGraph

_END_WORDS = (
    ("source", "src", "from", "sender", "origin", "a_end"),
    ("target", "dst", "dest", "destination", "to", "receiver", "z_end", "b_end"),
)
_END_SUFFIX = re.compile(r"[ _.-]?(id|node|name|site)$")
_NUMBERED_END = re.compile(r"(node|site|vertex|id|end)[ _-]?[0-9ab]|[uv]$", re.IGNORECASE)
_GEPHI_TYPES = {"directed", "undirected", "mutual", ""}
_TITLE_ROWS = 10
_HEAD_ROWS = 1_000


def read_edge_list(file: GraphFile, parsed: ParsedGraph) -> None:
    lines, reading = GraphLines(file, parsed), parsed.reading
    head = list(islice(lines.rows, _HEAD_ROWS))
    # A user who has named the format or the columns needs no guesses.
    has_doubts = not (file.format or file.columns or doubts.warn_of_matrix(reading, head))
    skipped, columns = (_named_columns if file.columns else _find_header)(head, file, reading)
    type_column = _type_column(head[skipped - 1][1] if skipped else [], head[skipped:])
    weight_column = _weight_column(head, skipped, columns, file)
    _note_header(reading, head[:skipped], columns, type_column, weight_column)
    if has_doubts and not skipped:
        doubts.warn_of_further_cells(reading, head, lines.delimiter)
    other_lines = skipped + lines.comments
    check_unpacked_size(file.path, limits.GRAPH_FILE_BYTES, limits.EDGES, other_lines=other_lines)

    for line, cells in chain(head[skipped:], lines.rows):
        place, source, target = f"line {line}", _cell(cells, columns[0]), _cell(cells, columns[1])
        if not source or not target:
            raise InputError(
                f"{file.path}, {place}: an edge needs two nodes, but the line holds "
                f"{quoted(' '.join(cells))}; a comment starts with #, an adjacency list "
                "needs --graph-format adjacency, and --delimiter names what splits the lines"
            )
        kind = _cell(cells, type_column)
        if kind.lower() not in _GEPHI_TYPES:
            raise InputError(
                f"{file.path}, {place}: the type is {quoted(kind)}, and must be Directed or "
                "Undirected; if the column means something else, give it another name"
            )
        ends = parsed.mention(source, place), parsed.mention(target, place)
        weight = lines.weights.pop(line, "") or _cell(cells, weight_column)
        parsed.link(
            *ends, one_way=kind.lower() == "directed", weight=as_number(weight) if weight else None
        )
    if has_doubts and head and not skipped:
        doubts.warn_of_first_line(parsed, head[0])
    if has_doubts and lines.comments:
        doubts.warn_of_names_like_comments(parsed)


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _named_columns(head: list[Row], file: GraphFile, reading: Reading) -> tuple[int, list[int]]:
    """How many rows precede the first edge, and the columns that --graph-columns names."""
    names = [canonical(name).casefold() for name in file.columns or ()]
    if len(set(names)) < len(names):
        raise InputError(f"{file.path}: --graph-columns must name different columns")
    if all(re.fullmatch(r"[1-9][0-9]{0,3}", name) for name in names):
        columns = [int(name) - 1 for name in names]
        first, below = _names(head[:1], columns[:2]), _names(head[1:], columns[:2])
        has_header = bool(below) and first.isdisjoint(below | set(file.sites))
        if has_header:
            reading.skipped.append(f"line {head[0][0]}, as a header")
        return int(has_header), columns
    for position, (_, cells) in enumerate(head[:_TITLE_ROWS]):
        folded = [canonical(cell).casefold() for cell in cells]
        if all(name in folded for name in names):
            return position + 1, [folded.index(name) for name in names]
    raise InputError(
        f"{file.path}: no header has the columns {listing(map(quoted, file.columns or ()))}; "
        "without a header, give their numbers, as in --graph-columns 2,3"
    )


def _find_header(head: list[Row], file: GraphFile, reading: Reading) -> tuple[int, list[int]]:
    """How many rows precede the first edge, and the columns of an edge's two ends.

    A header's words are no nodes: read as an edge, it would be cut off from all the others. So
    would a stray edge, hence a header in words of its own needs more evidence, and a warning.
    """
    sites = set(file.sites)
    for position, (_, cells) in enumerate(head[:_TITLE_ROWS]):
        found = [_end_columns(cells, words) for words in _END_WORDS]
        if all(found):
            columns = [found[0][0], found[1][0]]
            above = _names(head[: position + 1], columns)
            if above.isdisjoint(_names(head[position + 1 :], columns) | sites):
                return position + 1, columns
    first = next((position for position, (_, cells) in enumerate(head) if len(cells) > 1), 0)
    names, below = _names(head[first : first + 1], [0, 1]), _names(head[first + 1 :], [0, 1])
    if below and names.isdisjoint(below | sites):
        if all(map(_NUMBERED_END.fullmatch, names)) and not any(map(_NUMBERED_END.match, below)):
            return first + 1, [0, 1]
        numbered = all(map(str.isdigit, below)) and not any(map(str.isdigit, names))
        if numbered or below <= sites:
            line, cells = head[first]
            reading.warn(
                f"line {line} is read as a header, and its first two columns as the ends: "
                f"{quoted(' '.join(cells))}; name the ends with --graph-columns SOURCE,TARGET"
            )
            return first + 1, [0, 1]
    return 0, [0, 1]


def _end_columns(cells: list[str], words: tuple[str, ...]) -> list[int]:
    """The columns that are called by one of these words, and then those like source_id."""
    folded = [cell.casefold() for cell in cells]
    exact = [column for column, cell in enumerate(folded) if cell in words]
    longer = [column for column, cell in enumerate(folded) if _END_SUFFIX.sub("", cell) in words]
    return exact + longer


def _names(rows: list[Row], columns: list[int]) -> set[str]:
    return {canonical(cells[each]) for _, cells in rows for each in columns if each < len(cells)}


def _type_column(header: list[str], rows: list[Row]) -> int | None:
    """The column in which Gephi says of each edge whether it is directed."""
    for column, name in enumerate(header):
        kinds = [cell.lower() for cell in column_of(rows, column) if cell]
        if name.lower() == "type" and 2 * sum(map(_GEPHI_TYPES.__contains__, kinds)) > len(kinds):
            return column
    return None


def _weight_column(
    head: list[Row], skipped: int, columns: list[int], file: GraphFile
) -> int | None:
    """The one that was named, or is headed `weight`, or with no header a third one of numbers."""
    if len(columns) > 2:
        return columns[2]
    if file.columns and file.columns[0].isdigit():  # This is the way to leave weights unread.
        return None
    if skipped:
        header = [cell.casefold() for cell in head[skipped - 1][1]]
        named = (at for at, cell in enumerate(header) if cell in ("weight", "weights", "w"))
        return next((at for at in named if at not in columns), None)
    numbers = [as_number(cell) for cell in column_of(head, 2) if cell not in ("", "{}")]
    return 2 if numbers and None not in numbers else None


def _note_header(
    reading: Reading,
    above: list[Row],
    columns: list[int],
    type_column: int | None,
    weight_column: int | None,
) -> None:
    header = above[-1][1] if above else []
    roles = {
        "source": columns[0],
        "target": columns[1],
        "direction": type_column,
        "weight": weight_column,
    }
    for role, column in roles.items():
        if column is not None:
            name = _cell(header, column)
            reading.columns[role] = quoted(name) if name else f"column {column + 1}"
    reading.left_out = [name for at, name in enumerate(header) if at not in roles.values()]
    if len(above) > 1:
        title = quoted(" ".join(above[0][1]))
        reading.skipped.append(f"{counted(len(above) - 1, 'row')} above the header, {title}")
