"""Opens a table in the format that its ending names. Libraries read all but plain text."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from meshbandit._base import InputError, limits
from meshbandit._inputs.files.columns import Column
from meshbandit._inputs.files.delimited import DelimitedText
from meshbandit._inputs.files.libraries import as_text, blaming_the_file, guarded, library, seekable
from meshbandit._inputs.files.opening import check_unpacked_size, ending, text_chunks, whole_text
from meshbandit._inputs.files.sheet import HEAD_ROWS, Block, InputSheet, Row, filled_rows
from meshbandit._inputs.files.workbooks import open_worksheet

_EXCEL = (".xlsx", ".xlsm")
_ARROW = {".parquet": "parquet", ".pq": "parquet", ".feather": "feather", ".arrow": "feather"}
_JSON_LINES = (".jsonl", ".ndjson")
_NOT_READ = (".ods", ".xlsb", ".numbers")
_ARROW_BATCH_CELLS = 2**16


@contextmanager
def open_sheet(
    path: Path,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
) -> Iterator[InputSheet]:
    """Every cell comes as text. A format's own numbers are written with the mark `decimal`."""
    suffix, mark = ending(path), decimal or "."
    if sheet is not None and suffix not in _EXCEL:
        raise InputError(f"{path}: --sheet is for a workbook with the ending .xlsx")
    if suffix in _NOT_READ:
        raise InputError(f"{path}: {suffix} files are not read; save it as .xlsx or CSV")
    if suffix in _EXCEL:
        with open_worksheet(path, sheet, mark) as worksheet:
            yield worksheet
    elif suffix in _ARROW:
        yield _ArrowSheet(path, _ARROW[suffix], mark)
    elif suffix == ".json":
        yield _json_records(path, encoding, mark)
    elif suffix in _JSON_LINES:
        yield _json_lines(path, encoding, mark)
    else:
        with closing(text_chunks(path, encoding)) as chunks:
            yield DelimitedText(path, chunks, delimiter, spaces=suffix not in (".csv", ".tsv"))


class _ArrowSheet(InputSheet):
    """A Parquet or Feather file. Only its first rows and the wanted columns are ever unpacked."""

    def __init__(self, path: Path, kind: str, mark: str) -> None:
        source, self._mark, format = seekable(path), mark, kind.capitalize()
        self._arrow = library("pyarrow", "parquet", path)
        datasets = library("pyarrow.dataset", "parquet", path)
        with blaming_the_file(path, format):
            reader = datasets.ParquetFileFormat if kind == "parquet" else datasets.IpcFileFormat
            opened = self._arrow.OSFile(str(source)) if isinstance(source, Path) else source
            self._file = reader().make_fragment(opened)
            if self._file.count_rows() > limits.TABLE_ROWS:
                raise InputError(f"{path}: more than {limits.TABLE_ROWS:,} rows, the limit")
            schema = self._file.physical_schema
            # pandas stores a frame's index last, though it shows it first.
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            self._names = sorted(schema.names, key=lambda name: name not in index)
            head = self._file.head(HEAD_ROWS)
            columns = [self._texts(head[name]) for name in self._names]
        header = ["" if name.startswith("__index_level_") else name for name in self._names]
        rows = filled_rows(enumerate(chain([header], zip(*columns, strict=True))))
        super().__init__(path, rows, format, "row")

    def _blocks(
        self, delimiter: str, header: Row, wanted: Sequence[int], repeating: Collection[int]
    ) -> Iterator[Block]:
        return guarded(self._all_blocks(header[0], wanted), self.path, self._format)

    def _all_blocks(self, header_line: int, wanted: Sequence[int]) -> Iterator[Block]:
        names, first = [self._names[index] for index in wanted], 1
        size = max(HEAD_ROWS, _ARROW_BATCH_CELLS // len(names))
        for batch in self._file.to_batches(columns=names, batch_size=size, use_threads=False):
            above = max(header_line + 1 - first, 0)
            lines = np.arange(first, first + batch.num_rows)[above:]
            columns = (Column.of(self._texts(column[above:])) for column in batch.columns)
            yield Block(lines, dict(zip(wanted, columns, strict=True)))
            first += batch.num_rows

    def _texts(self, column: Any) -> list[str]:
        try:
            texts: list[str] = column.cast(self._arrow.string()).fill_null("").to_pylist()
        except self._arrow.ArrowException:  # Lists, structures and bytes have no form as text.
            return [as_text(value, self._mark) for value in column.to_pylist()]
        kind, types = column.type, self._arrow.types
        if self._mark != "." and (types.is_floating(kind) or types.is_decimal(kind)):
            return [text.replace(".", self._mark) for text in texts]
        return texts


def parse_json(text: str, path: Path, mark: str = ".", line: int = 1) -> Any:
    """Numbers stay text, since they may be names. `line` is the one on which the text starts."""
    try:
        return _json_decoder(mark).decode(text)
    except json.JSONDecodeError as error:
        has_more = error.msg == "Extra data" and error.lineno > 1
        hint = "; a record a line needs the ending .jsonl" if has_more else ""
        raise InputError(
            f"{path}, line {line + error.lineno - 1}: is not valid JSON: {error.msg}{hint}"
        ) from None
    except RecursionError:
        raise InputError(f"{path}: is nested too deeply to be read") from None


@cache
def _json_decoder(mark: str) -> json.JSONDecoder:
    return json.JSONDecoder(
        parse_int=str, parse_constant=str, parse_float=lambda text: text.replace(".", mark)
    )


def _json_records(path: Path, encoding: str, mark: str) -> InputSheet:
    document = parse_json(whole_text(path, encoding, limits.DOCUMENT_BYTES), path, mark)
    if isinstance(document, dict):  # Such as {"data": [...]}, as services answer.
        lists = [value for value in document.values() if isinstance(value, list)]
        document = lists[0] if len(lists) == 1 else None
    if not isinstance(document, list):
        raise InputError(
            f'{path}: a table in JSON is a list of records, such as [{{"site": "north", "arm": '
            '"red", "reward": 1}]; pandas writes that with orient="records"'
        )
    return _records(path, lambda: enumerate(document, 1), "JSON records", "record")


def _json_lines(path: Path, encoding: str, mark: str) -> InputSheet:
    def records() -> Iterator[tuple[int, Any]]:
        lines = chain.from_iterable(map(bytes.splitlines, text_chunks(path, encoding)))
        for number, line in enumerate(lines, 1):
            if text := line.decode().strip():
                yield number, parse_json(text, path, mark, number)

    check_unpacked_size(path, None, limits.TABLE_ROWS)
    return _records(path, records, "JSON Lines", "line")


def _records(
    path: Path, records: Callable[[], Iterable[tuple[int, Any]]], format: str, row_word: str
) -> InputSheet:
    """The records are gone through twice, as any of them may bring a new key."""
    keys: dict[str, Any] = {}
    for number, record in records():
        if not isinstance(record, dict):
            raise InputError(f"{path}, {row_word} {number}: a record must be a JSON object")
        keys |= record
        if len(keys) > limits.COLUMNS:
            raise InputError(f"{path}: more than {limits.COLUMNS:,} keys, the limit")
    rows = (
        (number, [as_text(record.get(key), ".") for key in keys]) for number, record in records()
    )
    return InputSheet(
        path, filled_rows(chain([(0, [as_text(key, ".") for key in keys])], rows)), format, row_word
    )
