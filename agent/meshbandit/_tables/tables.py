"""The two forms of table: means by site and arm, and logged rewards."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np

from meshbandit._base import InputError, Scale, limits, listing, suggestion
from meshbandit._numerics import Floats, Integers
from meshbandit._tables.csv import check_name, open_sheet
from meshbandit._tables.headers import find_long_header, find_wide_header
from meshbandit._tables.numbers import RewardReader

_NAMED_CELLS = 50
_SUMMARY_NAMES = {"total", "sum", "average", "avg", "mean", "all", "overall"}


@dataclass(frozen=True, eq=False)
class Table:
    """Rewards in [0, 1], grouped by cell. A cell's index is ``site * len(arms) + arm``."""

    sites: tuple[str, ...]
    arms: tuple[str, ...]
    values: Floats  # In file order within a cell.
    offsets: Integers  # Cell c is values[offsets[c]:offsets[c + 1]], and is never empty.
    clipped: Integers  # By site and arm, how many values were moved to an end of the range.

    @property
    def sizes(self) -> Integers:
        """By site and arm, the number of logged rewards."""
        return np.diff(self.offsets).reshape(len(self.sites), len(self.arms))

    @cached_property
    def means(self) -> Floats:
        sums = np.add.reduceat(self.values, self.offsets[:-1])
        return (sums / np.diff(self.offsets)).reshape(len(self.sites), len(self.arms))


def read_means(path: Path, scale: Scale, *, clip: bool = False, encoding: str = "utf-8") -> Table:
    """Read a wide table: a row per site, a column per arm, site names first."""
    sites = _Names(path, "site", limits.SIMULATED_AGENTS)
    arms = _Names(path, "arm", limits.ARMS)
    values = array("d")
    with open_sheet(path, encoding) as sheet:
        delimiter, (header_line, header), margin = find_wide_header(sheet, scale)
        for column, name in enumerate(header[margin + 1 :], margin + 2):
            arms.add(name, f"line {header_line}, column {column}")
        reader = RewardReader(path, delimiter, scale, clip)
        for line, cells in sheet.rows(delimiter, header_line):
            if len(cells) > len(header) or any(cells[:margin]):
                raise _too_wide(path, line, header_line)
            site, *texts = cells[margin:] + [""] * (len(header) - len(cells))
            sites.add(site, f"line {line}")
            values.extend(
                reader.read(text, line, arm) if text else np.nan
                for arm, text in zip(arms, texts, strict=True)
            )
    if not sites:
        raise InputError(f"{path}: there are no rows below the header on line {header_line}")
    means = np.frombuffer(values)
    if len(empty := np.flatnonzero(np.isnan(means))):
        raise _empty_cells(path, empty, sites, arms, with_lines=True)
    grid = means.reshape(len(sites), len(arms))
    _refuse_summary(path, sites, grid)
    _refuse_summary(path, arms, grid.T)
    reader.finish()
    return _table(sites, arms, means, np.arange(len(means) + 1), scale)


def read_rewards(
    path: Path,
    scale: Scale,
    *,
    columns: tuple[str, str, str] = ("site", "arm", "reward"),
    clip: bool = False,
    encoding: str = "utf-8",
    site: str | None = None,
) -> Table:
    """Read a long table, with a row per reward.

    With `site`, only that site's rows are kept, and a file with no site column is all its own.
    """
    if len(set(columns)) < 3:
        raise InputError(f"--columns {','.join(columns)}: name three different columns")
    sites = _Names(path, "site", limits.SIMULATED_AGENTS)
    arms = _Names(path, "arm", limits.ARMS)
    site_indices, arm_indices, values = array("H"), array("H"), array("d")
    other_sites: dict[str, None] = {}
    with open_sheet(path, encoding) as sheet:
        delimiter, (header_line, header), places = find_long_header(sheet, columns, site)
        site_column, (arm_column, reward_column) = places[0], places[-2:]
        only_site = site if len(places) == 2 else None
        reader = RewardReader(path, delimiter, scale, clip)
        width, reward_name = len(header), header[reward_column]
        for count, (line, cells) in enumerate(sheet.rows(delimiter, header_line)):
            if count == limits.TABLE_ROWS:
                raise InputError(f"{path}, line {line}: more than {count:,} rows, the limit")
            if len(cells) != width:
                if len(cells) > width:
                    raise _too_wide(path, line, header_line)
                cells += [""] * (width - len(cells))
            name, arm = only_site or cells[site_column], cells[arm_column]
            if name not in sites:
                if site is not None and name and name != site:
                    if len(other_sites) < limits.SIMULATED_AGENTS:
                        other_sites[name] = None
                    continue
                sites.add(name, f"line {line}")
            if arm not in arms:
                arms.add(arm, f"line {line}")
            site_indices.append(sites[name])
            arm_indices.append(arms[arm])
            values.append(reader.read(cells[reward_column], line, reward_name))
    if site is not None and other_sites and not sites:
        raise InputError(
            f"{path}: no row is for the site {site!r}; {suggestion(site, other_sites)}"
        )
    if not sites:
        raise InputError(f"{path}: there are no rows below the header on line {header_line}")
    reader.finish()
    cell_indices = np.array(site_indices, dtype=np.int32) * len(arms) + np.asarray(arm_indices)
    counts = np.bincount(cell_indices, minlength=len(sites) * len(arms))
    if not counts.all():
        raise _empty_cells(path, np.flatnonzero(counts == 0), sites, arms, with_lines=False)
    grouped = np.frombuffer(values)[np.argsort(cell_indices, kind="stable")]
    del values, cell_indices  # At the limit of rows, these hold 600 MB.
    return _table(sites, arms, grouped, np.concatenate(([0], np.cumsum(counts))), scale)


