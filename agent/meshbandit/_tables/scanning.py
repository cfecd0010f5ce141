"""Goes once through a table's rows, and turns their names and numbers into arrays."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meshbandit._base import InputError, Scale, canonical, counted, limits, listing, suggestion
from meshbandit._files import Block, Column, Reading, Sheet, case_twins, check_name, quoted
from meshbandit._numerics import Flags, Floats, Integers
from meshbandit._tables.headers import Layout, matches
from meshbandit._tables.numbers import NumberReader
from meshbandit._tables.options import TableOptions

Indices = NDArray[np.uint16]

_LEFT_OUT = 0xFFFF  # In place of an index.


class Names:
    """A table's sites or arms, in order of first appearance, each as it was first spelled."""

    def __init__(self, sheet: Sheet, what: str, ignore: Sequence[str], only: str | None) -> None:
        self.what = what
        self.names: list[str] = []
        self.places: list[str] = []
        self.left_out: dict[str, None] = {}
        self._sheet, self._ignore = sheet, set(map(canonical, ignore))
        self._only = only and canonical(only)
        self._limit = limits.SIMULATED_AGENTS if what == "site" else limits.ARMS
        self._indices: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.names)

    def add(self, name: str, place: str) -> int:
        """Give a name the next index. It must be new."""
        where, key = f"{self._sheet.path}, {place}", canonical(name)
        if not name:
            raise InputError(
                f"{where}: the {self.what} has no name; fill it in, also where cells are merged. "
                "A row of totals or a note can be left out by giving its other name to --ignore"
            )
        check_name(name, self.what, where)
        if key in self._indices:
            raise self.repeated(self._indices[key], place)
        if len(self) == self._limit:
            raise InputError(f"{where}: more than {self._limit:,} {self.what}s, the limit")
        self._indices[key] = len(self)
        self.names.append(name)
        self.places.append(place)
        return self._indices[key]

    def repeated(self, index: int, place: str, advice: str = "") -> InputError:
        return InputError(
            f"{self._sheet.path}, {place}: the {self.what} {self.names[index]!r} is already on "
            f"{self.places[index]}{advice}"
        )

    def indices(self, cells: Column, lines: Integers) -> Indices:
        """The index of each cell's name. New names are added, unless they are to be left out."""
        texts, rows, of_rows = cells.distinct
        found = map(self._index, map(str.strip, texts), lines[rows].tolist())
        return np.fromiter(found, np.uint16, len(texts))[of_rows]

    def not_ignored(self, cells: Column) -> Flags:
        """Which rows have no name that --ignore gives. No name is added."""
        keys = [canonical(text.strip()) for text in cells.distinct.texts]
        self.left_out |= dict.fromkeys(key for key in keys if key in self._ignore)
        return np.array([key not in self._ignore for key in keys], bool)[cells.distinct.of_rows]

    def _index(self, name: str, line: int) -> int:
        key = canonical(name)
        if key in self._indices:
            return self._indices[key]
        if name and (key in self._ignore or self._only not in (None, key)):
            if len(self.left_out) < limits.SIMULATED_AGENTS:
                self.left_out[key] = None
            return _LEFT_OUT
        return self.add(name, self._sheet.place(line))


@dataclass(frozen=True)
class Scan:
    """A table's rows, less those that are left out."""

    sites: Names
    arms: Names
    site_indices: Indices
    arm_indices: Indices  # Empty for a wide table, whose arms are its columns of values.
    values: Floats  # By row and column of values. NaN where one is missing.
    first_missing: str  # The place of the first NaN, or "".
    numbers: NumberReader  # Its `finish` is left to the caller, who may have a better refusal.


