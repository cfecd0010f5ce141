"""Makes a RewardTable of rows that each hold one reward: those of a log, or the cells of means."""

from dataclasses import replace

import numpy as np

from meshbandit._base import counted
from meshbandit._config import Scale
from meshbandit._inputs.tables.cells import (
    RowCells,
    note_incomplete_strata,
    note_names,
    with_every_arm,
    with_shared_strata,
    without_missing,
)
from meshbandit._inputs.tables.scanning import DataRows
from meshbandit._inputs.tables.table import RewardTable, Strata
from meshbandit._inputs.tables.visitors import by_visitor, refuse_repeated_ids, refuse_reversal
from meshbandit._stats import Moments


def table_of_means(data: DataRows, scale: Scale) -> RewardTable:
    long = data.as_long()
    # The empty cells are all named at once, as arms that a site lacks.
    long = _in_unit_range(with_every_arm(long.only(~np.isnan(long.values[:, 0]))), scale)
    return _table(long, data)


def table_of_log(data: DataRows, scale: Scale) -> RewardTable:
    columns = [data.column(name, "--strata") for name in data.options.strata]
    data.note_use("strata", columns)
    long = _in_unit_range(with_every_arm(without_missing(data.as_long(), "reward")), scale)
    if data.options.unit is not None:
        long = with_every_arm(by_visitor(long, data.column(data.options.unit, "--unit")))
    elif data.layout.arm is not None:
        refuse_repeated_ids(long)
    if not columns:
        refuse_reversal(long)
        table = _table(long, data)
        return replace(table, strata=_one_stratum_each(table))

    long = with_shared_strata(long, columns, None)
    cells, rewards = RowCells.of(long, columns), long.values[:, 0]
    visitors = cells.add_up()
    note_incomplete_strata(long, cells, visitors)
    strata = cells.strata(Moments.of(visitors, cells.add_up(rewards), cells.add_up(rewards**2)))
    is_compared = visitors.min(axis=1)[cells.stratum_of] > 0
    return replace(_table(long.only(is_compared), data), strata=strata)


def _one_stratum_each(table: RewardTable) -> tuple[Strata, ...]:
    strata, arms = [], len(table.arms)
    for site, sizes in enumerate(table.sizes):
        offsets = table.offsets[site * arms : (site + 1) * arms + 1]
        values, starts = table.values[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0]
        sums, squares = np.add.reduceat(values, starts), np.add.reduceat(values**2, starts)
        strata.append(Strata(("",), Moments.of([sizes], [sums], [squares])))
    return tuple(strata)


def _in_unit_range(data: DataRows, scale: Scale) -> DataRows:
    """With the rewards in [0, 1]. If some were clipped, a second column has a 1 for each."""
    data.numbers.finish()
    values = data.values
    is_outside = (values < scale.low) | (values > scale.high)
    if not is_outside.any():
        return data if scale == Scale() else replace(data, values=scale.to_unit(values))
    data.reading.warn(f"moved {counted(int(is_outside.sum()), 'value')} into the range {scale}")
    clipped = scale.to_unit(np.clip(values, scale.low, scale.high))
    return replace(data, values=np.hstack((clipped, is_outside)))


def _table(long: DataRows, as_read: DataRows) -> RewardTable:
    sites, arms = note_names(long)
    cells = RowCells.of(long, [])
    sizes = cells.add_up()
    values = cells.in_order(long.values[:, 0], sizes)
    clipped = np.zeros(sizes.shape, np.int64)
    if long.values.shape[1] > 1:
        clipped = cells.add_up(np.ceil(long.values[:, 1])).astype(np.int64)
    offsets = np.concatenate(([0], np.cumsum(sizes)))
    skipped = tuple(sorted(set(as_read.sites.names) - set(sites)))
    return RewardTable(sites, arms, values, offsets, clipped, None, long.reading, (), skipped)
