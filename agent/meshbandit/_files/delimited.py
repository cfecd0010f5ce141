"""Rows of text from a delimited file, in the dialects that people and spreadsheets save."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from meshbandit._base import InputError, limits
from meshbandit._files.columns import parse_even
from meshbandit._files.opening import LINE_CHARACTERS, check_unpacked_size, text_lines
from meshbandit._files.sheet import HEAD_ROWS, Block, Row, Sheet, filled_rows

# In order of preference. A comma comes late, as it is also a decimal mark.
DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "white space"}

_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*', re.IGNORECASE)
_CHUNK_CHARACTERS = 2**20


def _mark(delimiter: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter.lower(), delimiter)
    if len(mark) != 1 or mark in '"\r\n\0':
        raise InputError(f"--delimiter {delimiter!r}: give one character, or tab, or space")
    return mark


class DelimitedText(Sheet):
    """Lines of text, whose first few can be tried with each delimiter."""

    def __init__(
        self,
        path: Path,
        lines: Iterator[str],
        delimiter: str | None = None,
        *,
        spaces: bool = False,
    ) -> None:
        """`delimiter` is the flag. Without it, `spaces` makes white space one of those tried."""
        super().__init__(path, iter(()), "text", "line")
        self.head: list[str] = []
        filled = characters = 0
        for line in islice(lines, 1_000 * HEAD_ROWS):
            self.head.append(line)
            filled += not line.isspace()
            characters += len(line)
            if filled == HEAD_ROWS or characters > LINE_CHARACTERS:
                break
        self._lines = lines
        self.delimiters = tuple(each for each in DELIMITERS if spaces or each != " ")
        if self.head and (declared := _DECLARED_DELIMITER.fullmatch(self.head[0].rstrip("\r\n"))):
            self.delimiters = (declared[1],)
            self.head[0] = "\n"
        if delimiter is not None:
            self.delimiters = (_mark(delimiter),)

    def format(self, delimiter: str) -> str:
        return f"text split by {DELIMITERS.get(delimiter, repr(delimiter))}"

    def preview(self, delimiter: str) -> list[Row]:
        rows: list[Row] = []
        with suppress(InputError):
            rows.extend(filled_rows(_Splitter(self.path, self.head, delimiter)))
        return rows

    def rows(self, delimiter: str) -> Iterator[Row]:
        return filled_rows(_Splitter(self.path, chain(self.head, self._lines), delimiter))


class DelimitedFile(DelimitedText):
    """A table as text, which Arrow parses in chunks.

    Arrow takes only rows that have a cell for each column. So the csv module splits the first
    lines, where the header is not yet known, and any chunk that has a note or a short or empty row.
    """

    def __init__(self, path: Path, file: TextIO, delimiter: str | None, *, spaces: bool) -> None:
        super().__init__(path, text_lines(file, path), delimiter, spaces=spaces)
        self._file = file

    def _blocks(self, delimiter: str, header: Row, wanted: Sequence[int]) -> Iterator[Block]:
        titles = sum(line <= header[0] for line, _ in self.preview(delimiter))
        check_unpacked_size(self.path, None, limits.TABLE_ROWS, other_lines=titles)
        first, chunk = 1, "".join(self.head)
        while chunk:
            is_plain = first > header[0] and _is_plain(chunk, delimiter)
            if is_plain and (columns := parse_even(chunk, delimiter, len(header[1]))):
                lines = np.arange(first, first + len(columns[0]))
                yield Block(lines, {at: columns[at] for at in wanted})
                first += len(lines)
            else:
                own = io.StringIO(chunk, newline="").readlines()
                # A quoted cell may run on past the end of the chunk.
                text = text_lines(self._file, self.path, first=first, already_read=own)
                splitter = _Splitter(self.path, text, delimiter, first, len(own))
                yield from self._blocks_of(filled_rows(splitter), header, wanted)
                first = splitter.line
            chunk = self._file.read(_CHUNK_CHARACTERS) + self._file.readline(LINE_CHARACTERS)


def _is_plain(chunk: str, delimiter: str) -> bool:
    """Whether the text is CSV as its standard has it, with no white space to skip."""
    is_padded = delimiter == " " or (" " in chunk and ' "' in chunk)
    has_marks = "\0" in chunk or "\ufeff" in chunk
    return delimiter.isascii() and not is_padded and not has_marks and len(chunk) < LINE_CHARACTERS


class _Splitter:
    """Splits lines with the csv module, and knows on which line the next row starts."""

    def __init__(
        self, path: Path, lines: Iterable[str], delimiter: str, first: int = 1, enough: int = 0
    ) -> None:
        """It stops with the row that holds the last of `enough` lines, if that is given."""
        if delimiter == " ":
            lines = (line.replace("\t", " ") for line in lines)
        # The strict reader notices a quote that swallows rows, but also refuses `"a" ,b`.
        padding = re.compile(rf'(?<!")((?:"")*") +(?={re.escape(delimiter)}|[\r\n]|$)')
        self._reader = csv.reader(
            (padding.sub(r"\1", line) if '" ' in line else line for line in lines),
            delimiter=delimiter,
            skipinitialspace=True,
            strict=True,
        )
        self._path, self._first, self._enough = path, first, enough
        self.line = first

    def __iter__(self) -> Iterator[Row]:
        try:
            for cells in self._reader:
                yield self.line, cells
                self.line = self._first + self._reader.line_num
                if 0 < self._enough <= self._reader.line_num:
                    return
        except csv.Error as error:
            raise InputError(
                f'{self._path}, line {self.line}: a quote (") is stray or never closed, or a cell '
                f"is too long ({error})"
            ) from None
