"""The cells of one column, in two forms: as strings, and as places in the bytes of a file.

Making a string of every cell would take most of the time that a large table needs. So readers ask
a column only for its distinct cells, or for all of them joined, and numpy answers from the bytes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshbandit._numerics import Flags, Integers

_LONGEST_CELL_BYTES = 256
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)  # Masks.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: a product's top bits are well mixed.


class Distinct(NamedTuple):
    """A column's texts in order of first appearance. A text may be listed more than once."""

    texts: list[str]
    first_rows: list[int]
    of_rows: Integers  # For each row, the position of its text.


class Column(ABC):
    """Some consecutive cells of one column. They may be padded with spaces."""

    @abstractmethod
    def __getitem__(self, row: int) -> str: ...

    @abstractmethod
    def only(self, kept: Flags) -> "Column": ...

    @abstractmethod
    def joined(self) -> str:
        """All the cells, each followed by a line break."""

    @property
    @abstractmethod
    def distinct(self) -> Distinct: ...


class TextColumn(Column):
    """A column that is held as strings."""

    def __init__(self, cells: Sequence[str]) -> None:
        self._cells = cells

    def __getitem__(self, row: int) -> str:
        return self._cells[row]

    def only(self, kept: Flags) -> Column:
        return TextColumn(list(compress(self._cells, kept.tolist())))

    def joined(self) -> str:
        return "\n".join([*self._cells, ""])

    @cached_property
    def distinct(self) -> Distinct:
        first: dict[str, int] = {}
        rows = map(first.setdefault, self._cells, range(len(self._cells)))
        return _distinct(self, np.fromiter(rows, np.int64, len(self._cells)))


class PackedColumn(Column):
    """A column that is held as the places of its cells in some UTF-8 text."""

    def __init__(self, text: bytes, starts: Integers, ends: Integers) -> None:
        """`text` holds no zero, and goes on for `_LONGEST_CELL_BYTES` past the last cell."""
        self._text, self._starts, self._ends = text, starts, ends

    def __getitem__(self, row: int) -> str:
        return self._text[self._starts[row] : self._ends[row]].decode()

    def only(self, kept: Flags) -> Column:
        return PackedColumn(self._text, self._starts[kept], self._ends[kept])

    def joined(self) -> str:
        breaks = np.full(len(self._starts), ord("\n"), "<u8")
        return np.column_stack([*self._words(), breaks]).tobytes().translate(None, b"\0").decode()

    @cached_property
    def distinct(self) -> Distinct:
        words, rows = self._words(), np.arange(len(self._starts))
        hashes = np.zeros(len(rows), np.uint64)
        for word in words:
            hashes = (hashes ^ (hashes >> 29) ^ word) * _MIXER
        slots = (hashes >> 48).astype(np.int64)
        first = np.full(2**16, len(rows))
        np.minimum.at(first, slots, rows)
        like = first[slots]
        for word in words:  # A cell that only shares its slot with an earlier one stands alone.
            like = np.where(word[like] == word, like, rows)
        return _distinct(self, like)

    def _words(self) -> list[NDArray[np.uint64]]:
        """Every cell's first eight bytes, its second eight, and so on, filled up with zeros."""
        at_each_byte: NDArray[np.uint64] = np.ndarray(len(self._text) - 7, "<u8", self._text, 0, 1)
        lengths = self._ends - self._starts
        return [
            at_each_byte[self._starts + done] & _FIRST_BYTES.take(lengths - done, mode="clip")
            for done in range(0, int(lengths.max(initial=0)), 8)
        ]


def _distinct(column: Column, like: Integers) -> Distinct:
    """`like` gives for each row the first that has the same text."""
    first_rows = np.flatnonzero(like == np.arange(len(like)))
    positions = np.empty(len(like), np.int64)
    positions[first_rows] = np.arange(len(first_rows))
    rows = first_rows.tolist()
    return Distinct([column[row] for row in rows], rows, positions[like])


def split_plain(
    lines: str, delimiter: str, width: int, wanted: Sequence[int]
) -> list[Column] | None:
    """The wanted columns of whole lines, or None if they need the csv module, which is slower.

    They do not if each line has `width` cells, none is empty, and no quote hides anything.

    >>> [column.joined() for column in split_plain('"a",x,1\\nb,y,0\\n', ",", 3, [0, 2])]
    ['a\\nb\\n', '1\\n0\\n']
    >>> split_plain('"a,x",1\\n', ",", 3, [0, 2]) is None
    True
    """
    try:
        text = lines.encode()
    except UnicodeEncodeError:
        return None
    if delimiter not in "\t;,|" or not text.endswith(b"\n") or "\ufeff" in lines or b"\0" in text:
        return None
    codes = np.frombuffer(text, np.uint8)
    is_break = codes == ord("\n")
    ends = np.flatnonzero(is_break | (codes == ord(delimiter)))
    line_ends = ends[width - 1 :: width]
    if len(ends) != width * np.count_nonzero(is_break) or not is_break[line_ends].all():
        return None
    starts = np.concatenate(([0], ends[:-1] + 1))
    if b"\r" in text:
        has_return = codes[line_ends - 1] == ord("\r")
        if np.count_nonzero(has_return) != np.count_nonzero(codes == ord("\r")):
            return None
        line_ends -= has_return
    if b'"' in text:
        is_quote = codes == ord('"')
        is_quoted = is_quote[starts] & is_quote[ends - 1] & (ends - starts > 1)
        if 2 * np.count_nonzero(is_quoted) != np.count_nonzero(is_quote):
            return None
        starts, ends = starts + is_quoted, ends - is_quoted
    places = [(starts[index::width].copy(), ends[index::width].copy()) for index in wanted]
    if any((end - start).max() > _LONGEST_CELL_BYTES for start, end in places):
        return None
    padded = text + b"\n" * _LONGEST_CELL_BYTES
    columns: list[Column] = [PackedColumn(padded, *place) for place in places]
    return columns if all(map(str.strip, columns[0].distinct.texts)) else None
