"""Finding a table's delimiter and header, below any title, and the part that each column plays."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from meshbandit._base import InputError, canonical, listing, quoted
from meshbandit._inputs.files import DelimitedText, InputSheet, Row, column_of
from meshbandit._inputs.tables.numbers import as_number, is_missing
from meshbandit._inputs.tables.options import TableOptions

_UNNAMED = re.compile(r"|Unnamed: 0(\.\d+)?|\.\.\.1")  # What pandas and R make of an index.


@dataclass(frozen=True)
class Layout:
    """Where a table's parts are. Columns are given by their index in the header.

    A long table names each row's arm in a column. A wide one has a column for each arm.
    """

    delimiter: str
    header: Row
    titles: list[Row]  # The rows above the header.
    first_rows: list[Row]  # The first few below it.
    site: int | None  # None in a file that is all one site's.
    arm: int | None  # None in a wide table.
    values: list[int]
    margin: int = 0  # How many empty columns lie left of the table.

    def name(self, column: int) -> str:
        return self.header[1][column]

    def title(self, column: int) -> str:
        """What a message calls the column."""
        return quoted(self.name(column)) if self.name(column) else f"column {column + 1}"

    def sample(self, column: int) -> list[str]:
        """The column's first few cells."""
        return column_of(self.first_rows, column)

    @property
    def keys(self) -> list[int]:
        """The columns of sites and of arms, as far as there are any."""
        return [column for column in (self.site, self.arm) if column is not None]

    @property
    def unused(self) -> list[int]:
        used = {self.site, self.arm, *self.values}
        return [column for column in range(self.margin, len(self.header[1])) if column not in used]


def matches(name: str, header: Iterable[str]) -> list[int]:
    """The columns called `name`: exactly so if any is, else in another letter case."""
    name, cells = canonical(name.strip()), list(enumerate(map(canonical, header)))
    exact = [index for index, cell in cells if cell == name]
    return exact or [index for index, cell in cells if cell.casefold() == name.casefold()]


def _previews(sheet: InputSheet) -> dict[str, list[Row]]:
    """The first rows as each delimiter splits them. A header as R writes it gets its corner."""
    previews = {delimiter: sheet.preview(delimiter) for delimiter in sheet.delimiters}
    for delimiter in previews.keys() & {" ", "\t"}:
        if _has_row_names(rows := previews[delimiter]):
            rows[0] = rows[0][0], ["", *rows[0][1]]
    return previews


def _has_row_names(rows: list[Row]) -> bool:
    """Whether each row has one cell more than the header: its number, or its site's name."""
    if len(rows) < 3 or len(header := rows[0][1]) < 2 or not is_text(header):
        return False
    names, seconds = column_of(rows[1:], 0), column_of(rows[1:], 1)
    is_wide = as_number(seconds[0]) is not None and not matches("site", [header[0], names[0]])
    return (
        all(len(cells) == len(header) + 1 for _, cells in rows[1:])
        and len(set(names)) == len(names)
        and (is_wide or all(map(str.isdigit, names)))
    )


def find_header(sheet: InputSheet) -> tuple[str, list[Row], int]:
    """The delimiter, the first rows, and which of them is the header, going by shape alone.

    The header is the first row that is as wide as most are. Narrower rows above it are a title.
    """
    previews = _previews(sheet)
    if len(previews) > 1 and any(_is_whole(previews[each]) for each in previews if each != " "):
        previews.pop(" ", None)  # Spaces are then part of the names.

    def score(delimiter: str) -> tuple[int, int]:
        cells = [cell for _, row in previews[delimiter] for cell in row[1:20]]
        return sum(as_number(cell) is not None for cell in cells), len(cells)

    delimiter = max(previews, key=score)
    rows = previews[delimiter]
    if not any(len(cells) > 1 for _, cells in rows):
        if isinstance(sheet, DelimitedText):
            # A stray quote may be what hides the columns. Unlike a preview, reading reports it.
            commonest = max(sheet.delimiters, key=sheet.head.decode().count)
            list(islice(sheet.rows(commonest), len(rows) + 1))
        cause = "has only one column" if rows else "is empty"
        raise InputError(
            f"{sheet.path}: the table {cause}; it needs a header and rows, with commas, "
            "semicolons or tabs between the cells. --delimiter names another mark, or space"
        )
    return delimiter, rows, _header_position(rows)


