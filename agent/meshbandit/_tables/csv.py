"""Rows of text from a delimited file, in the dialects that people and spreadsheets save."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from meshbandit._base import InputError, limits

Row = tuple[int, list[str]]  # The line on which a row starts, and its cells.

DELIMITERS = ("\t", ";", ",", "|")  # A comma comes late: it is also a decimal mark.
HEAD_LINES = 200  # The dialect and the header are looked for in this many lines of text.
LINE_CHARACTERS = 4 * 2**20

_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*', re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_SIGNATURES = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive; save it as CSV",
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ"): "is compressed; unpack it first",
    (b"PAR1\x15",): "is a Parquet file; save it as CSV",
}


def quoted(text: str) -> str:
    """A user's text for a message: short, and with no character that a terminal would obey."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def check_name(name: str, what: str, place: str) -> None:
    """Refuse a name that could not be shown or sent as it stands."""
    if not name:
        raise InputError(f"{place}: the {what} has no name")
    if len(name) > limits.NAME_CHARACTERS:
        raise InputError(
            f"{place}: the {what} name {quoted(name)} is longer than "
            f"{limits.NAME_CHARACTERS} characters"
        )
    if _CONTROL_CHARACTER.search(name):
        raise InputError(
            f"{place}: the {what} name {quoted(name)} holds a line break or a control character"
        )


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a user's file, and turn whatever goes wrong while it is read into an InputError."""
    try:
        file = path.open(encoding=encoding, newline="")
    except LookupError:
        raise InputError(f"--encoding {encoding}: no such text encoding; try cp1252") from None
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except IsADirectoryError:
        raise InputError(f"{path}: is a folder, not a file") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    with file:
        try:
            start = file.buffer.peek(8)  # type: ignore[attr-defined]
            for signatures, cause in _SIGNATURES.items():
                if start.startswith(signatures):
                    raise InputError(f"{path}: {cause}")
            yield file
        except UnicodeError:
            raise not_text(str(path), encoding) from None
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def not_text(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place}: is not {encoding} text; save it as UTF-8, or name its encoding, "
        "as in --encoding cp1252 or --encoding utf-16"
    )


def text_lines(file: TextIO, path: Path) -> Iterator[str]:
    """The file's lines, each of bounded length, without a byte-order mark."""
    number = 0
    try:
        for number, line in enumerate(iter(partial(file.readline, LINE_CHARACTERS), ""), 1):
            if "\0" in line:
                raise not_text(f"{path}, line {number}", file.encoding)
            if len(line) == LINE_CHARACTERS:
                raise InputError(f"{path}, line {number}: longer than {len(line):,} characters")
            yield line.lstrip("\ufeff")
    except UnicodeDecodeError as error:
        # Text is decoded a block at a time, so the bad byte lies some lines past the last one read.
        number += 1 + error.object.count(b"\n", 0, error.start)
        raise not_text(f"{path}, line {number}", file.encoding) from None


def split_rows(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[Row]:
    """The rows that are not empty, with neither padding nor trailing empty cells."""
    if delimiter == " ":
        lines = (line.replace("\t", " ") for line in lines)
    # The strict reader notices a quote that swallows rows, but also refuses `"a" ,b`.
    padding = re.compile(rf'(?<!")((?:"")*") +(?={re.escape(delimiter)}|[\r\n]|$)')
    reader = csv.reader(
        (padding.sub(r"\1", line) if '" ' in line else line for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for raw in reader:
            cells = [*map(str.strip, raw)]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'{path}, line {line}: a quote (") is stray or never closed, or a cell is too long '
            f"({error})"
        ) from None


class Sheet:
    """A file whose first lines can be tried with each delimiter before all of it is read, once."""

    def __init__(self, lines: Iterator[str], path: Path) -> None:
        self.path = path
        self.head: list[str] = []
        filled = characters = 0
        for line in islice(lines, 1_000 * HEAD_LINES):
            self.head.append(line)
            filled += not line.isspace()
            characters += len(line)
            if filled == HEAD_LINES or characters > LINE_CHARACTERS:
                break
        self._rest = lines
        self.delimiters: tuple[str, ...] = DELIMITERS
        if self.head and (declared := _DECLARED_DELIMITER.fullmatch(self.head[0].rstrip("\r\n"))):
            self.delimiters = (declared[1],)
            self.head[0] = "\n"

    def preview(self, delimiter: str) -> list[Row]:
        """The first rows, as far as they can be split with this delimiter."""
        rows: list[Row] = []
        with suppress(InputError):
            rows.extend(split_rows(self.head, delimiter, self.path))
        return rows

    def rows(self, delimiter: str, after_line: int = 0) -> Iterator[Row]:
        rows = split_rows(chain(self.head, self._rest), delimiter, self.path)
        for row in rows:
            if row[0] > after_line:
                return chain([row], rows)
        return iter(())


@contextmanager
def open_sheet(path: Path, encoding: str) -> Iterator[Sheet]:
    with open_text(path, encoding) as file:
        yield Sheet(text_lines(file, path), path)
