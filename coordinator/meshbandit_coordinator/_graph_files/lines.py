"""What edge lists, adjacency lists and matrices share: comments, and splitting lines into cells."""

import re
from collections.abc import Iterator
from itertools import starmap

from meshbandit._base import InputError, counted, listing, quoted
from meshbandit._inputs.files import DelimitedText, Reading, Row, ending
from meshbandit_coordinator._graph_files.graph_file import GraphFile
from meshbandit_coordinator._graph_files.parsed import ParsedGraph

_DIRECTED = re.compile(r"[#%]\s*directed[\s,;]*", re.IGNORECASE)
# A remark after the edge, or the dictionary of attributes that networkx writes there.
_TAIL = re.compile(r"""\s#\s[^"#]*$|(?<=[\s,;])\{['"].*""")
_WEIGHT = re.compile(r"""[{ ]['"]+weight['"]+: (?:np\.\w+\()?([-+.\de]+)""", re.IGNORECASE)
_TUPLE = re.compile(r"\((?:[^()]|\([^()]*\))*\)")  # As networkx writes the nodes of a grid.
_TUPLE_AS_END = re.compile(r'(?!.*")(?: *\(|[^\s,;|]+ \([^\t]*\)(?: [-\d.e]+)? *$)')
_SHOWN_COMMENTS = 3


class GraphLines:
    """A graph file's rows of cells, without its comments. One of them may say `directed`."""

    def __init__(self, file: GraphFile, parsed: ParsedGraph) -> None:
        self._parsed, reading = parsed, parsed.reading
        self.comments = 0  # So far.
        self.weights: dict[int, str] = {}  # By line, those in networkx's dictionaries.
        self._shown: list[str] = []
        text = DelimitedText(file.path, self._uncommented(file), file.delimiter)
        self.delimiter = _delimiter(text)
        self.rows = self._rows(text, reading)
        reading.format += f" in {text.format(self.delimiter)}"

    def _rows(self, text: DelimitedText, reading: Reading) -> Iterator[Row]:
        yield from text.rows(self.delimiter)
        if self.comments:
            more = " and more" if self.comments > _SHOWN_COMMENTS else ""
            reading.skipped.append(
                f"{counted(self.comments, 'comment')}: {listing(self._shown)}{more}"
            )

    def _uncommented(self, file: GraphFile) -> Iterator[bytes]:
        first = 1
        for chunk in file.chunks:
            lines = chunk.decode().split("\n")
            yield "\n".join(starmap(self._cleaned, enumerate(lines, first))).encode()
            first += len(lines) - 1

    def _cleaned(self, number: int, line: str) -> str:
        """Blank out a comment, and put quotes around tuples."""
        if line.lstrip().startswith(("#", "%")):
            self._parsed.directed |= bool(_DIRECTED.fullmatch(line.strip()))
            self.comments += 1
            if self.comments <= _SHOWN_COMMENTS:
                self._shown.append(f"line {number} {quoted(line.strip())}")
            return ""
        if "{" in line and (weight := _WEIGHT.search(line)):
            self.weights[number] = weight[1]
        text = _TAIL.sub("", line) if "#" in line or "{" in line else line
        return _quote_tuples(text) if "(" in text and _TUPLE_AS_END.match(text) else text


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
    if 2 * filled(delimiter) <= sum(bool(line.strip(b" \t,;")) for line in text.head.splitlines()):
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
