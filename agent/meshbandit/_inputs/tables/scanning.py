"""Turns the names and numbers of a table's rows into arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from meshbandit._base import InputError, canonical, counted, limits, quoted, suggestion
from meshbandit._config import Scale
from meshbandit._inputs.files import Block, InputSheet, Labels, Reading, check_name
from meshbandit._inputs.tables.headers import Layout, matches, named_column
from meshbandit._inputs.tables.numbers import NumberReader, as_number
from meshbandit._inputs.tables.options import TableOptions
from meshbandit._inputs.tables.selection import BLANK, select_rows
from meshbandit._stats import Flags, Floats, Integers

WHOLE_TABLE = "all"  # The one site of a table that has no column of sites.


@dataclass(frozen=True)
class PlacedNames:
    """A table's sites or arms, in order of first appearance, and where each first stands."""

    what: str
    names: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.names)

    def only(self, kept: Flags) -> "PlacedNames":
        chosen = np.flatnonzero(kept)
        return PlacedNames(
            self.what, [self.names[i] for i in chosen], [self.places[i] for i in chosen]
        )


@dataclass(frozen=True)
class DataRows:
    """A table's rows of data, and what they were read with."""

    sheet: InputSheet
    layout: Layout
    options: TableOptions
    reading: Reading
    numbers: NumberReader  # Its `finish` is left to the caller, who may have a better refusal.
    sites: PlacedNames
    arms: PlacedNames
    rows: Block  # Of the columns beside sites, arms and values, those that may matter.
    site_of: Integers  # By row. It may have only 8 bits, as may the next.
    arm_of: Integers  # By row. Empty for a wide table, whose arms are its columns of values.
    values: Floats  # By row and column of values. NaN where one is missing.
    is_part: bool  # Whether these are one site's rows, which may lack what other sites have.

    def take(self, rows: Integers) -> "DataRows":
        return replace(
            self,
            rows=self.rows.take(rows),
            site_of=self.site_of[rows],
            arm_of=self.arm_of[rows],
            values=self.values[rows],
        )

    def only(self, kept: Flags) -> "DataRows":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def as_long(self) -> "DataRows":
        """With a row for each cell of a wide table."""
        if self.layout.arm is not None:
            return self
        rows, arms = np.divmod(np.arange(self.values.size), len(self.arms))
        return replace(
            self,
            rows=self.rows.take(rows),
            site_of=self.site_of[rows],
            arm_of=arms,
            values=self.values.reshape(-1, 1),
        )

    def labels(self, column: int) -> Labels:
        return self.rows.columns[column].labels

    def column(self, name: str, flag: str) -> int:
        """The column that a flag names, which must not be that of the sites or the arms."""
        column = named_column(self.sheet, self.layout, name, flag)
        if column in self.layout.keys:
            what = "sites" if column == self.layout.site else "arms"
            raise InputError(f"{self.sheet.path}: {flag} names {name!r}, the column of the {what}")
        return column

    def note_use(self, role: str, columns: Sequence[int]) -> None:
        if columns:
            self.reading.columns[role] = " and ".join(map(self.layout.title, columns))
        used = [self.layout.name(column) or f"column {column + 1}" for column in columns]
        self.reading.left_out = [name for name in self.reading.left_out if name not in used]

    def refusal(self, cause: str, row: int | None = None) -> InputError:
        place = "" if row is None else f", {self.sheet.place(self.rows.lines[row])}"
        return InputError(f"{self.sheet.path}{place}: {cause}")


def scan(
    sheet: InputSheet,
    layout: Layout,
    scale: Scale | None,
    options: TableOptions,
    reading: Reading,
    site: str | None = None,
) -> DataRows:
    """Read all the rows, or only those of `site`. With no `scale` the values are counts."""
    header_line, header = layout.header
    reading.format = sheet.format(layout.delimiter)
    reading.left_out = [header[column] or f"column {column + 1}" for column in layout.unused]
    if layout.titles:
        title = quoted(" ".join(filter(None, layout.titles[0][1])))
        reading.skipped.append(f"{counted(len(layout.titles), 'row')} above the header, {title}")
    others = _other_columns(layout, options, are_counts=scale is None)
    rows = select_rows(sheet, layout, others, options, reading, site)
    reading.rows = len(rows.lines)

    sites = PlacedNames("site", [site or WHOLE_TABLE], [sheet.place(header_line)])
    site_of: np.ndarray = np.zeros(len(rows.lines), np.int8)
    arm_of = site_of[:0]
    if layout.site is not None:
        sites, site_of = _names_in(sheet, layout, rows, layout.site, options)
    if layout.arm is not None:
        arms, arm_of = _names_in(sheet, layout, rows, layout.arm, options)
    else:
        places = [f"{sheet.place(header_line)}, column {column + 1}" for column in layout.values]
        arms = _checked(sheet, PlacedNames("arm", [*map(layout.name, layout.values)], places))

    numbers = NumberReader(sheet, layout.delimiter, scale, options)
    values = _values(sheet, layout, rows, numbers, options, is_part=site is not None)
    rest = Block(rows.lines, {column: rows.columns[column] for column in others})
    return DataRows(
        sheet,
        layout,
        options,
        reading,
        numbers,
        sites,
        arms,
        rest,
        site_of,
        arm_of,
        values,
        site is not None,
    )


