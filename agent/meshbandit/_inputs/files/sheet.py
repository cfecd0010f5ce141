"""A grid of cells as text, which is what a table of any format is read from."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from meshbandit._base import InputError, limits
from meshbandit._inputs.files.columns import Column
from meshbandit._stats import Flags, Integers

Row = tuple[int, list[str]]  # The number of the line on which a row starts, and its cells.

HEAD_ROWS = 200  # The delimiter and the header are looked for in this many rows.
_BLOCK_CELLS = 2**16
_MOST_COLUMNS_AT_THE_LIMIT = 4  # Those of counts. A table with fewer rows may have more.


class Block(NamedTuple):
    """Some rows, by the index of each column in the header."""

    lines: Integers
    columns: dict[int, Column]

    def take(self, rows: Integers) -> "Block":
        return Block(self.lines[rows], {at: each.take(rows) for at, each in self.columns.items()})

    def only(self, kept: Flags) -> "Block":
        return self if kept.all() else self.take(np.flatnonzero(kept))


def column_of(rows: Iterable[Row], column: int) -> list[str]:
    """The cells of a column, with "" for each row that is too short."""
    return [cells[column] if column < len(cells) else "" for _, cells in rows]


def filled_rows(rows: Iterable[tuple[int, Iterable[str]]]) -> Iterator[Row]:
    """The rows that are not empty, with neither padding nor trailing empty cells."""
    for line, padded in rows:
        cells = [*map(str.strip, padded)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


class InputSheet:
    """Rows whose first few can be looked at before all of them are read, once.

    Only plain text has a choice of delimiters. Other formats have the single delimiter "".
    """

    delimiters: tuple[str, ...] = ("",)
    hidden: frozenset[int] = frozenset()  # The columns that a workbook does not show.

    def __init__(self, path: Path, rows: Iterator[Row], format: str, row_word: str) -> None:
        self.path, self._format, self._row_word = path, format, row_word
        self._head = list(islice(rows, HEAD_ROWS))
        self._rest = rows
        self.long_lines: list[int] = []  # Some with more cells than columns, the first among them.

    def format(self, delimiter: str) -> str:
        return self._format

    def place(self, line: int) -> str:
        """What a message calls this row. Row 0 is a header that the format keeps apart."""
        return f"{self._row_word} {line}" if line else "the header"

    def preview(self, delimiter: str) -> list[Row]:
        """The first rows, as far as they can be split with this delimiter."""
        return self._head

    def rows(self, delimiter: str) -> Iterator[Row]:
        return chain(self._head, self._rest)

    def read(
        self, delimiter: str, header: Row, wanted: Sequence[int], repeating: Collection[int]
    ) -> Block:
        """The wanted columns of the rows below the header. `repeating` have few values."""
        lines = array("i")  # It grows in place, where joining parts would take twice the memory.
        parts: dict[int, list[Column]] = {at: [] for at in wanted}
        for block in self._blocks(delimiter, header, wanted, repeating):
            lines.frombytes(np.asarray(block.lines, np.intc).data.cast("B"))
            for at, column in block.columns.items():
                parts[at].append(column)
            rows = len(lines)
            if rows > limits.TABLE_ROWS:
                raise InputError(f"{self.path}: more than {limits.TABLE_ROWS:,} rows, the limit")
            if rows * len(wanted) > limits.TABLE_ROWS * _MOST_COLUMNS_AT_THE_LIMIT:
                raise InputError(
                    f"{self.path}: more than {limits.TABLE_ROWS * _MOST_COLUMNS_AT_THE_LIMIT:,} "
                    "cells, the limit; leave out columns with --ignore"
                )
        if not lines:
            raise InputError(
                f"{self.path}: there are no rows below the header on {self.place(header[0])}"
            )
        return Block(np.asarray(lines), {at: Column.joined(parts.pop(at)) for at in wanted})

    def _blocks(
        self, delimiter: str, header: Row, wanted: Sequence[int], repeating: Collection[int]
    ) -> Iterator[Block]:
        return self._blocks_of(self.rows(delimiter), header, wanted, repeating)

    def _blocks_of(
        self, rows: Iterable[Row], header: Row, wanted: Sequence[int], repeating: Collection[int]
    ) -> Iterator[Block]:
        width = len(header[1])
        below = (row for row in rows if row[0] > header[0])
        while some := list(islice(below, _BLOCK_CELLS // width + 1)):
            self.long_lines += [line for line, cells in some if len(cells) > width][:1]
            columns = {
                at: Column.of(column_of(some, at), is_repeating=at in repeating) for at in wanted
            }
            yield Block(np.array([line for line, _ in some]), columns)

    def cell_without_column(self, line: int, header_line: int) -> InputError:
        return InputError(
            f"{self.path}, {self.place(line)}: a cell has no column in the header on "
            f"{self.place(header_line)}; name the column, or put quotes around a name or number "
            "that holds the delimiter"
        )
