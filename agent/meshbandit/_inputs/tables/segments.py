"""Finds the rows of each declared segment."""

import numpy as np

from meshbandit._base import canonical, counted, quoted, suggestion
from meshbandit._inputs.tables.scanning import DataRows
from meshbandit._stats import Flags


def segment_columns(data: DataRows) -> list[int]:
    """One for each segment."""
    return [data.column(each.attribute, "--segment") for each in data.options.segments]


def rows_of_segments(data: DataRows, what: str) -> list[Flags]:
    """A site's own file may lack a segment. In a whole table that is taken for a slip."""
    columns, found = segment_columns(data), []
    for segment, column in zip(data.options.segments, columns, strict=True):
        labels = data.labels(column)
        found.append(labels.rows_with([segment.value]))
        if not found[-1].any():
            known = (quoted(text)[1:-1] for text in labels.texts)
            cause = (
                f"no row has {segment.value!r} in the column {data.layout.title(column)}, as "
                f"--segment asks; {suggestion(canonical(segment.value), known)}"
            )
            if not data.is_part:
                raise data.refusal(cause)
            data.reading.warn(cause)
    notes = []
    for column in dict.fromkeys(columns):
        own = [rows for rows, at in zip(found, columns, strict=True) if at == column]
        others = int(np.count_nonzero(~np.logical_or.reduce(own)))
        rest = f" ({counted(others, what)} in none)" if others else ""
        notes.append(data.layout.title(column) + rest)
    if notes:
        data.note_use("segments", columns)
        data.reading.columns["segments"] = " and ".join(notes)
    return found
