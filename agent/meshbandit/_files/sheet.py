"""A grid of cells as text, which is what a table of any format is read from."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from meshbandit._base import InputError
from meshbandit._files.columns import Column, TextColumn
from meshbandit._numerics import Flags, Integers

Row = tuple[int, list[str]]  # The number of the line on which a row starts, and its cells.

HEAD_ROWS = 200  # The delimiter and the header are looked for in this many rows.
BLOCK_ROWS = 512


class Block(NamedTuple):
    """Some consecutive rows, none of them empty, by column."""

    lines: Integers
    columns: list[Column]

    def only(self, kept: Flags) -> "Block":
        return Block(self.lines[kept], [column.only(kept) for column in self.columns])


def filled_rows(rows: Iterable[tuple[int, Iterable[str]]]) -> Iterator[Row]:
    """The rows that are not empty, with neither padding nor trailing empty cells."""
    for line, padded in rows:
        cells = [*map(str.strip, padded)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


class Sheet:
    """Rows whose first few can be looked at before all of them are read, once.

    Only plain text has a choice of delimiters. Other formats have the single delimiter "".
    """

    delimiters: tuple[str, ...] = ("",)

    def __init__(self, path: Path, rows: Iterator[Row], format: str, row_word: str) -> None:
        self.path, self._format, self._row_word = path, format, row_word
        self._head = list(islice(rows, HEAD_ROWS))
        self._rest = rows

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

    def blocks(self, delimiter: str, header: Row, wanted: Sequence[int]) -> Iterator[Block]:
        """The wanted columns of all the rows below the header."""
        return self._blocks_of(self.rows(delimiter), header, wanted)

    def _blocks_of(
        self, rows: Iterator[Row], header: Row, wanted: Sequence[int]
    ) -> Iterator[Block]:
        header_line, width, needed = header[0], len(header[1]), max(wanted) + 1
        below = (row for row in rows if row[0] > header_line)
        while some := list(islice(below, BLOCK_ROWS)):
            for line, cells in some:
                if len(cells) > width:
                    raise self.cell_without_column(line, header_line)
            padded = [cells + [""] * (needed - len(cells)) for _, cells in some]
            columns = list(zip(*padded, strict=False))
            lines = np.array([line for line, _ in some])
            yield Block(lines, [TextColumn(columns[index]) for index in wanted])

    def cell_without_column(self, line: int, header_line: int) -> InputError:
        return InputError(
            f"{self.path}, {self.place(line)}: a cell has no column in the header on "
            f"{self.place(header_line)}; name the column, or put quotes around a name or number "
            "that holds the delimiter"
        )
