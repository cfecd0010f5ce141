"""Graphs as lines of text: an edge a line, its two ends first."""

import re
from array import array
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from meshbandit._base import InputError, limits
from meshbandit._tables import Row, Sheet, check_name, open_text, quoted, text_lines

_DIRECTED = re.compile(r"[#%]\s*directed[\s,;]*", re.IGNORECASE)
# A remark after the edge, or the dictionary of attributes that networkx writes there.
_TAIL = re.compile(r"""\s#\s[^"#]*$|(?<=[\s,;])\{['"].*""")
_END_WORDS = (
    {"source", "src", "from", "sender"},
    {"target", "dst", "dest", "destination", "to", "receiver"},
)
_NUMBERED_END = re.compile(r"(node|site|vertex|id|end)[ _-]?[0-9ab]|[uv]$", re.IGNORECASE)
_TITLE_ROWS = 10


@dataclass
class ParsedGraph:
    """A graph as its file gives it, with any loops and parallel edges."""

    path: Path
    directed: bool = False
    indices: dict[str, int] = field(default_factory=dict)  # By node id, in file order.
    labels: list[str] = field(default_factory=list)  # "" where a node has none.
    ends: "array[int]" = field(default_factory=lambda: array("q"))  # Two to an edge.
    warnings: list[str] = field(default_factory=list)

    def add_node(self, name: str, label: str, place: str) -> None:
        where = f"{self.path}, {place}"
        check_name(name, "node", where)
        if name in self.indices:
            raise InputError(f"{where}: there is already a node with the id {name!r}")
        if len(self.indices) == limits.SIMULATED_AGENTS:
            raise InputError(f"{where}: more than {len(self.indices):,} nodes, the limit")
        self.indices[name] = len(self.indices)
        self.labels.append(" ".join(label.split()))

    def add_edge(self, source: str, target: str, place: str) -> None:
        if len(self.ends) == 2 * limits.EDGES:
            raise InputError(f"{self.path}, {place}: more than {limits.EDGES:,} edges, the limit")
        for end in (source, target):
            if end not in self.indices:
                cause = f"{quoted(end)} is not among the nodes" if end else "an end is missing"
                raise InputError(f"{self.path}, {place}: {cause}")
            self.ends.append(self.indices[end])


def read_edge_list(path: Path, encoding: str, sites: Collection[str]) -> ParsedGraph:
    """Read an edge list. The known `sites`, if any, help to tell a header from an edge."""
    drawing = ParsedGraph(path)
    with open_text(path, encoding) as file:
        sheet = Sheet(_uncommented(text_lines(file, path), drawing), path)
        rows = _split(sheet)
        head = list(islice(rows, 1_000))
        _refuse_matrix(path, head)
        skipped, columns = _find_header(head, sites, drawing)
        for line, cells in chain(head[skipped:], rows):
            place = f"line {line}"
            ends = [cells[column] if column < len(cells) else "" for column in columns]
            if not all(ends):
                raise InputError(
                    f"{path}, {place}: an edge needs two nodes, but the line holds "
                    f"{quoted(' '.join(cells))}; a comment starts with #"
                )
            for end in ends:
                if end not in drawing.indices:
                    drawing.add_node(end, "", place)
            drawing.add_edge(ends[0], ends[1], place)
    return drawing


def _uncommented(lines: Iterator[str], drawing: ParsedGraph) -> Iterator[str]:
    """Blank out the comments, keeping line numbers, and note one that says `directed`."""
    for line in lines:
        if line.lstrip().startswith(("#", "%")):
            drawing.directed |= bool(_DIRECTED.fullmatch(line.strip()))
            yield "\n"
        else:
            yield _TAIL.sub("", line) if "#" in line or "{" in line else line


def _split(sheet: Sheet) -> Iterator[Row]:
    """Rows split at the delimiter that most lines have, or else at white space."""

    def edges(delimiter: str) -> int:
        return sum(len(cells) > 1 for _, cells in sheet.preview(delimiter))

    delimiter = max(sheet.delimiters, key=edges)
    lines = sum(bool(line.strip(" \t\r\n,;")) for line in sheet.head)
    if 2 * edges(delimiter) <= lines:
        delimiter = " "
    elif delimiter == "\t" and sheet.path.suffix.lower() != ".tsv":
        # Tabs that only line up columns come doubled, or mixed with spaces. But where a name
        # between tabs holds a space, tabs alone divide the line.
        ends = [cells[:2] for _, cells in sheet.preview(delimiter)]
        ragged = any(len(pair) < 2 or not all(pair) for pair in ends)
        if ragged and not any(" " in "".join(pair) for pair in ends if len(pair) == 2):
            delimiter = " "
    return sheet.rows(delimiter)


def _refuse_matrix(path: Path, head: list[Row]) -> None:
    square = len(head) > 2 and all(len(cells) == len(head) for _, cells in head)
    if square and all(cell in ("0", "1") for _, cells in head[1:] for cell in cells[1:]):
        raise InputError(f"{path}: this looks like an adjacency matrix; list one edge a line")


def _find_header(
    head: list[Row], sites: Collection[str], drawing: ParsedGraph
) -> tuple[int, list[int]]:
    """How many rows precede the first edge, and the columns of an edge's two ends.

    A header's words are no nodes: read as an edge, it would be cut off from all the others. So
    would a stray edge, hence a header in words of its own needs more evidence, and a warning.
    """
    rows = [cells for _, cells in head]
    for position, cells in enumerate(rows[:_TITLE_ROWS]):
        found = [
            [column for column, cell in enumerate(cells) if cell.casefold() in words]
            for words in _END_WORDS
        ]
        if all(found):
            columns = [found[0][0], found[1][0]]
            above = _names(rows[: position + 1], columns)
            if above.isdisjoint(_names(rows[position + 1 :], columns) | set(sites)):
                return position + 1, columns
    first = next((position for position, cells in enumerate(rows) if len(cells) > 1), 0)
    names, below = _names(rows[first : first + 1], [0, 1]), _names(rows[first + 1 :], [0, 1])
    if below and names.isdisjoint(below | set(sites)):
        if all(map(_NUMBERED_END.fullmatch, names)) and not any(map(_NUMBERED_END.match, below)):
            return first + 1, [0, 1]
        numbered = all(map(str.isdigit, below)) and not any(map(str.isdigit, names))
        if numbered or below <= set(sites):
            drawing.warnings.append(
                f"line {head[first][0]} is read as a header: {quoted(' '.join(rows[first]))}"
            )
            return first + 1, [0, 1]
    return 0, [0, 1]


def _names(rows: list[list[str]], columns: list[int]) -> set[str]:
    return {cells[column] for cells in rows for column in columns if column < len(cells)}
