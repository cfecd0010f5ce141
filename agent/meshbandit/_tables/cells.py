"""Groups a table's rows by site and arm, and sees to it that every such cell has data."""

import numpy as np

from meshbandit._base import InputError, Scale, counted, listing
from meshbandit._files import Reading, quoted
from meshbandit._numerics import Flags, Integers
from meshbandit._tables.doubts import warn_of_summaries
from meshbandit._tables.options import TableOptions
from meshbandit._tables.scanning import Scan
from meshbandit._tables.table import Table

_NAMED_CELLS = 50


def table_of_rewards(
    found: Scan, scale: Scale, options: TableOptions, reading: Reading, *, are_means: bool
) -> Table:
    values, cells = found.values.ravel(), _cells(found)
    if found.first_missing:
        present = ~np.isnan(values)
        if not are_means:  # There, the empty cells are all named below.
            _leave_out_missing(found, int((~present).sum()), "reward", options, reading)
        values, cells = values[present], cells[present]
    kept = _complete_arms(found, cells, options, reading)
    found.numbers.finish()
    if not kept.all():
        is_kept = kept[cells % len(kept)]
        values, cells = values[is_kept], cells[is_kept]
    sizes = np.bincount(cells, minlength=len(found.sites) * len(kept)).reshape(-1, len(kept))
    offsets = np.concatenate(([0], np.cumsum(sizes[:, kept])))
    # numpy sorts 16-bit numbers by their digits, which is several times faster.
    values = values[np.argsort(cells.astype(np.min_scalar_type(sizes.size)), kind="stable")]
    del cells  # At the limit of rows it holds 200 MB.
    outliers = np.flatnonzero((values < scale.low) | (values > scale.high))
    clipped = np.diff(np.searchsorted(outliers, offsets)).reshape(len(found.sites), -1)
    if len(outliers):
        reading.warn(f"moved {counted(len(outliers), 'value')} into the range {scale}")
    np.clip(values, scale.low, scale.high, out=values)
    sites, arms = _names(found, kept, reading)
    return Table(sites, arms, scale.to_unit(values), offsets, clipped, reading=reading)


def table_of_counts(found: Scan, scale: Scale, options: TableOptions, reading: Reading) -> Table:
    found.numbers.finish()
    cells, (successes, trials) = _cells(found), found.values.T
    present = ~np.isnan(successes + trials)
    if found.first_missing:
        _leave_out_missing(found, int((~present).sum()), "count", options, reading)
    present &= trials > 0
    kept = _complete_arms(found, cells[present], options, reading)
    shape = len(found.sites), len(kept)
    wins, sizes = (
        np.bincount(cells[present], each[present], shape[0] * shape[1]).reshape(shape)
        for each in (successes, trials)
    )
    warn_of_summaries(reading, found.sites, np.hstack((wins, sizes)).astype(float))
    warn_of_summaries(reading, found.arms, np.vstack((wins, sizes)).astype(float).T)
    wins, sizes = wins[:, kept], sizes[:, kept]
    if sizes.sum() > 2**53:
        raise InputError(f"{reading.path}: more than {2**53:,} trials, the limit")
    sites, arms = _names(found, kept, reading)
    rates, offsets = scale.to_unit((wins / sizes).ravel()), np.arange(sizes.size + 1)
    none_clipped = np.zeros(sizes.shape, np.int64)
    return Table(sites, arms, rates, offsets, none_clipped, sizes.astype(np.int64), reading)


def _cells(found: Scan) -> Integers:
    """The cell of each row of a long table, or of each value of a wide one."""
    first = found.site_indices.astype(np.int32) * len(found.arms)
    if len(found.arm_indices):
        return np.asarray(first + found.arm_indices)
    return np.add.outer(first, np.arange(len(found.arms), dtype=np.int32)).ravel()


def _names(found: Scan, kept: Flags, reading: Reading) -> tuple[tuple[str, ...], tuple[str, ...]]:
    sites = tuple(found.sites.names)
    arms = tuple(found.arms.names[arm] for arm in np.flatnonzero(kept))
    reading.names = {"site": sites, "arm": arms}
    return sites, arms


def _leave_out_missing(
    found: Scan, count: int, what: str, options: TableOptions, reading: Reading
) -> None:
    if options.missing == "refuse":
        others = f" ({count:,} are in all)" * (count > 1)
        raise InputError(
            f"{reading.path}, {found.first_missing}: the {what} is missing{others}; "
            "--missing skip leaves such rows out"
        )
    reading.skipped.append(counted(count, f"missing {what}"))
    reading.warn(f"left out {reading.skipped[-1]}, the first at {found.first_missing}")


def _complete_arms(found: Scan, cells: Integers, options: TableOptions, reading: Reading) -> Flags:
    """Which arms every site has data for. Others are refused, or with --missing skip left out."""
    filled = np.zeros((len(found.sites), len(found.arms)), bool)
    filled.ravel()[cells] = True
    kept = np.asarray(filled.all(axis=0))
    if kept.all():
        return kept
    if options.missing == "skip" and kept.sum() > 1:
        names = listing(quoted(found.arms.names[arm]) for arm in np.flatnonzero(~kept))
        reading.skipped.append(
            f"{counted(int((~kept).sum()), 'arm')} that some site lacks, {names}"
        )
        reading.warn(f"left out {reading.skipped[-1]}: {_empty_cells(found, filled, 10)}")
        return kept
    count = filled.size - int(np.count_nonzero(filled))
    advice = (
        "Leave out sites or arms with --ignore, or all the arms that some site lacks with "
        "--missing skip"
        if kept.sum() > 1
        else "Fewer than two arms are complete, so --missing skip cannot help; leave out sites "
        "with --ignore"
    )
    raise InputError(
        f"{reading.path}: every site needs data for every arm, but "
        f"{'1 cell is' if count == 1 else f'{count:,} cells are'} empty: "
        f"{_empty_cells(found, filled, _NAMED_CELLS)}. {advice}"
    )


def _empty_cells(found: Scan, filled: Flags, most: int) -> str:
    """The first `most` empty cells in words, and a count of the rest."""
    has_one_row = len(found.site_indices) == len(found.sites) and not len(found.arm_indices)
    parts, room = [], most
    for site in np.flatnonzero(~filled.all(axis=1)):
        arms = [found.arms.names[arm] for arm in np.flatnonzero(~filled[site])[:room]]
        place = "first on " * (not has_one_row) + found.sites.places[site]
        parts.append(f"{found.sites.names[site]} ({place}) lacks {', '.join(arms)}")
        room -= len(arms)
        if not room:
            break
    rest = filled.size - int(np.count_nonzero(filled)) - (most - room)
    return "; ".join(parts + [f"and {rest:,} more"] * (rest > 0))
