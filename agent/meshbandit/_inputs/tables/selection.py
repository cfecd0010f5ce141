"""Which of a table's rows are data: not empty rows or notes, nor those that a flag leaves out."""

import re
from collections.abc import Sequence

import numpy as np

from meshbandit._base import InputError, canonical, counted, listing, quoted, suggestion
from meshbandit._inputs.files import LOOK_ALIKE, Block, InputSheet, Reading, twin_of_each
from meshbandit._inputs.tables.headers import Layout, matches, named_column
from meshbandit._inputs.tables.numbers import as_number, is_reward
from meshbandit._inputs.tables.options import TableOptions
from meshbandit._stats import Flags

BLANK = "(blank)"  # What flags and messages call an empty cell, as spreadsheets do.

_MOST_NOTES = 20
_FEW_VALUES = 50  # In the first rows. Such a column takes less memory as a dictionary.
_SENTENCE = re.compile(r"\S+ \S+ \S+ \S|: |[:.]$|^[#*]")


def select_rows(
    sheet: InputSheet,
    layout: Layout,
    others: Sequence[int],
    options: TableOptions,
    reading: Reading,
    site: str | None,
) -> Block:
    """The rows of data, with the columns `others` too. With `site`, only that site's."""
    header_line = layout.header[0]
    wanted = sorted({*layout.keys, *layout.values, *others, *range(layout.margin)})
    repeating = [at for at in wanted if len(set(layout.sample(at))) <= _FEW_VALUES]
    rows = sheet.read(layout.delimiter, layout.header, wanted, {*layout.keys, *repeating})
    rows = _without_notes(
        _without_empty_rows(rows, [*layout.keys, *layout.values]), layout, reading
    )
    if not len(rows.lines):
        raise InputError(f"{sheet.path}: there are no rows of data below the header")
    if sheet.long_lines and min(sheet.long_lines) <= rows.lines[-1]:
        raise sheet.cell_without_column(min(sheet.long_lines), header_line)
    for column in range(layout.margin):
        for line in rows.lines[~rows.columns[column].labels.rows_with([""])][:1]:
            raise sheet.cell_without_column(line, header_line)

    kept = ~_ignored(rows, layout, others, options, reading, is_part=site is not None)
    if not kept.any():
        raise InputError(f"{sheet.path}: --ignore leaves no row")
    kept &= _meeting_conditions(sheet, rows, layout, options, reading, is_part=site is not None)
    if not kept.any():
        raise InputError(f"{sheet.path}: --where leaves no row")
    if site is not None and layout.site is not None:
        sites = rows.columns[layout.site].labels
        if not (kept & sites.rows_with([site])).any():
            raise InputError(
                f"{sheet.path}: no row is for the site {site!r}; {suggestion(site, sites.texts)}"
            )
        is_own = sites.rows_with([site, ""])  # A row with no site may be anyone's, and is refused.
        if elsewhere := np.count_nonzero(kept & ~is_own):
            reading.skipped.append(f"{counted(int(elsewhere), 'row')} of other sites")
        kept &= is_own
    return rows.only(kept)


def _without_empty_rows(rows: Block, columns: list[int]) -> Block:
    if "" not in rows.columns[columns[0]].labels.texts:
        return rows
    empty = np.arange(len(rows.lines))
    for column in dict.fromkeys([*columns, *rows.columns]):
        empty = empty[rows.columns[column].take(empty).labels.rows_with([""])]
    return rows.only(~np.isin(np.arange(len(rows.lines)), empty))


def _without_notes(rows: Block, layout: Layout, reading: Reading) -> Block:
    end = len(rows.lines)
    while end > max(len(rows.lines) - _MOST_NOTES, 1) and _is_note(rows, layout, end - 1):
        end -= 1
    if notes := len(rows.lines) - end:
        text = " ".join(filter(None, (column[end] for column in rows.columns.values())))
        reading.skipped.append(f"{counted(notes, 'note')} under the table, {quoted(text)}")
        return rows.take(np.arange(end))
    return rows


def _is_note(rows: Block, layout: Layout, row: int) -> bool:
    """Whether a row near the end has no reward, and no site, arm or outcome of the rows above."""
    values = [rows.columns[column][row] for column in layout.values]
    if any(map(is_reward, values)):
        return False
    for cells in (rows.columns[column] for column in [*layout.keys, *layout.values]):
        if cells[row] and cells.labels.of_rows[row] in cells.labels.of_rows[:row]:
            return False
    if layout.arm is not None:
        return True
    # In a wide table it may be a site whose cells are all missing, unless it is set apart.
    texts = [column[row] for column in rows.columns.values()]
    near_end = rows.lines[max(len(rows.lines) - _MOST_NOTES - 1, 0) : row + 1]
    return bool(np.diff(near_end).max() > 1) or any(map(_SENTENCE.search, texts))


