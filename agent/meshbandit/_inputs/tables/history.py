"""Reads a past log, which has a row for each visitor and needs no sites or arms."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, counted, quoted
from meshbandit._config import Scale
from meshbandit._inputs.files import Reading, open_sheet
from meshbandit._inputs.tables.headers import absent_columns, long_layout, matches
from meshbandit._inputs.tables.numbers import IF_MISSING, NumberReader
from meshbandit._inputs.tables.options import TableOptions
from meshbandit._inputs.tables.selection import select_rows
from meshbandit._stats import Floats

_ANY = Scale(-1e100, 1e100)
_FEWEST_SUMMED = 10  # Among fewer values, one may be the sum of the rest by chance.


def read_history(
    path: Path, metric: str, covariates: Sequence[str], options: TableOptions
) -> tuple[Floats, Floats, Reading]:
    """Each visitor's value, and covariates in which a missing one is NaN."""
    reading, names = Reading(path), [metric, *covariates]
    with open_sheet(
        path, options.encoding, options.sheet, options.decimal, options.delimiter
    ) as sheet:
        if (found := long_layout(sheet, None, names)) is None:
            raise absent_columns(sheet, names, "name yours with --metric and --covariates")
        header = found.header[1]
        layout = replace(found, arm=None, values=[matches(name, header)[0] for name in names])
        # With one more column, a visitor whose cells are empty is not taken for an empty row.
        filters = [at for name in options.other_columns for at in matches(name, header)]
        rows = select_rows(sheet, layout, [*filters, *layout.unused[:1]], options, reading, None)
        numbers = NumberReader(sheet, layout.delimiter, _ANY, replace(options, missing="skip"))
        table = numbers.read({header[at]: rows.columns[at] for at in layout.values}, rows.lines)
        numbers.finish()
    if options.missing == "zero":
        table[:, 0] = np.nan_to_num(table[:, 0])
    if (is_missing := np.isnan(table[:, 0])).any():
        if options.missing == "refuse" or is_missing.all():
            raise InputError(
                f"{path}, {sheet.place(rows.lines[is_missing.argmax()])}: {quoted(metric)} has no"
                f" value; {IF_MISSING}"
            )
        reading.skipped.append(f"{counted(int(is_missing.sum()), 'row')} with no value")
    if (row := _total_row(np.nan_to_num(table[:, 0]))) is not None:
        raise InputError(
            f"{path}, {sheet.place(rows.lines[row])}: {quoted(metric)} is the sum of all other"
            " rows; remove that row, since a total is no visitor"
        )
    reading.format, reading.rows = sheet.format(layout.delimiter), len(table)
    reading.columns = {"metric": layout.title(layout.values[0])}
    if covariates:
        reading.columns["covariates"] = " and ".join(map(layout.title, layout.values[1:]))
    return table[~is_missing, 0], table[~is_missing, 1:], reading


def _total_row(values: Floats) -> int | None:
    """A total may have been rounded."""
    row = int(values.argmax())
    is_total = np.isclose(2 * values[row], values.sum(), rtol=1e-3, atol=0)
    return row if is_total and np.count_nonzero(values) > _FEWEST_SUMMED else None
