"""Sees to it that every site has data for every arm, and adds rows up by stratum and arm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from meshbandit._base import InputError, counted, limits, listing, quoted
from meshbandit._inputs.files import Labels, batches
from meshbandit._inputs.tables.grouping import grouped
from meshbandit._inputs.tables.numbers import IF_MISSING
from meshbandit._inputs.tables.scanning import DataRows
from meshbandit._inputs.tables.selection import BLANK
from meshbandit._inputs.tables.table import Strata
from meshbandit._stats import Flags, Floats, Integers, Moments, SiteLog

_NAMED_CELLS = 50


def without_missing(data: DataRows, what: str) -> DataRows:
    """The rows that have all their values. Others are refused, unless --missing skips them."""
    is_missing = np.isnan(data.values)
    if not is_missing.any():
        return data
    row, position = np.argwhere(is_missing)[0]
    layout, count = data.layout, int(is_missing.any(axis=1).sum())
    column = layout.values[data.arm_of[row] if layout.arm is None else position]
    place = f"{data.sheet.place(data.rows.lines[row])}, column {layout.title(column)}"
    if data.options.missing == "refuse":
        others = f" ({count:,} are in all)" if count > 1 else ""
        # With a column for each arm, an empty cell is seldom a visitor.
        advice = "--missing skip leaves such cells out" if layout.arm is None else IF_MISSING
        raise InputError(f"{data.sheet.path}, {place}: the {what} is missing{others}; {advice}")
    data.reading.skipped.append(counted(count, f"missing {what}"))
    data.reading.warn(f"left out {data.reading.skipped[-1]}, the first at {place}")
    return data.only(~np.isnan(data.values.sum(axis=1)))


def with_every_arm(data: DataRows, visitors: Floats | None = None) -> DataRows:
    """Refuse a site that lacks an arm, or as --missing says, leave out the site or the arm."""
    cells = RowCells.of(data, []).cell_of
    filled = np.zeros((len(data.sites), len(data.arms)), bool)
    filled.ravel()[cells if visitors is None else cells[visitors > 0]] = True
    if filled.all():
        return data
    sites, arms = np.asarray(filled.all(axis=1)), np.asarray(filled.all(axis=0))
    missing = data.options.missing
    if missing == "skip-sites" and sites.any():
        return _without_sites(data, ~sites, "that lack an arm")
    if missing == "skip" and arms.sum() > 1:
        names = listing(map(quoted, data.arms.only(~arms).names))
        left_out = f"{counted(int((~arms).sum()), 'arm')} that some site lacks, {names}"
        data.reading.skipped.append(left_out)
        data.reading.warn(f"left out {left_out}: {_empty_cells(data, filled, 10)}")
        data = data.only(arms[data.arm_of])
        return replace(data, arms=data.arms.only(arms), arm_of=np.cumsum(arms)[data.arm_of] - 1)
    ways = ["Leave out sites or arms with --ignore"]
    if sites.any():
        ways.append("all the sites that lack an arm with --missing skip-sites")
    if arms.sum() > 1:
        ways.append("all the arms that some site lacks with --missing skip")
    count = filled.size - int(np.count_nonzero(filled))
    raise data.refusal(
        f"every site needs data for every arm, but "
        f"{'1 cell is' if count == 1 else f'{count:,} cells are'} empty: "
        f"{_empty_cells(data, filled, _NAMED_CELLS)}. {', or '.join(ways)}"
    )


def _without_sites(data: DataRows, dropped: Flags, why: str) -> DataRows:
    names = data.sites.only(dropped).names
    left_out = f"{counted(len(names), 'site')} {why}, {listing(map(quoted, names), 8)}"
    data.reading.skipped.append(left_out)
    data.reading.warn(f"left out {left_out}")
    data = data.only(~dropped[data.site_of])
    site_of = np.cumsum(~dropped)[data.site_of] - 1
    return replace(data, sites=data.sites.only(~dropped), site_of=site_of)


def _empty_cells(data: DataRows, filled: Flags, most: int) -> str:
    """The first `most` empty cells in words, and a count of the rest."""
    has_one_row = data.layout.arm is None and data.reading.rows == len(data.sites)
    parts, room = [], most
    for site in np.flatnonzero(~filled.all(axis=1)):
        arms = [data.arms.names[arm] for arm in np.flatnonzero(~filled[site])[:room]]
        place = data.sites.places[site] if has_one_row else f"first on {data.sites.places[site]}"
        parts.append(f"{data.sites.names[site]} ({place}) lacks {', '.join(arms)}")
        room -= len(arms)
        if not room:
            break
    if rest := filled.size - int(np.count_nonzero(filled)) - (most - room):
        parts.append(f"and {rest:,} more")
    return "; ".join(parts)


@dataclass(frozen=True)
class RowCells:
    """Where rows fall among the strata of all sites. A stratum belongs to one site."""

    names: list[str]  # By stratum.
    sites: Integers  # By stratum.
    stratum_of: Integers  # By row.
    cell_of: Integers  # By row.
    arms: int

    @classmethod
    def of(
        cls,
        data: DataRows,
        columns: Sequence[int],
        is_pooled: Flags | None = None,
        cut_into: Integers | None = None,
    ) -> "RowCells":
        """The sites that are pooled have one stratum each, as all have if there are no columns.

        ``cut_into`` has each row's part by the covariates.
        """
        names, sites, stratum_of = (
            [""] * len(data.sites),
            np.arange(len(data.sites)),
            data.site_of,
        )
        titles, labels = [*map(data.layout.name, columns)], [*map(data.labels, columns)]
        if cut_into is not None:
            titles.append("+".join(data.options.covariates))
            labels.append(Labels([f"part {at + 1}" for at in range(cut_into.max() + 1)], cut_into))
        if labels:
            is_pooled = np.zeros(len(sites), bool) if is_pooled is None else is_pooled
            keys = (np.where(is_pooled[data.site_of], 0, each.of_rows) for each in labels)
            stratum_of, first_rows = grouped(data.site_of, *keys)
            if len(first_rows) * len(data.arms) > limits.TABLE_ROWS:
                raise data.refusal(f"more than {limits.TABLE_ROWS:,} cells in strata, the limit")
            sites = data.site_of[first_rows]
            parts = [
                [f"{title}={texts[at] or BLANK}" for at in of_rows[first_rows]]
                for title, (texts, of_rows) in zip(titles, labels, strict=True)
            ]
            rows = zip(is_pooled[sites], zip(*parts, strict=True), strict=True)
            names = ["" if is_whole else ", ".join(each) for is_whole, each in rows]
        # The fewest bits will do, and numpy sorts 8 or 16 of them several times faster.
        cell_of = stratum_of.astype(np.min_scalar_type(len(names) * len(data.arms)))
        cell_of *= len(data.arms)
        cell_of += data.arm_of.astype(cell_of.dtype)
        return cls(names, sites, stratum_of, cell_of, len(data.arms))

    def add_up(self, values: Floats | None = None) -> np.ndarray:
        """By stratum and arm, the sum of the rows' values, or else the number of rows."""
        sums = np.zeros(len(self.names) * self.arms, int if values is None else float)
        for rows in self._batches():
            sums += np.bincount(
                self.cell_of[rows], None if values is None else values[rows], len(sums)
            )
        return sums.reshape(-1, self.arms)

    def in_order(self, values: Floats, sizes: Integers) -> Floats:
        """The rows' values by cell, and in file order within a cell. `sizes` is `add_up()`."""
        ordered, free = np.empty(len(values)), np.cumsum(sizes) - sizes.ravel()
        for rows in self._batches():
            order = np.argsort(self.cell_of[rows], kind="stable")
            counts = np.bincount(self.cell_of[rows], minlength=len(free))
            free += counts
            places = np.repeat(free - np.cumsum(counts), counts) + np.arange(len(order))
            ordered[places] = values[rows].take(order)
        return ordered

    def _batches(self) -> list[slice]:
        return batches(len(self.cell_of), least=len(self.names) * self.arms)

    def by_site(self) -> list[Integers]:
        """Each site's strata."""
        order = np.argsort(self.sites, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.sites))[:-1])

    def moments(self, values: Floats, rows: Flags | None = None) -> Moments:
        """By stratum and arm, of all rows or of some."""
        if rows is not None:
            return replace(self, cell_of=self.cell_of[rows]).moments(values[rows])
        return Moments.of(self.add_up(), self.add_up(values), self.add_up(values**2))

    def shared(self, moments: Moments) -> list[Integers]:
        """Each site's strata that have visitors of every arm."""
        is_complete = moments.counts.min(axis=1) > 0
        return [own[is_complete[own]] for own in self.by_site()]

    def of_segments(self, segments: Sequence[Moments]) -> list[tuple[Moments, ...]]:
        """By site, each segment's moments in the strata where it has every arm."""
        by_segment = [[each[own] for own in self.shared(each)] for each in segments]
        return [tuple(each[site] for each in by_segment) for site in range(self.sites.max() + 1)]

    def strata(
        self,
        metrics: Sequence[Moments],
        segments: Sequence[tuple[Moments, ...]],
        excess: Floats | None = None,
    ) -> tuple[Strata, ...]:
        """By site. ``excess`` has sums by metric, side, stratum and arm."""
        strata = []
        for own, its_segments in zip(self.shared(metrics[0]), segments, strict=True):
            means, counts = np.zeros((len(metrics), 2, self.arms)), metrics[0].counts[own]
            if excess is not None:
                means = np.average(excess[:, :, own] / counts, 2, counts.sum(axis=1))
            log = SiteLog(tuple(each[own] for each in metrics), means, its_segments)
            strata.append(Strata(tuple(self.names[at] for at in own), log))
        return tuple(strata)