def _ignored(
    rows: Block,
    layout: Layout,
    others: Sequence[int],
    options: TableOptions,
    reading: Reading,
    *,
    is_part: bool,
) -> Flags:
    """The rows that --ignore leaves out.

    A name is that of a column, a site or an arm if it can be, and only otherwise a value in another
    column. COLUMN=VALUE says which column is meant.
    """
    header, ignored = layout.header[1], np.zeros(len(rows.lines), bool)
    found: list[str] = []
    for name in options.ignore:
        hits = {column: _rows_with(rows, column, name) for column in layout.keys}
        hits = {column: hit for column, hit in hits.items() if hit.any()}
        is_site = layout.site in hits and not is_part and name != BLANK
        if is_site and (len(hits) > 1 or matches(name, header)):
            reading.warn(f"--ignore {name!r} leaves out a site, as well as a column or an arm")
        if not hits and not matches(name, header):
            title, _, value = name.partition("=")
            if named := [column for column in matches(title, header) if column in rows.columns]:
                hits = {column: _rows_with(rows, column, value) for column in named}
            elif as_number(name) is None:
                hits = {column: _rows_with(rows, column, name) for column in others}
        if any(hit.any() for hit in hits.values()):
            ignored |= np.logical_or.reduce(list(hits.values()))
            found.append(name)
        elif set(matches(name, header)) - set(layout.unused):
            raise InputError(f"{reading.path}: --ignore names the column {name!r}, which is needed")
        # An agent may be given the settings of the whole mesh, and have only a part of the table.
        elif not is_part and not matches(name, header):
            known = [*header, *(x for key in layout.keys for x in rows.columns[key].labels.texts)]
            raise InputError(
                f"{reading.path}: --ignore names {name!r}, but no column, site, arm or value is "
                f"called so; {suggestion(name, filter(None, known))}"
            )
    if found:
        count = counted(int(ignored.sum()), "row")
        reading.skipped.append(f"{count} of {listing(map(quoted, found), 8)}")
    return ignored


def _rows_with(rows: Block, column: int, name: str) -> Flags:
    return rows.columns[column].labels.rows_with([name, ""] if name == BLANK else [name])


def _meeting_conditions(
    sheet: InputSheet,
    rows: Block,
    layout: Layout,
    options: TableOptions,
    reading: Reading,
    *,
    is_part: bool,
) -> Flags:
    """The rows that have, in each column that --where names, one of the values that it gives."""
    by_column: dict[int, Flags] = {}
    for condition in options.where:
        name, equals, value = map(str.strip, condition.partition("="))
        if not equals:
            raise InputError(f"--where {condition}: write it as COLUMN=VALUE")
        column = named_column(sheet, layout, name, "--where")
        hits = _rows_with(rows, column, value)
        if not hits.any() and not is_part:
            known = (quoted(text)[1:-1] for text in rows.columns[column].labels.texts)
            raise InputError(
                f"{sheet.path}: no row has {value!r} in the column {layout.title(column)}, as "
                f"--where asks; {suggestion(canonical(value), known)}"
            )
        by_column[column] = by_column.get(column, hits) | hits
    kept = np.ones(len(rows.lines), bool)
    for column, hits in by_column.items():
        _refuse_near_misses(sheet, rows, column, hits, options)
        kept &= hits
    if not kept.all():
        reading.skipped.append(f"{counted(int((~kept).sum()), 'row')} that --where leaves out")
    return kept


def _refuse_near_misses(
    sheet: InputSheet, rows: Block, column: int, hits: Flags, options: TableOptions
) -> None:
    """--where must not lose the rows in which its value was typed a little differently."""
    labels = rows.columns[column].labels
    values = list(zip(labels.texts, twin_of_each(labels.texts), labels.first_rows(), strict=True))
    chosen = {twin: text for text, twin, row in values if hits[row]}
    for text, twin, row in values:
        if twin in chosen and not hits[row] and not options.keeps(chosen[twin]):
            raise InputError(
                f"{sheet.path}, {sheet.place(rows.lines[row])}: --where takes "
                f"{quoted(chosen[twin])} and not {quoted(text)}, which {LOOK_ALIKE}. Otherwise "
                f"give {options.adding('keep', [chosen[twin]])}"
            )