def _values(
    sheet: InputSheet,
    layout: Layout,
    rows: Block,
    numbers: NumberReader,
    options: TableOptions,
    *,
    is_part: bool,
) -> Floats:
    """The columns of declared metrics come last. --success is about the one that decides."""
    rewards = layout.values[: len(layout.values) - len(options.metrics)]
    events = list(zip(layout.values[len(rewards) :], options.metrics, strict=True))
    blocks = []
    if options.success is not None:
        words = replace(layout, values=rewards or [events.pop(0)[0]])
        blocks.append(_successes(sheet, words, rows, options.success, is_part=is_part))
    elif rewards:
        blocks.append(
            numbers.read({layout.name(at): rows.columns[at] for at in rewards}, rows.lines)
        )
    for at, metric in events:
        blocks.append(
            numbers.read_events(layout.name(at), rows.columns[at], rows.lines, metric.scale)
        )
    return np.hstack(blocks) if blocks[1:] else blocks[0]


def _other_columns(layout: Layout, options: TableOptions, *, are_counts: bool) -> list[int]:
    """The columns that may say whose a row is. In a log, one of measurements cannot."""
    header = layout.header[1]
    named = {column for name in options.other_columns for column in matches(name, header)}
    ignored = {column for name in options.ignore for column in matches(name, header)}

    def may_matter(column: int) -> bool:
        numbers = map(as_number, layout.sample(column))
        return are_counts or all(number is None or number.is_integer() for number in numbers)

    return [at for at in layout.unused if at in named or (at not in ignored and may_matter(at))]


def _names_in(
    sheet: InputSheet, layout: Layout, rows: Block, column: int, options: TableOptions
) -> tuple[PlacedNames, Integers]:
    labels, what = rows.columns[column].labels, "site" if column == layout.site else "arm"
    _check_count(sheet, what, len(labels.texts))
    firsts = labels.first_rows()
    if "" in labels.texts:
        row = firsts[labels.texts.index("")]
        cells = [each[row] for at, each in rows.columns.items() if at not in layout.values]
        name = next((cell for cell in cells if cell and as_number(cell) is None), None)
        is_own = name and sum(c.labels.rows_with([name]).sum() for c in rows.columns.values())
        flag = options.adding("ignore", [name if name and is_own == 1 else BLANK])
        raise InputError(
            f"{sheet.path}, {sheet.place(rows.lines[row])}: the {what} has no name; fill it in, "
            f"also where cells are merged. If the row is a total or a note, give {flag}"
        )
    places = [*map(sheet.place, rows.lines[firsts])]
    return _checked(sheet, PlacedNames(what, labels.texts, places)), labels.of_rows


def _check_count(sheet: InputSheet, what: str, count: int) -> None:
    most = limits.SIMULATED_AGENTS if what == "site" else limits.ARMS
    if count > most:
        raise InputError(f"{sheet.path}: more than {most:,} {what}s, the limit")


def _checked(sheet: InputSheet, names: PlacedNames) -> PlacedNames:
    _check_count(sheet, names.what, len(names))
    seen: dict[str, str] = {}
    for name, place in zip(names.names, names.places, strict=True):
        check_name(name, names.what, f"{sheet.path}, {place}")
        if (first := seen.setdefault(canonical(name), place)) != place:
            raise InputError(
                f"{sheet.path}, {place}: the {names.what} {name!r} is already on {first}"
            )
    return names


def _successes(
    sheet: InputSheet, layout: Layout, rows: Block, word: str, *, is_part: bool
) -> Floats:
    """1 where a cell is the word, in any letter case, and otherwise 0."""
    key, columns = (
        canonical(word.strip()).casefold(),
        [rows.columns[x].labels for x in layout.values],
    )
    values = np.column_stack(
        [
            np.array([canonical(text).casefold() == key for text in texts], float)[of_rows]
            for texts, of_rows in columns
        ]
    )
    if not values.any() and not is_part:
        known = (quoted(text)[1:-1] for text in columns[0].texts if text)
        raise InputError(f"{sheet.path}: no reward is {word!r}; {suggestion(word, known)}")
    return values


def refuse_repeated_sites(data: DataRows, advice: str = "") -> None:
    """For a table that has one row for each site."""
    for row in np.flatnonzero(data.site_of != np.arange(len(data.site_of)))[:1]:
        name, place = (each[data.site_of[row]] for each in (data.sites.names, data.sites.places))
        raise data.refusal(f"the site {name!r} is already on {place}{advice}", row)