def sites_without_strata(data: DataRows, columns: Sequence[int], visitors: Floats | None) -> Flags:
    """The sites where no stratum has every arm. Without `visitors`, each row is one."""
    cells = RowCells.of(data, columns)
    return np.asarray(np.bincount(cells.sites, cells.add_up(visitors).all(axis=1)) == 0)


def with_shared_strata(data: DataRows, columns: Sequence[int], visitors: Floats | None) -> DataRows:
    """Refuse a site where no stratum has every arm, unless --missing skip-sites leaves it out."""
    if not columns:
        return data
    lacks = sites_without_strata(data, columns, visitors)
    if not lacks.any():
        return data
    titles = " and ".join(map(data.layout.title, columns))
    if data.options.missing == "skip-sites" and not lacks.all():
        return _without_sites(data, lacks, f"where no value of {titles} has every arm")
    names = [data.layout.name(column) for column in columns]
    pooling = (
        "drop --strata" if data.options.strata else f"give {data.options.adding('ignore', names)}"
    )
    skipping = "" if lacks.all() else "Leave such sites out with --missing skip-sites. "
    raise data.refusal(
        f"arms are compared within each value of {titles}, but no value has every arm at "
        f"{listing(map(quoted, data.sites.only(lacks).names), 8)}. {skipping}If the rewards do "
        f"not depend on {titles}, {pooling}"
    )


def note_incomplete_strata(data: DataRows, cells: RowCells, visitors: np.ndarray) -> None:
    """Where an arm is absent there is nothing to compare, and pooling could favour another arm."""
    lost = np.flatnonzero(visitors.any(axis=1) & ~visitors.all(axis=1))
    if len(lost):
        first = (
            f"{quoted(cells.names[lost[0]])} at {quoted(data.sites.names[cells.sites[lost[0]]])}"
        )
        count = counted(int(visitors[lost].sum()), "visitor")
        data.reading.skipped.append(f"{count} in strata that lack an arm, such as {first}")
        data.reading.warn(f"left out {data.reading.skipped[-1]}")


def note_names(data: DataRows) -> tuple[tuple[str, ...], tuple[str, ...]]:
    sites, arms = tuple(data.sites.names), tuple(data.arms.names)
    data.reading.names = {"site": sites, "arm": arms}
    return sites, arms
