"""Splits delimited text into cells.

The csv module reads any text, a row at a time. Arrow is many times as fast, but it takes only
standard CSV whose rows are of one width, so it gets the chunks that are such.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, limits
from meshbandit._inputs.files.columns import Column
from meshbandit._inputs.files.opening import LINE_BYTES, count_lines
from meshbandit._inputs.files.sheet import Block, Row
from meshbandit._stats import Integers


class Splitter:
    """Take each of `chunks` in turn, and give it to `block`, or else to `rows`."""

    def __init__(self, path: Path, chunks: Iterable[bytes], delimiter: str) -> None:
        self.chunks = filter(None, chunks)  # Each has whole lines.
        self.line = 1  # The next one.
        self._path, self._delimiter = path, delimiter
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LINE_BYTES))

    def rows(self, chunk: bytes) -> Iterator[Row]:
        """The chunk's rows. If it ends inside quotes, those of the next chunk follow."""
        unread, first, row_characters = deque(self._lines(chunk)), self.line, 0

        def lines() -> Iterator[str]:
            nonlocal row_characters
            while True:
                if not unread and row_characters <= LINE_BYTES:
                    unread.extend(self._lines(next(self.chunks, b"")))
                if not unread:
                    raise csv.Error("a quote is never closed")
                row_characters += len(unread[0])
                yield unread.popleft()

        reader = csv.reader(lines(), delimiter=self._delimiter, skipinitialspace=True, strict=True)
        try:
            while unread:
                cells = next(reader)
                if len(cells) > limits.COLUMNS:
                    raise self._refusal(
                        f"more than {limits.COLUMNS:,} cells, the limit; delete the columns that "
                        "are not needed"
                    )
                yield self.line, cells
                self.line, row_characters = first + reader.line_num, 0
        except csv.Error:
            raise self._refusal(
                'a quote (") is stray or never closed; put quotes around the whole cell, and write '
                "each quote inside it twice"
            ) from None

    def block(
        self, chunk: bytes, width: int, wanted: Sequence[int], repeating: Collection[int]
    ) -> Block | None:
        """The wanted columns, if the rows are equally long and have no text past `width`."""
        from arro3.core import DataType, Field, Schema
        from arro3.io import read_csv

        if not self._suits_arrow(chunk):
            return None
        first_line = io.BytesIO(chunk.lstrip(b"\n")).readline().decode()
        cells = len(next(csv.reader([first_line], delimiter=self._delimiter)))
        if not width <= cells <= limits.COLUMNS:
            return None
        types = [DataType.null()] * cells  # Such a column is passed over.
        for at in (*wanted, *range(width, cells)):
            types[at] = Column.arrow_type(is_repeating=at in repeating)
        schema, count = Schema([Field("", each) for each in types]), count_lines(chunk)
        try:
            (batch,) = read_csv(
                chunk, schema, has_header=False, delimiter=self._delimiter, batch_size=count
            )
        except Exception:  # Rows of different widths. arro3 has no class of its own for errors.
            return None
        arrays = batch.columns
        if any(surplus.null_count < len(surplus) for surplus in arrays[width:]):
            return None
        lines = self.line + (np.arange(count) if batch.num_rows == count else _row_starts(chunk))
        self.line += count
        return Block(lines, {at: Column.of_arrow(arrays[at]) for at in wanted})

    def _suits_arrow(self, chunk: bytes) -> bool:
        """Arrow knows no runs of spaces, and would let padded or stray quotes pass."""
        if not self._delimiter.isascii():
            return False
        if self._delimiter == " " and any(gap in b"\n" + chunk for gap in (b"\t", b"  ", b"\n ")):
            return False
        if b'"' not in chunk:
            return True
        codes = np.frombuffer(chunk, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        # Quotes open and close by turns. Outside a pair lies the cell's end, or another pair.
        outside = codes[quotes[::2] - 1].tobytes() + codes[1:][quotes[1::2]].tobytes()
        allowed = f'{self._delimiter}\n"'.encode()
        return len(quotes) % 2 == 0 and not outside.translate(None, allowed)

    def _lines(self, chunk: bytes) -> Iterable[str]:
        text = chunk.decode()
        if self._delimiter == " ":
            text = text.replace("\t", " ")
        elif '" ' in text:  # The csv module passes over spaces only before a quoted cell.
            in_cell = f"[^{re.escape(self._delimiter)}\n]"
            text = re.sub(f'(?<!{in_cell}) *("(?:[^"]|"")*+") *(?!{in_cell})', r"\1", text)
        return io.StringIO(text)

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"{self._path}, line {self.line}: {cause}")


def _row_starts(chunk: bytes) -> Integers:
    """How many lines precede each row. Arrow passes over empty lines, and counts none.

    >>> _row_starts(b'a,"b\\nc"\\n\\nd,e\\n').tolist()
    [0, 3]
    """
    codes = np.frombuffer(chunk, np.uint8)
    breaks, quotes = (np.flatnonzero(codes == mark) for mark in b'\n"')
    starts = np.append(0, breaks[:-1] + 1)
    return np.flatnonzero((starts < breaks) & (np.searchsorted(quotes, starts) % 2 == 0))
