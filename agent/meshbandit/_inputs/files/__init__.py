"""Opens users' files, whatever their format, and gives their text, rows and names."""

from meshbandit._inputs.files.columns import Column, Labels, batches
from meshbandit._inputs.files.delimited import DelimitedText
from meshbandit._inputs.files.formats import open_sheet, parse_json
from meshbandit._inputs.files.names import (
    LOOK_ALIKE,
    case_twins,
    cause_of,
    check_name,
    twin_of_each,
)
from meshbandit._inputs.files.opening import (
    check_unpacked_size,
    ending,
    open_bytes,
    text_chunks,
    whole_text,
)
from meshbandit._inputs.files.reading import Reading
from meshbandit._inputs.files.sheet import Block, InputSheet, Row, column_of

__all__ = [
    "LOOK_ALIKE",
    "Block",
    "Column",
    "DelimitedText",
    "InputSheet",
    "Labels",
    "Reading",
    "Row",
    "batches",
    "case_twins",
    "cause_of",
    "check_name",
    "check_unpacked_size",
    "column_of",
    "ending",
    "open_bytes",
    "open_sheet",
    "parse_json",
    "text_chunks",
    "twin_of_each",
    "whole_text",
]
