"""Makes a Table of rows that each hold one reward: those of a log, or the cells of means."""

from dataclasses import replace

import numpy as np

from meshbandit._base import counted
from meshbandit._config import Scale
from meshbandit._inputs.tables.cells import (
    Cells,
    note_incomplete_strata,
    note_names,
    with_every_arm,
    with_shared_strata,
    without_missing,
)
from meshbandit._inputs.tables.doubts import refuse_twin_values
from meshbandit._inputs.tables.scanning import Scan
from meshbandit._inputs.tables.table import Strata, Table
from meshbandit._inputs.tables.visitors import by_visitor, refuse_repeated_ids, refuse_reversal


def table_of_means(found: Scan, scale: Scale) -> Table:
    long = found.as_long()
    # The empty cells are all named at once, as arms that a site lacks.
    long = _in_unit_range(with_every_arm(long.only(~np.isnan(long.values[:, 0]))), scale)
    return _table(long, found)


def table_of_log(found: Scan, scale: Scale) -> Table:
    columns = [found.column(name, "--strata") for name in found.options.strata]
    refuse_twin_values(found, columns)
    found.note_use("strata", columns)
    long = _in_unit_range(with_every_arm(without_missing(found.as_long(), "reward")), scale)
    if found.options.unit is not None:
        long = with_every_arm(by_visitor(long, found.column(found.options.unit, "--unit")))
    elif found.layout.arm is not None:
        refuse_repeated_ids(long)
    if not columns:
        refuse_reversal(long)
        table = _table(long, found)
        return replace(table, strata=_one_stratum_each(table))

    long = with_shared_strata(long, columns, None)
    cells, rewards = Cells.of(long, columns), long.values[:, 0]
    visitors = cells.add_up()
    note_incomplete_strata(long, cells, visitors)
    strata = cells.strata(visitors, cells.add_up(rewards), cells.add_up(rewards**2))
    is_compared = visitors.min(axis=1)[cells.stratum_of] > 0
    return replace(_table(long.only(is_compared), found), strata=strata)


def _one_stratum_each(table: Table) -> tuple[Strata, ...]:
    strata, arms = [], len(table.arms)
    for site, sizes in enumerate(table.sizes):
        offsets = table.offsets[site * arms : (site + 1) * arms + 1]
        values, starts = table.values[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0]
        sums, squares = np.add.reduceat(values, starts), np.add.reduceat(values**2, starts)
        strata.append(Strata(("",), sizes[None], sums[None], squares[None]))
    return tuple(strata)


def _in_unit_range(found: Scan, scale: Scale) -> Scan:
    """With the rewards in [0, 1]. If some were clipped, a second column has a 1 for each."""
    found.numbers.finish()
    values = found.values
    is_outside = (values < scale.low) | (values > scale.high)
    if not is_outside.any():
        return found if scale == Scale() else replace(found, values=scale.to_unit(values))
    found.reading.warn(f"moved {counted(int(is_outside.sum()), 'value')} into the range {scale}")
    clipped = scale.to_unit(np.clip(values, scale.low, scale.high))
    return replace(found, values=np.hstack((clipped, is_outside)))


def _table(long: Scan, as_read: Scan) -> Table:
    sites, arms = note_names(long)
    cells = Cells.of(long, [])
    sizes = cells.add_up()
    values = cells.in_order(long.values[:, 0], sizes)
    clipped = np.zeros(sizes.shape, np.int64)
    if long.values.shape[1] > 1:
        clipped = cells.add_up(np.ceil(long.values[:, 1])).astype(np.int64)
    offsets = np.concatenate(([0], np.cumsum(sizes)))
    skipped = tuple(sorted(set(as_read.sites.names) - set(sites)))
    return Table(sites, arms, values, offsets, clipped, None, long.reading, (), skipped)
