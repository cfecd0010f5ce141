"""One sheet of an Excel workbook, with each cell as the spreadsheet shows it."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice, repeat
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from meshbandit._base import InputError, limits, listing, quoted, suggestion
from meshbandit._inputs.files.libraries import as_text, blaming_the_file, guarded, library, seekable
from meshbandit._inputs.files.sheet import InputSheet, Row, filled_rows

_FORMAT = "an Excel workbook"
_ASKS_FOR_CALCULATION = re.compile(rb'fullCalcOnLoad="(1|true)"')
_FORMULA = re.compile(rb"[<:]f[ >]")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # Parts of a number's format that scale nothing.


@contextmanager
def open_worksheet(path: Path, name: str | None, mark: str) -> Iterator[InputSheet]:
    source, openpyxl = seekable(path), library("openpyxl", "excel", path)
    with ExitStack() as opened:

        def load(*, data_only: bool) -> Any:
            workbook = openpyxl.load_workbook(
                source, read_only=True, data_only=data_only, keep_links=False
            )
            return opened.enter_context(closing(workbook))

        with blaming_the_file(path, _FORMAT):
            archive = opened.enter_context(zipfile.ZipFile(source))
            if sum(member.file_size for member in archive.infolist()) > limits.DOCUMENT_BYTES:
                raise InputError(
                    f"{path}: larger than {limits.DOCUMENT_BYTES // 2**20} MiB when unpacked, the "
                    "limit for a workbook; save the sheet as CSV"
                )
            worksheet = _chosen(path, load(data_only=True), name)
            # openpyxl does not offer a sheet's hidden columns while it reads row by row.
            xml = archive.read(worksheet._worksheet_path)
            # A program that writes formulas leaves 0 or nothing as results, and asks for this.
            is_stale = _ASKS_FOR_CALCULATION.search(archive.read("xl/workbook.xml"))
            formulas = None
            if is_stale and _FORMULA.search(xml):
                formulas = load(data_only=False)[worksheet.title]
            hidden = _hidden_columns(xml)
        rows = guarded(_rows(worksheet, formulas, mark), path, _FORMAT)
        sheet = InputSheet(path, rows, f"{_FORMAT}, sheet {quoted(worksheet.title)}", "row")
        sheet.hidden = hidden
        yield sheet


def _chosen(path: Path, workbook: Any, name: str | None) -> Any:
    sheets = {each.title: each for each in workbook.worksheets}
    if name is not None:
        if name not in sheets:
            raise InputError(f"{path}: there is no sheet {name!r}; {suggestion(name, sheets)}")
        return sheets[name]
    filled = [
        title
        for title, each in sheets.items()
        if each.sheet_state == "visible" and next(_rows(each, None, "."), None)
    ]
    if not filled:
        raise InputError(f"{path}: the workbook is empty")
    if len(filled) > 1:
        raise InputError(
            f"{path}: the workbook has the sheets {listing(map(quoted, filled))}; choose one "
            "with --sheet NAME"
        )
    return sheets[filled[0]]


def _hidden_columns(xml: bytes) -> frozenset[int]:
    parser: Any = ElementTree.XMLPullParser(["start"])
    parser.feed(xml[: xml.find(b"sheetData")])  # The columns are described before the cells.
    return frozenset(
        column
        for _, element in parser.read_events()
        if element.tag.endswith("}col") and element.get("hidden") in ("1", "true")
        for column in range(
            int(element.get("min")) - 1, min(int(element.get("max")), limits.COLUMNS)
        )
    )


def _rows(worksheet: Any, formulas: Any, mark: str) -> Iterator[Row]:
    """`formulas` is the same sheet with formulas in place of results, if those may be stale."""
    for each in filter(None, (worksheet, formulas)):
        each.reset_dimensions()  # Some programs record too small a size.
    written = formulas.iter_rows() if formulas else repeat(repeat(None))
    texts = (
        [_shown(cell, source, mark) for cell, source in zip(cells, sources, strict=False)]
        for cells, sources in zip(worksheet.iter_rows(), written, strict=False)
    )
    return filled_rows(enumerate(islice(texts, limits.WORKBOOK_ROWS), 1))


def _shown(cell: Any, source: Any, mark: str) -> str:
    if source is not None and source.data_type == "f" and not cell.value:
        return source.value if isinstance(source.value, str) else "="
    is_number = cell.data_type == "n" and cell.value is not None
    if is_number and "%" in _LITERAL.sub("", cell.number_format):
        return f"{cell.value * 100:.15g}%".replace(".", mark)
    return as_text(cell.value, mark)
