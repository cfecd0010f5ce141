"""Makes a RewardTable of rows that each hold one reward: those of a log, or the cells of means."""

from dataclasses import replace

import numpy as np

from meshbandit._config import Launch, Scale
from meshbandit._inputs.tables.cells import (
    RowCells,
    note_incomplete_strata,
    note_names,
    with_every_arm,
    with_shared_strata,
)
from meshbandit._inputs.tables.covariates import parts_by_covariates
from meshbandit._inputs.tables.metrics import by_visitor, with_every_value
from meshbandit._inputs.tables.scanning import DataRows
from meshbandit._inputs.tables.segments import rows_of_segments
from meshbandit._inputs.tables.table import RewardTable, Strata
from meshbandit._inputs.tables.visitors import refuse_repeated_ids, refuse_reversal, visitors_in
from meshbandit._stats import Moments, SiteLog


def table_of_means(data: DataRows, scale: Scale) -> RewardTable:
    long = data.as_long()
    # The empty cells are all named at once, as arms that a site lacks.
    long = with_every_arm(long.only(~np.isnan(long.values[:, 0])))
    data.numbers.finish()
    return _table(by_visitor(long, Launch.of_reward(scale).metrics, None), data)


def table_of_log(data: DataRows, scale: Scale) -> RewardTable:
    options, visitors = data.options, None
    metrics = (options.launch or Launch.of_reward(scale)).metrics
    columns = [data.column(name, "--strata") for name in options.strata]
    data.note_use("strata", columns)
    long = with_every_arm(with_every_value(data.as_long(), metrics))
    data.numbers.finish()
    if options.unit is not None:
        long, visitors = visitors_in(long, data.column(options.unit, "--unit"))
    long = by_visitor(long, metrics, visitors)
    if visitors is not None:
        long = with_every_arm(long)
    elif data.layout.arm is not None:
        refuse_repeated_ids(long)
    if not columns:
        refuse_reversal(long)
    was_clipped = long.values.shape[1] > len(metrics)
    if columns or options.launch or was_clipped:
        return _stratified(with_shared_strata(long, columns, None), data, columns, len(metrics))
    table = _table(long, data)
    return replace(table, strata=_one_stratum_each(table))


def _stratified(long: DataRows, as_read: DataRows, columns: list[int], metrics: int) -> RewardTable:
    """Segments are compared within the strata that were named, as finer ones would be too thin."""
    cells = RowCells.of(long, columns)
    segments = cells.of_segments(
        [cells.moments(long.values[:, 0], rows) for rows in rows_of_segments(long, "visitor")]
    )
    if covariates := [long.column(name, "--covariates") for name in long.options.covariates]:
        long.note_use("covariates", covariates)
        parts = parts_by_covariates(long, covariates, cells)
        long = long.only(parts >= 0)
        cells = RowCells.of(long, columns, cut_into=parts[parts >= 0])
    visitors, (values, clipped) = cells.add_up(), np.split(long.values.T, [metrics])
    note_incomplete_strata(long, cells, visitors)
    excess = [[cells.add_up((side * each).clip(0)) for side in (1, -1)] for each in clipped]
    strata = cells.strata(
        [*map(cells.moments, values)], segments, np.array(excess) if excess else None
    )
    is_compared = visitors.min(axis=1)[cells.stratum_of] > 0
    return replace(_table(long.only(is_compared), as_read), strata=strata)


def _one_stratum_each(table: RewardTable) -> tuple[Strata, ...]:
    strata, arms = [], len(table.arms)
    for site, sizes in enumerate(table.sizes):
        offsets = table.offsets[site * arms : (site + 1) * arms + 1]
        values, starts = table.values[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0]
        sums, squares = np.add.reduceat(values, starts), np.add.reduceat(values**2, starts)
        strata.append(Strata(("",), SiteLog.of(Moments.of([sizes], [sums], [squares]))))
    return tuple(strata)


def _table(long: DataRows, as_read: DataRows) -> RewardTable:
    """Of the deciding metric."""
    sites, arms = note_names(long)
    cells = RowCells.of(long, [])
    sizes = cells.add_up()
    values = cells.in_order(long.values[:, 0], sizes)
    offsets = np.concatenate(([0], np.cumsum(sizes)))
    skipped = tuple(sorted(set(as_read.sites.names) - set(sites)))
    return RewardTable(sites, arms, values, offsets, None, long.reading, (), skipped)