def scan(
    sheet: Sheet,
    layout: Layout,
    scale: Scale | None,
    options: TableOptions,
    reading: Reading,
    *,
    site: str | None = None,
    one_row_each: str | None = None,
) -> Scan:
    """Read all the rows, or only those of `site`.

    With no `scale` the values are successes and trials. With `one_row_each` a site may not come
    twice, and that text ends the refusal.
    """
    header_line, header = layout.header
    sites = Names(sheet, "site", options.ignore, site)
    arms = Names(sheet, "arm", options.ignore, None)
    if layout.site is None:
        sites.add(site or "", sheet.place(header_line))
    for column in layout.values if layout.arm is None else ():
        arms.add(header[column], f"{sheet.place(header_line)}, column {column + 1}")
    numbers = NumberReader(sheet, layout.delimiter, scale, options)
    keys = [column for column in (layout.site, layout.arm) if column is not None]
    wanted = [*keys, *layout.values, *range(layout.margin)]
    site_indices, arm_indices, values = array("H"), array("H"), array("d")
    rows, first_missing = 0, ""
    for block in sheet.blocks(layout.delimiter, layout.header, wanted):
        rows += len(block.lines)
        if rows > limits.TABLE_ROWS or len(values) > 2 * limits.TABLE_ROWS:
            raise InputError(f"{sheet.path}: more than {limits.TABLE_ROWS:,} rows, the limit")
        for cells in block.columns[len(keys) + len(layout.values) :]:
            for text, row in zip(*cells.distinct[:2], strict=True):
                if text.strip():  # In the empty columns left of the table.
                    raise sheet.cell_without_column(block.lines[row], header_line)
        if layout.arm is not None and options.ignore:  # First, as such a row may name no site.
            block = block.only(arms.not_ignored(block.columns[len(keys) - 1]))
        found = np.zeros(len(block.lines), np.uint16)
        if layout.site is not None:
            block, found = _take_names(block, sites)
        if layout.arm is not None:
            block, found_arms = _take_names(block, arms)
            arm_indices.frombytes(found_arms.tobytes())
        if one_row_each is not None:
            expected = np.arange(len(site_indices), len(site_indices) + len(found))
            for row in np.flatnonzero(found != expected)[:1]:
                raise sites.repeated(found[row], sheet.place(block.lines[row]), one_row_each)
        site_indices.frombytes(found.tobytes())
        grid = np.empty((len(found), len(layout.values)))
        for position, column in enumerate(layout.values):
            grid[:, position] = numbers.read(block.columns[position], block.lines, header[column])
        if not first_missing and np.isnan(grid).any():
            row, position = np.argwhere(np.isnan(grid))[0]
            name = quoted(header[layout.values[position]])
            first_missing = f"{sheet.place(block.lines[row])}, column {name}"
        for row in np.flatnonzero(grid[:, 0] > grid[:, 1])[:1] if scale is None else ():
            raise InputError(
                f"{sheet.path}, {sheet.place(block.lines[row])}: {grid[row, 0]:,.0f} successes in "
                f"{grid[row, 1]:,.0f} trials; "
                "the order in --columns is SITE,ARM,SUCCESSES,TRIALS"
            )
        values.frombytes(grid.tobytes())
    reading.rows = len(site_indices)
    _account(sheet, layout, options, reading, sites, arms, rows, site)
    return Scan(
        sites,
        arms,
        np.asarray(site_indices),
        np.asarray(arm_indices),
        np.asarray(values).reshape(-1, len(layout.values)),
        first_missing,
        numbers,
    )


def _take_names(block: Block, names: Names) -> tuple[Block, Indices]:
    """The block without its first column and the rows left out, and the names' indices."""
    indices = names.indices(block.columns[0], block.lines)
    rest, kept = Block(block.lines, block.columns[1:]), indices != _LEFT_OUT
    return (rest, indices) if kept.all() else (rest.only(kept), indices[kept])


def _account(
    sheet: Sheet,
    layout: Layout,
    options: TableOptions,
    reading: Reading,
    sites: Names,
    arms: Names,
    rows: int,
    site: str | None,
) -> None:
    """Note what was left out, and refuse a table of which nothing is left."""
    path, (header_line, header) = sheet.path, layout.header
    if not rows:
        raise InputError(
            f"{path}: there are no rows below the header on {sheet.place(header_line)}"
        )
    if site is not None and not sites:
        raise InputError(
            f"{path}: no row is for the site {site!r}; {suggestion(site, sites.left_out)}"
        )
    if not reading.rows:
        raise InputError(f"{path}: --ignore leaves no row")
    reading.format = sheet.format(layout.delimiter)
    reading.left_out = [header[column] or f"column {column + 1}" for column in layout.unused]
    if layout.titles:
        title = quoted(" ".join(filter(None, layout.titles[0][1])))
        reading.skipped.append(f"{counted(len(layout.titles), 'row')} above the header, {title}")
    if names := [*sites.left_out, *arms.left_out]:
        count = counted(rows - reading.rows, "row")
        reading.skipped.append(f"{count} of {listing(map(quoted, names), 8)}")
    for each in (sites, arms):
        reading.warn_of_first(case_twins(each.names, each.places, each.what))
    for name in options.ignore:
        in_use = [column for column in matches(name, header) if column not in layout.unused]
        if in_use and canonical(name) not in names:
            raise InputError(f"{path}: --ignore names the column {name!r}, which is needed")
        is_site = canonical(name) in sites.left_out
        if is_site and site is None and (canonical(name) in arms.left_out or matches(name, header)):
            reading.warn(f"--ignore {name!r} leaves out a site, as well as a column or an arm")
        # An agent may be given the settings of the whole mesh, and have only a part of the table.
        if site is None and canonical(name) not in names and not matches(name, header):
            known = filter(None, [*header, *sites.names, *arms.names])
            raise InputError(
                f"{path}: --ignore names {name!r}, but no column, site or arm is called so; "
                f"{suggestion(name, known)}"
            )
