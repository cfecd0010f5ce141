"""Makes one value for each visitor and metric from the rows of a log, within the metric's range."""

from dataclasses import replace

import numpy as np

from meshbandit._base import counted
from meshbandit._config import Combine, Metric
from meshbandit._inputs.tables.cells import without_missing
from meshbandit._inputs.tables.grouping import Groups
from meshbandit._inputs.tables.numbers import outside_range
from meshbandit._inputs.tables.scanning import DataRows
from meshbandit._stats import LARGEST_EXCESS, Floats

_ROUNDING = 1e-9  # Of the range's width. Orders and their refunds need not add up to exactly 0.
_MOST_NAMED = 8


def with_every_value(data: DataRows, metrics: tuple[Metric, ...]) -> DataRows:
    """A reward must be there. A metric's empty cell is no event, unless --missing skips the row."""
    if data.options.missing == "zero":
        return data
    may_lack = [not each.is_reward and data.options.missing == "refuse" for each in metrics]
    if not any(may_lack):
        return without_missing(data, "reward" if metrics[0].is_reward else "value")
    if metrics[0].is_reward:
        without_missing(replace(data, values=data.values[:, :1]), "reward")
    for column in dict.fromkeys(np.compress(may_lack, data.layout.values).tolist()):
        empty = np.flatnonzero(np.isnan(data.values[:, data.layout.values.index(column)]))
        if len(empty):
            data.reading.warn(
                f"{data.layout.title(column)} has no value in {counted(len(empty), 'row')}, the "
                f"first at {data.sheet.place(data.rows.lines[empty[0]])}. That counts as no event, "
                "and a visitor with none has the value 0. If such values were lost by chance, give "
                "--missing skip"
            )
    return data


def by_visitor(data: DataRows, metrics: tuple[Metric, ...], visitors: Groups | None) -> DataRows:
    """A row for each visitor, which is their first. Without `visitors`, each row is one.

    It has a value in [0, 1] for each metric. If any was clipped, each metric's excess follows.
    """
    firsts = data if visitors is None else data.take(visitors.first_rows)
    units, excesses = [], []
    for metric, values in zip(metrics, data.values.T, strict=True):
        if not metric.is_reward:
            values = combined(values, metric.combine, visitors)
            _refuse_outliers(firsts, metric, values)
        unit, excess = _clipped(data if metric.is_reward else firsts, metric, values)
        if metric.is_reward and visitors is not None:
            unit = visitors.means(unit)
            excess = None if excess is None else visitors.means(excess)
        units.append(unit)
        excesses.append(excess)
    if any(each is not None for each in excesses):
        units += [np.zeros(len(units[0])) if each is None else each for each in excesses]
    return replace(firsts, values=np.column_stack(units) if units[1:] else units[0][:, None])


def combined(values: Floats, combine: Combine, visitors: Groups | None) -> Floats:
    """As ``Metric.combined``, for all visitors at once. NaN is no event.

    >>> visitors = Groups(np.array([0, 0, 0, 1]), np.array([0, 3]))
    >>> combined(np.array([np.nan, 60, -20, np.nan]), "first", visitors).tolist()
    [60.0, 0.0]
    """
    events = np.flatnonzero(~np.isnan(values))
    owners = events if visitors is None else visitors.of_rows[events]
    result = np.zeros(len(values) if visitors is None else visitors.number)
    values = (values[events] > 0).astype(float) if combine == "any" else values[events]
    if combine == "sum":
        np.add.at(result, owners, values)
    elif combine == "first":
        owners, places = np.unique(owners, return_index=True)
        result[owners] = values[places]
    else:
        result[owners] = -np.inf
        np.maximum.at(result, owners, values)
    return result


def _outside(metric: Metric, values: Floats) -> np.ndarray:
    scale = metric.scale
    slack = 0.0 if metric.is_reward or scale.threshold is not None else _ROUNDING * scale.width
    return np.flatnonzero(~((values >= scale.low - slack) & (values <= scale.high + slack)))


def _refuse_outliers(visitors: DataRows, metric: Metric, values: Floats) -> None:
    rows, scale = _outside(metric, values), metric.scale
    if not len(rows) or (visitors.options.clip and not np.isnan(values[rows]).any()):
        return
    whose = " for this row's visitor" if visitors.options.unit else ""
    raise visitors.refusal(
        f"the metric {metric.name} is {values[rows[0]]:.12g}{whose}, which is "
        + outside_range(scale, values[rows], "range={} in its brackets"),
        rows[0],
    )


def _clipped(data: DataRows, metric: Metric, values: Floats) -> tuple[Floats, Floats | None]:
    """On the scale of 0 to 1, and what clipping took off, if it took anything."""
    scale, rows = metric.scale, _outside(metric, values)
    is_as_read = (scale.low, scale.high, scale.minimize, scale.threshold) == (0, 1, False, None)
    if metric.is_reward and not len(rows):
        return values if is_as_read else scale.to_unit(values), None
    unit = scale.to_unit(values.clip(scale.low, scale.high))
    if not len(rows):
        return unit, None
    whose = "" if metric.is_reward else f" of the metric {metric.name}"
    excess = np.zeros(len(values))
    with np.errstate(over="ignore"):
        excess[rows] = scale.to_unit(values[rows]) - unit[rows]
    furthest = (
        f"{values[row]:.12g} at {data.sheet.place(data.rows.lines[row])}"
        for row in rows[np.argsort(-abs(excess[rows]), kind="stable")[:_MOST_NAMED]].tolist()
    )
    data.reading.warn(
        f"moved {counted(len(rows), 'value')} into the range {scale}{whose}. Furthest out:"
        f" {', '.join(furthest)}"
    )
    return unit, excess.clip(-LARGEST_EXCESS, LARGEST_EXCESS)