class _Names(dict[str, int]):
    """Names and their indices, in order of first appearance."""

    def __init__(self, path: Path, what: str, limit: int) -> None:
        self._path, self._what, self._limit = path, what, limit
        self.places: list[str] = []

    def add(self, name: str, place: str) -> None:
        where = f"{self._path}, {place}"
        check_name(name, self._what, where)
        if name in self:
            raise InputError(
                f"{where}: the {self._what} {name!r} is already on {self.places[self[name]]}"
            )
        if len(self) == self._limit:
            raise InputError(f"{where}: more than {self._limit:,} {self._what}s, the limit")
        self[name] = len(self)
        self.places.append(place)


def _table(sites: _Names, arms: _Names, values: Floats, offsets: Integers, scale: Scale) -> Table:
    outliers = np.flatnonzero((values < scale.low) | (values > scale.high))
    clipped = np.diff(np.searchsorted(outliers, offsets)).reshape(len(sites), len(arms))
    np.clip(values, scale.low, scale.high, out=values)
    return Table(tuple(sites), tuple(arms), scale.to_unit(values), offsets, clipped)


def _refuse_summary(path: Path, names: _Names, rows: Floats) -> None:
    """A spreadsheet's last row or column of totals would pass for one more site or arm."""
    name = next(reversed(names))
    computed = (
        name.casefold() in _SUMMARY_NAMES
        and len(rows) > 2
        and any(np.allclose(rows[-1], of(rows[:-1], axis=0), rtol=0.01) for of in (np.sum, np.mean))
    )
    if computed or name.casefold() == "grand total":
        raise InputError(
            f"{path}, {names.places[-1]}: {name!r} looks like a summary of the others; "
            "delete it, or rename it if it is data"
        )


def _twins(names: _Names) -> str:
    """The end of a message, if one name was typed in two ways: a common cause of empty cells."""
    seen: dict[str, str] = {}
    for name, place in zip(names, names.places, strict=True):
        first = seen.setdefault(normalize("NFKC", name).casefold(), name)
        if first != name:
            return f"; note that {name!a} ({place}) and {first!a} are different names"
    return ""


def _too_wide(path: Path, line: int, header_line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: a cell has no column in the header on line {header_line}; name "
        "the column, or put quotes around a name or number that holds the delimiter"
    )


def _empty_cells(
    path: Path, cells: Integers, sites: _Names, arms: _Names, *, with_lines: bool
) -> InputError:
    site_names, arm_names = list(sites), list(arms)
    lacking: dict[str, list[str]] = {}
    for cell in cells[:_NAMED_CELLS].tolist():
        site, arm = divmod(cell, len(arms))
        place = sites.places[site] if with_lines else f"first on {sites.places[site]}"
        lacking.setdefault(f"{site_names[site]} ({place})", []).append(arm_names[arm])
    named = "; ".join(f"{site} lacks {', '.join(names)}" for site, names in lacking.items())
    rest = f"; and {len(cells) - _NAMED_CELLS:,} more" if len(cells) > _NAMED_CELLS else ""
    rest += _twins(sites) + _twins(arms)
    count = "1 cell is" if len(cells) == 1 else f"{len(cells):,} cells are"
    return InputError(
        f"{path}: every site needs data for every arm, but {count} empty: {named}{rest}"
    )


def read_weights(path: Path, sites: Sequence[str], *, encoding: str = "utf-8") -> Floats:
    """Read a table of ``site,weight``, and give each of these sites its weight, as written."""
    scale = Scale(0, 2.0**100)  # A power of two, so that scaling changes no digit.
    table = read_means(path, scale, encoding=encoding)
    weights = dict(zip(table.sites, scale.from_unit(table.means[:, 0]), strict=True))
    if len(table.arms) != 1 or set(weights) != set(sites) or not all(weights.values()):
        raise InputError(f"{path}: it needs one weight above 0 for each of {listing(sites)}")
    return np.array([weights[site] for site in sites])
