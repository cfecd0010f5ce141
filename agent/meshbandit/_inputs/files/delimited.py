"""Delimited text, in the dialects that people and spreadsheets save. Arrow parses all of it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from meshbandit._base import InputError, limits
from meshbandit._inputs.files.columns import Column
from meshbandit._inputs.files.opening import LINE_BYTES, check_unpacked_size
from meshbandit._inputs.files.rectangles import rectangles, stray_quote
from meshbandit._inputs.files.sheet import HEAD_ROWS, Block, Row, Sheet, filled_rows
from meshbandit._stats import Integers

if TYPE_CHECKING:
    from arro3.core import Array

# In order of preference. A comma comes late, as it is also a decimal mark.
DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "white space"}

_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\n])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_HEAD = re.compile(rb"(?:\s*+[^\n]+\n){0,%d}" % HEAD_ROWS)
_UNIT_SEPARATOR = b"\x1f"  # It stands in for a delimiter of several bytes, as Arrow takes only one.


def _mark(delimiter: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter.lower(), delimiter)
    if len(mark) != 1 or mark in '"\r\n\0':
        raise InputError(f"--delimiter {delimiter!r}: give one character, or tab, or space")
    return mark


class DelimitedText(Sheet):
    """Chunks of text, whose first few lines can be tried with each delimiter."""

    def __init__(
        self, path: Path, chunks: Iterator[bytes], delimiter: str | None, *, spaces: bool = False
    ) -> None:
        """`delimiter` is the flag. Without it, `spaces` makes white space one of those tried."""
        super().__init__(path, iter(()), "text", "line")
        start = self.head = b""
        for chunk in chunks:
            start += chunk
            self.head = match[0] if (match := _HEAD.match(start)) else b""
            if start[len(self.head) :].strip() or len(start) > LINE_BYTES:
                break
        self._chunks = chain([start[len(self.head) :]], chunks)
        self._previews: dict[str, list[Row]] = {}
        self.delimiters = tuple(each for each in DELIMITERS if spaces or each != " ")
        if declared := _DECLARED_DELIMITER.match(text := self.head.decode()):
            self.delimiters, self.head = (declared[1],), text[declared.end() :].encode()
        if delimiter is not None:
            self.delimiters = (_mark(delimiter),)

    def format(self, delimiter: str) -> str:
        return f"text split by {DELIMITERS.get(delimiter, repr(delimiter))}"

    def preview(self, delimiter: str) -> list[Row]:
        if delimiter not in self._previews:
            self._previews[delimiter] = []
            with suppress(InputError):
                self._previews[delimiter].extend(self._rows([self.head], delimiter))
        return list(self._previews[delimiter])

    def rows(self, delimiter: str) -> Iterator[Row]:
        return self._rows(chain([self.head], self._chunks), delimiter)

    def _rows(self, chunks: Iterable[bytes], delimiter: str) -> Iterator[Row]:
        for lines, arrays in self._parse(chunks, delimiter, 2, ()):
            columns = ([text or "" for text in array.to_pylist()] for array in arrays)
            yield from filled_rows(zip(lines.tolist(), zip(*columns, strict=True), strict=True))

    def _blocks(
        self, delimiter: str, header: Row, wanted: Sequence[int], names: Collection[int]
    ) -> Iterator[Block]:
        from arro3.core import DataType

        titles = sum(line <= header[0] for line, _ in self.preview(delimiter))
        check_unpacked_size(self.path, None, limits.TABLE_ROWS, other_lines=titles)
        chunks, width = chain([self.head], self._chunks), len(header[1])
        for lines, arrays in self._parse(chunks, delimiter, width, names):
            if above := int(np.count_nonzero(lines <= header[0])):
                if not len(lines := lines[above:]):
                    continue
                # The casts take the header's words out of the dictionaries.
                arrays = [
                    each.slice(above).cast(DataType.string()).cast(each.type) for each in arrays
                ]
            for surplus in (each for each in arrays[width:] if each.null_count < len(each)):
                self.long_lines += lines[~Column([surplus]).labels.rows_with([""])][:1].tolist()
            yield Block(lines, {at: Column.of_arrow(arrays[at]) for at in wanted})

    def _parse(
        self, chunks: Iterable[bytes], delimiter: str, least_width: int, names: Collection[int]
    ) -> Iterator[tuple[Integers, list["Array"]]]:
        """Some rows at a time: their lines and columns. Those of `names` are dictionaries."""
        from arro3.core import DataType, Field, Schema
        from arro3.io import read_csv

        mark = delimiter.encode(errors="surrogatepass")
        if len(mark) > 1:
            spelled, mark = mark, _UNIT_SEPARATOR
            chunks = (chunk.replace(spelled, _UNIT_SEPARATOR) for chunk in chunks)
        plain, dictionary = (
            DataType.string(),
            DataType.dictionary(DataType.int32(), DataType.string()),
        )
        for text, width, lines in rectangles(chunks, mark, least_width, self.path):
            schema = Schema(
                [Field("", dictionary if at in names else plain) for at in range(width)]
            )
            try:
                (rows,) = read_csv(
                    text, schema, has_header=False, delimiter=mark.decode(), batch_size=len(lines)
                )
                is_sound = rows.num_rows == len(lines)
            except Exception:  # arro3 has no class of its own for errors.
                is_sound = False
            if not is_sound:
                raise stray_quote(self.path, lines[0])
            yield lines, rows.columns
