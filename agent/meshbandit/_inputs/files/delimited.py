"""Delimited text, in the dialects that people and spreadsheets save."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from meshbandit._base import InputError, limits
from meshbandit._inputs.files.opening import LINE_BYTES, check_unpacked_size
from meshbandit._inputs.files.sheet import HEAD_ROWS, Block, InputSheet, Row, filled_rows
from meshbandit._inputs.files.splitting import Splitter

# In order of preference. A comma comes late, as it is also a decimal mark.
DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "white space"}

_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\n])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_HEAD = re.compile(rb"(?:\s*+[^\n]+\n){0,%d}" % HEAD_ROWS)


def _mark(delimiter: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter.lower(), delimiter)
    if len(mark) != 1 or mark in '"\r\n\0':
        raise InputError(f"--delimiter {delimiter!r}: give one character, or tab, or space")
    return mark


class DelimitedText(InputSheet):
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
        text = Splitter(self.path, chunks, delimiter)
        return filled_rows(chain.from_iterable(map(text.rows, text.chunks)))

    def _blocks(
        self, delimiter: str, header: Row, wanted: Sequence[int], repeating: Collection[int]
    ) -> Iterator[Block]:
        titles = sum(line <= header[0] for line, _ in self.preview(delimiter))
        check_unpacked_size(self.path, None, limits.TABLE_ROWS, other_lines=titles)
        text = Splitter(self.path, chain([self.head], self._chunks), delimiter)
        for chunk in text.chunks:
            is_below = text.line > header[0]
            if is_below and (block := text.block(chunk, len(header[1]), wanted, repeating)):
                yield block
            else:
                yield from self._blocks_of(filled_rows(text.rows(chunk)), header, wanted, repeating)
