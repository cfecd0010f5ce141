"""What edge lists, adjacency lists and matrices share: comments, and splitting lines into cells."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from meshbandit._base import InputError, counted, listing
from meshbandit._files import DelimitedText, Row, ending, open_text, quoted, text_lines
from meshbandit_coordinator._graph_files.parsed import GraphFile, ParsedGraph

_DIRECTED = re.compile(r"[#%]\s*directed[\s,;]*", re.IGNORECASE)
# A remark after the edge, or the dictionary of attributes that networkx writes there.
_TAIL = re.compile(r"""\s#\s[^"#]*$|(?<=[\s,;])\{['"].*""")
_TUPLE = re.compile(r"\((?:[^()]|\([^()]*\))*\)")  # As networkx writes the nodes of a grid.
_TUPLE_AS_END = re.compile(r'(?!.*")(?: *\(|[^\s,;|]+ \([^\t]*\)(?: [-\d.e]+)? *[\r\n]*$)')
_SHOWN_COMMENTS = 3


@dataclass
class Lines:
    """A graph file's rows of cells, without its comments."""

    rows: Iterator[Row] = field(default_factory=lambda: iter(()))
    delimiter: str = " "
    comments: int = 0  # So far.
    first_comments: list[str] = field(default_factory=list)
    directed: bool = False  # Whether a comment has said so.


@contextmanager
def open_lines(file: GraphFile, graph: ParsedGraph) -> Iterator[Lines]:
    """At its end, the comments are accounted for, and one that says `directed` takes effect."""
    lines = Lines()
    with open_text(file.path, file.encoding) as source:
        uncommented = _uncommented(text_lines(source, file.path), lines)
        text = DelimitedText(file.path, uncommented, file.delimiter)
        lines.delimiter = _delimiter(text)
        lines.rows = text.rows(lines.delimiter)
        graph.reading.format += f" in {text.format(lines.delimiter)}"
        yield lines
    if lines.directed:
        graph.direct_every_edge()
    if lines.first_comments:
        shown = listing(lines.first_comments)
        if lines.comments > _SHOWN_COMMENTS:
            shown += " and more"
        graph.reading.skipped.append(f"{counted(lines.comments, 'comment')}: {shown}")


def _uncommented(source: Iterator[str], lines: Lines) -> Iterator[str]:
    """Blank out the comments, keeping line numbers, and put quotes around tuples."""
    for number, line in enumerate(source, 1):
        if line.lstrip().startswith(("#", "%")):
            lines.directed |= bool(_DIRECTED.fullmatch(line.strip()))
            lines.comments += 1
            if lines.comments <= _SHOWN_COMMENTS:
                lines.first_comments.append(f"line {number} {quoted(line.strip())}")
            yield "\n"
            continue
        text = _TAIL.sub("", line) if "#" in line or "{" in line else line
        yield _quote_tuples(text) if "(" in text and _TUPLE_AS_END.match(text) else text


def _quote_tuples(line: str) -> str:
    """
    >>> _quote_tuples("(0, 0) (0, 1) 2.5"), _quote_tuples("(old) hub,x")
    ('"(0, 0)" "(0, 1)" 2.5', '(old) hub,x')
    """
    return _TUPLE.sub(lambda match: f'"{match[0]}"' if "," in match[0] else match[0], line)


def _delimiter(text: DelimitedText) -> str:
    """The delimiter that most lines have, or else white space."""

    def filled(delimiter: str) -> int:
        return sum(len(cells) > 1 for _, cells in text.preview(delimiter))

    if len(text.delimiters) == 1:  # The flag, or the file's first line, has named it.
        return text.delimiters[0]
    delimiter = max(text.delimiters, key=filled)
    if 2 * filled(delimiter) <= sum(bool(line.strip(" \t\r\n,;")) for line in text.head):
        return " "
    ends = [cells[:2] for _, cells in text.preview(delimiter)]
    if ending(text.path) == ".tsv":
        return delimiter
    if delimiter == "\t":
        # Tabs that only line up columns come doubled, or mixed with spaces. But where a name
        # between tabs holds a space, tabs alone divide the line.
        ragged = any(len(pair) < 2 or not all(pair) for pair in ends)
        has_spaces = any(" " in "".join(pair) for pair in ends if len(pair) == 2)
        return " " if ragged and not has_spaces else delimiter
    spaced = [cells[:2] for _, cells in text.preview(" ")]
    if _fits_better(spaced, ends, delimiter):
        return " "
    # Nothing shows which it is if every name would hold the delimiter, and none is at both ends.
    could_be_spaced = bool(spaced) and all(
        len(pair) == 2 and all(delimiter in name and all(name.split(delimiter)) for name in pair)
        for pair in spaced
    )
    recur = {pair[0] for pair in ends} & {pair[-1] for pair in ends}
    if could_be_spaced and not recur and ending(text.path) != ".csv":
        raise InputError(
            f"{text.path}: the first edge may join {' and '.join(map(quoted, spaced[0]))}, or "
            f"{' and '.join(map(quoted, ends[0]))}; give --delimiter space for the first reading, "
            f"or --delimiter '{delimiter}' for the second"
        )
    return delimiter


def _fits_better(spaced: list[list[str]], ends: list[list[str]], delimiter: str) -> bool:
    """Whether white space divides the ends, and the delimiter is part of names, as in Lyon,FR.

    Split in the right place, names recur, and some are seen at both ends of edges.
    """
    if len(spaced) != len(ends) or any(len(pair) < 2 for pair in spaced):
        return False
    sources, targets = map(set, zip(*spaced, strict=True))
    names = sources | targets
    if any(name != name.strip(delimiter) for name in names) or sources.isdisjoint(targets):
        return False
    return len(names) < len({name for pair in ends for name in pair})
