"""Makes delimited text fit for Arrow, which takes only rows of one width and counts no lines."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from meshbandit._base import InputError, limits
from meshbandit._inputs.files.opening import LINE_BYTES
from meshbandit._stats import Flags, Integers

_BREAK, _QUOTE = b'\n"'
_QUOTED_CELL = b'("(?:[^"]|"")*+")'
_MOST_CELLS = 2**22  # Of one rectangle, so that one long row cannot widen a great many short ones.


class Rectangle(NamedTuple):
    """Standard CSV whose rows all have `width` cells, and the line on which each row starts."""

    text: bytes
    width: int
    lines: Integers


def rectangles(
    chunks: Iterable[bytes], mark: bytes, least_width: int, path: Path
) -> Iterator[Rectangle]:
    """The rows in chunks of whole lines. Those before a stray quote come before its refusal."""
    line, rest = 1, b""
    for chunk in chunks:
        if not (text := _without_padding(rest + chunk, mark)):
            continue
        starts, widths, is_complete = _shape(text, mark[0])
        rest = b"" if is_complete else text.split(b"\n", starts[-1])[-1]
        for row in np.flatnonzero(widths > limits.COLUMNS)[:1]:
            raise InputError(
                f"{path}, line {line + starts[row]}: more than {limits.COLUMNS:,} cells, the "
                "limit; delete the columns that are not needed"
            )
        yield from _filled_up(text.removesuffix(rest), line + starts, widths, mark[0], least_width)
        line += int(starts[-1])
        if len(rest) > LINE_BYTES:
            break
    if rest:
        raise stray_quote(path, line)


def stray_quote(path: Path, line: int) -> InputError:
    return InputError(
        f'{path}, line {line}: a quote (") is stray or never closed; put quotes around the whole '
        "cell, and write each quote inside it twice"
    )


def _without_padding(text: bytes, mark: bytes) -> bytes:
    """Arrow knows no spaces around quotes, and would split at each space of a run."""
    if mark == b" ":
        return re.sub(b"(?<![^ \n])(?:%s| +)" % _QUOTED_CELL, rb"\1", text.replace(b"\t", b" "))
    if b'"' in text and b" " in text and (b' "' in text or b'" ' in text):
        in_cell = b"[^%s\n]" % re.escape(mark)
        return re.sub(b"(?<!%s) *%s *(?!%s)" % (in_cell, _QUOTED_CELL, in_cell), rb"\1", text)
    return text


def _shape(text: bytes, mark: int) -> tuple[Integers, Integers, bool]:
    """How many lines precede each row and the end, each row's width, and whether the last ends.

    >>> _shape(b'a,"b,\\nc"\\nd\\n"e\\n', ord(","))
    (array([0, 2, 3]), array([2, 1]), False)
    """
    outline = text.translate(None, bytes(set(range(256)) - {mark, _BREAK, _QUOTE}))
    edges = outline.translate(None, b'"') if b'"' in outline else outline
    is_break, quotes = np.frombuffer(edges, np.uint8) == _BREAK, len(outline) - len(edges)
    if not quotes or (quotes == 2 * outline.count(b'""') and _are_around_cells(text, mark, quotes)):
        ends = np.flatnonzero(is_break)
        return np.arange(len(ends) + 1), np.diff(ends, prepend=-1), True
    divides = ~_are_quoted(text, mark)
    widths = np.diff(np.flatnonzero(is_break[divides]), prepend=-1)
    return np.append(0, np.flatnonzero(divides[is_break]) + 1), widths, bool(divides[-1])


def _are_around_cells(text: bytes, mark: int, quotes: int) -> bool:
    """Whether half of the quotes follow a delimiter or line break, and half precede one."""
    codes = np.frombuffer(b"\n" + text, np.uint8)
    is_edge, is_quote = (codes == mark) | (codes == _BREAK), codes == _QUOTE
    sides = is_edge[:-1] & is_quote[1:], is_quote[:-1] & is_edge[1:]
    return all(2 * np.count_nonzero(side) == quotes for side in sides)


def _are_quoted(text: bytes, mark: int) -> Flags:
    """For each delimiter and line break, whether it is inside quotes.

    A quote opens a cell only at its start, so 12" is plain text. A quote that closes a cell before
    its end has probably swallowed rows, and all that follows it counts as quoted.
    """
    codes = np.frombuffer(text.replace(b'""', b""), np.uint8)
    is_edge = (codes == mark) | (codes == _BREAK)
    quotes = np.flatnonzero(codes == _QUOTE)
    is_first = is_edge[quotes - 1]  # Index -1 is the line break that ends the text.
    # A quote after an edge opens a cell or closes it. After any other quote, no cell is open.
    firsts = np.cumsum(is_first)
    is_open = (firsts - np.maximum.accumulate(firsts * ~is_first)) % 2 == 1
    edges = np.flatnonzero(is_edge)
    between = np.diff(np.searchsorted(edges, quotes), prepend=0, append=len(edges))
    closes_early = np.append(False, is_open)[:-1] & ~is_edge[quotes + 1]
    is_open |= np.logical_or.accumulate(closes_early)
    return np.repeat(np.append(False, is_open), between)


def _filled_up(
    text: bytes, lines: Integers, widths: Integers, mark: int, least_width: int
) -> Iterator[Rectangle]:
    """Add empty cells to the short rows. `lines` also has the line that follows the last row."""
    width = int(widths.max(initial=least_width))
    if (widths < width).any():
        codes = np.frombuffer(text, np.uint8)
        starts = np.append(0, np.flatnonzero(codes == _BREAK) + 1)[lines - lines[0]]
        if len(widths) * width > _MOST_CELLS:
            half = len(widths) // 2
            above, below = text[: starts[half]], text[starts[half] :]
            yield from _filled_up(above, lines[: half + 1], widths[:half], mark, least_width)
            yield from _filled_up(below, lines[half:], widths[half:], mark, least_width)
            return
        is_row = np.diff(starts) > 1  # Arrow passes over an empty line.
        gaps = np.repeat(starts[1:][is_row] - 1, width - widths[is_row])
        text, lines = np.insert(codes, gaps, mark).tobytes(), lines[np.append(is_row, True)]
    if len(lines) > 1:
        yield Rectangle(text, width, lines[:-1])