def _header_position(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    usual = max(widths, key=lambda width: (widths[width], width))
    return next(position for position, (_, cells) in enumerate(rows) if len(cells) >= usual)


def _is_whole(rows: list[Row]) -> bool:
    """Whether rows that were split in some way have only numbers beside the names."""
    if not any(len(cells) > 1 for _, cells in rows):
        return False
    position = _header_position(rows)
    cells = [cell for _, row in rows[position + 1 :] for cell in row[1:20]]
    has_names = any(as_number(cell) is None for cell in rows[position][1][1:]) or position == 0
    return has_names and bool(cells) and all(as_number(cell) is not None for cell in cells)


def wide_layout(
    sheet: InputSheet,
    site_name: str | None,
    options: TableOptions,
    *,
    site_is_optional: bool = False,
) -> Layout:
    """The sites are in the column `site_name`, else in one called "site", else in the first."""
    delimiter, rows, position = find_header(sheet)
    (line, header), below = rows[position], rows[position + 1 :]
    margin = min(next(i for i, cell in enumerate(cells) if cell) for _, cells in rows[position:])
    margin = min(margin, len(header) - 2)
    ignored = {column for name in options.ignore for column in matches(name, header)}
    # A hidden column, or one that a flag gives another part, is no arm. It may still name sites.
    taken = {column for name in options.other_columns for column in matches(name, header)}
    ignored |= (taken | sheet.hidden) - set(matches(site_name or "site", header))
    columns = [column for column in range(margin, len(header)) if column not in ignored]
    named = [column for column in columns if matches(site_name or "site", [header[column]])]
    if site_name is not None and not named:
        if matches(site_name, header):
            raise InputError(f"{sheet.path}: --columns and --ignore both name {quoted(site_name)}")
        raise _absent(sheet, rows[position], [site_name], "name the sites' column in --columns")
    while len(columns) > 2 and _UNNAMED.fullmatch(header[columns[0]]):
        is_before_sites = named or (
            all(map(str.isdigit, column_of(below, columns[0])))
            and is_text(column_of(below, columns[1]))
        )
        if not is_before_sites or columns[0] in named:
            break
        del columns[0]  # An index, as data frames write it.
    site = next(iter(named or columns), None)
    if site_is_optional and not named and site is not None and not is_text(column_of(below, site)):
        site = None
    values = [column for column in columns if column != site]
    if not values:
        raise InputError(f"{sheet.path}, {sheet.place(line)}: --ignore leaves no column of rewards")
    return Layout(delimiter, rows[position], rows[:position], below, site, None, values, margin)


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds words, and no number."""
    present = [cell for cell in cells if not is_missing(cell)]
    return bool(present) and not any(
        as_number(cell) is not None or cell.lower() in ("true", "false") for cell in present
    )


def is_remarks(cells: Sequence[str]) -> bool:
    """Whether a column holds words that cannot be rewards in some spelling, as $5 or yes can."""
    present = [cell.lower() for cell in cells if not is_missing(cell)]
    are_words = all(cell[0].isalpha() for cell in present)
    return is_text(cells) and are_words and not set(present) <= {"yes", "no", "y", "n", "t", "f"}


def long_layout(sheet: InputSheet, site: str | None, others: Sequence[str]) -> Layout | None:
    """The first row that has all these columns is the header. `others` are the arm, then values."""
    wanted = [*others] if site is None else [site, *others]
    for delimiter, rows in _previews(sheet).items():
        for position, (line, header) in enumerate(rows):
            if len(header) >= len(wanted) and all(matches(name, header) for name in wanted):
                titles, below = rows[:position], rows[position + 1 :]
                places = _check_long_header(sheet, (line, header), wanted, titles)
                site_column = None if site is None else places.pop(0)
                arm, *values = places
                return Layout(delimiter, (line, header), titles, below, site_column, arm, values)
    return None


def named_column(sheet: InputSheet, layout: Layout, name: str, flag: str) -> int:
    """The column that a flag names."""
    if not (found := matches(name, layout.header[1])):
        raise _absent(sheet, layout.header, [name], f"{flag} must name one of them")
    if len(found) > 1 or found[0] in layout.values:
        cause = "holds the rewards" if len(found) == 1 else "is in the header more than once"
        raise InputError(f"{sheet.path}: {flag} names the column {name!r}, which {cause}")
    return found[0]


def _check_long_header(
    sheet: InputSheet, header: Row, wanted: Sequence[str], above: list[Row]
) -> list[int]:
    place = f"{sheet.path}, {sheet.place(header[0])}"
    found = [matches(name, header[1]) for name in wanted]
    places = [indices[0] for indices in found]
    for name, indices in zip(wanted, found, strict=True):
        if len(indices) > 1:
            raise InputError(f"{place}: {len(indices)} columns are called {name!r}")
        if places.count(indices[0]) > 1:
            raise InputError(f"{place}: --columns names the column {name!r} twice")
    for line, cells in above:
        filled = len(cells) > max(places) and all(cells[column] for column in places)
        if filled and as_number(cells[places[-1]]) is not None:
            raise InputError(
                f"{sheet.path}, {sheet.place(line)}: data lies above the header on "
                f"{sheet.place(header[0])}"
            )
    return places


def absent_columns(sheet: InputSheet, wanted: Sequence[str], advice: str) -> InputError:
    """The refusal of a table in which `long_layout` found no header."""
    _, rows, position = find_header(sheet)
    return _absent(sheet, rows[position], wanted, advice)


def _absent(sheet: InputSheet, header: Row, wanted: Sequence[str], advice: str) -> InputError:
    line, cells = header
    absent = [name for name in wanted if not matches(name, cells)] or wanted
    return InputError(
        f"{sheet.path}, {sheet.place(line)}: the header has no column "
        f"{' or '.join(map(repr, absent))}, only {listing(map(quoted, cells))}; {advice}"
    )
