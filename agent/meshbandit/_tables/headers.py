"""Finding a table's delimiter and header, below any title."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from meshbandit._base import InputError, Scale, listing
from meshbandit._tables.csv import HEAD_LINES, Row, Sheet, quoted
from meshbandit._tables.numbers import as_number


def _likeliest_preview(sheet: Sheet) -> tuple[str, list[Row]]:
    """The delimiter that sets the most numbers apart, else the most cells, and its first rows."""

    def score(delimiter: str) -> tuple[int, int]:
        cells = [cell for _, row in sheet.preview(delimiter) for cell in row[1:20]]
        return sum(as_number(cell) is not None for cell in cells), len(cells)

    delimiter = max(sheet.delimiters, key=score)
    rows = sheet.preview(delimiter)
    if not any(len(cells) > 1 for _, cells in rows):
        # A stray quote may be what hides the columns. Unlike a preview, reading reports it.
        commonest = max(sheet.delimiters, key="".join(sheet.head).count)
        list(islice(sheet.rows(commonest), HEAD_LINES))
        cause = "has only one column" if rows else "is empty"
        raise InputError(
            f"{sheet.path}: the table {cause}; it needs a header and rows, with commas, "
            "semicolons or tabs between the cells"
        )
    return delimiter, rows


def _header_row(rows: list[Row]) -> Row:
    """The first row that is as wide as most are. Narrower rows above it are a title."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    usual = max(widths, key=lambda width: (widths[width], width))
    return next(row for row in rows if len(row[1]) >= usual)


def find_wide_header(sheet: Sheet, scale: Scale) -> tuple[str, Row, int]:
    """The delimiter, the header, and how many empty columns lie left of the table."""
    delimiter, rows = _likeliest_preview(sheet)
    line, header = _header_row(rows)
    table = [cells for number, cells in rows if number >= line]
    margin = min(next(index for index, cell in enumerate(cells) if cell) for cells in table)
    margin = min(margin, len(header) - 2)
    if header[margin].casefold() != "site":
        sites = [cells[margin] for cells in table[1:]]
        _check_names_are_names(f"{sheet.path}, line {line}", header[margin:], sites, scale)
    return delimiter, (line, header), margin


def _check_names_are_names(place: str, header: list[str], sites: list[str], scale: Scale) -> None:
    """Refuse a wide table that would lose its first row or column of means to the names."""
    corner, *arms = header
    if "site" in map(str.casefold, arms):
        raise InputError(f"{place}: the column 'site' must be the first, with the arms after it")
    if corner and _look_like_means(arms, scale, whole_too=True):
        raise InputError(
            f"{place}: this looks like data, but a header that names every column must come "
            "first; if these numbers are the arms' names, call the first column 'site'"
        )
    if _look_like_means(sites, scale, whole_too=False):
        raise InputError(
            f"{place}: the first column looks like data, but it must name the sites; if these "
            "numbers are their names, call the column 'site'"
        )


def _look_like_means(cells: list[str], scale: Scale, *, whole_too: bool) -> bool:
    numbers = [number for cell in cells if (number := as_number(cell)) is not None]
    if len(numbers) < sum(map(bool, cells)):
        return False
    return any(
        not number.is_integer() or (whole_too and scale.low <= number <= scale.high)
        for number in numbers
    )


def _matches(name: str, header: Iterable[str]) -> list[int]:
    """The columns called `name`: exactly so if any is, else in another letter case."""
    cells = list(enumerate(header))
    exact = [index for index, cell in cells if cell == name]
    return exact or [index for index, cell in cells if cell.casefold() == name.casefold()]


def find_long_header(
    sheet: Sheet, columns: tuple[str, str, str], site: str | None
) -> tuple[str, Row, list[int]]:
    """The delimiter, the header, and the indices of `columns`, less the site's if it is absent."""
    previews = {delimiter: sheet.preview(delimiter) for delimiter in sheet.delimiters}
    choices: list[tuple[str, ...]] = [columns] if site is None else [columns, columns[1:]]
    for wanted in choices:
        for delimiter, rows in previews.items():
            for position, (line, header) in enumerate(rows):
                found = [_matches(name.strip(), header) for name in wanted]
                if all(found):
                    places = _check_long_header(sheet.path, line, wanted, found, rows[:position])
                    return delimiter, (line, header), places
    line, header = _header_row(_likeliest_preview(sheet)[1])
    absent = [name for name in choices[-1] if not _matches(name.strip(), header)]
    raise InputError(
        f"{sheet.path}, line {line}: the header has no column {' or '.join(map(repr, absent))}, "
        f"only {listing(map(quoted, header))}; name yours with --columns SITE,ARM,REWARD, or "
        "use --means for a table with a column per arm"
    )


def _check_long_header(
    path: Path, line: int, wanted: tuple[str, ...], found: list[list[int]], above: list[Row]
) -> list[int]:
    places = [indices[0] for indices in found]
    for name, indices in zip(wanted, found, strict=True):
        if len(indices) > 1:
            raise InputError(f"{path}, line {line}: {len(indices)} columns are called {name!r}")
        if places.count(indices[0]) > 1:
            raise InputError(f"{path}, line {line}: --columns names the column {name!r} twice")
    for number, cells in above:
        filled = len(cells) > max(places) and all(cells[place] for place in places)
        if filled and as_number(cells[places[-1]]) is not None:
            raise InputError(f"{path}, line {number}: data lies above the header on line {line}")
    return places
