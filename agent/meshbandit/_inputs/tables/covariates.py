"""Cuts a log's strata into parts in which covariates are alike. docs/guarantees.md has the proof.

Only ranks are used, so an absurd value does no harm, and no outcome is looked at. The row at each
cut is left out: given those rows, the others of each part are still independent draws.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from meshbandit._base import counted
from meshbandit._inputs.tables.cells import RowCells
from meshbandit._inputs.tables.grouping import differ_beyond_chance
from meshbandit._inputs.tables.numbers import is_missing
from meshbandit._inputs.tables.options import typed
from meshbandit._inputs.tables.scanning import DataRows
from meshbandit._stats import Floats, Integers, Purpose, streams, uniform

# In smaller parts the arms' sizes are less even, and the heaviest row widens every margin.
_FEWEST_OF_AN_ARM = 200
_MOST_PARTS = 256  # Of one stratum.
_UNEVEN = 6.0  # Standard deviations, which is a chance of one in a billion.


class UnevenError(Exception):
    """The arms differ in the covariate at this place."""


def parts_by_covariates(data: DataRows, columns: Sequence[int], strata: RowCells) -> Integers:
    """Each row's part of its stratum, or -1 for one that is left out."""
    values = np.column_stack([_read(data, column) for column in columns])
    parts, visitors = np.zeros(len(values), np.int64), strata.add_up()
    by_stratum = np.argsort(strata.stratum_of, kind="stable")
    for rows in np.split(by_stratum, visitors.sum(axis=1).cumsum()[:-1]):
        try:
            parts[rows] = cut(values[rows], data.arm_of[rows], len(data.arms))
        except UnevenError as error:
            raise data.refusal(
                f"the covariate {data.layout.title(columns[error.args[0]])} differs between the "
                "arms beyond chance, so it was not settled before the arm was drawn; take it out "
                "of --covariates. If the arms' shares changed over time, give the days to --strata"
            ) from None
    if pivots := int(np.count_nonzero(parts < 0)):
        data.reading.skipped.append(f"{counted(pivots, 'visitor')} at the cuts of the covariates")
    else:
        data.reading.warn(
            f"the covariates save nothing, since no site or stratum has {2 * _FEWEST_OF_AN_ARM} "
            "visitors of every arm"
        )
    return parts


def cut(values: Floats, arm_of: Integers, arms: int) -> Integers:
    """The parts of one stratum's rows. ``values`` has a column for each covariate.

    >>> parts = cut(np.arange(2_000.0)[:, None], np.arange(2_000) % 2, arms=2)
    >>> np.flatnonzero(parts < 0).tolist()
    [500, 1000, 1499]
    """
    count, rarest = len(values), np.bincount(arm_of, minlength=arms).min()
    least = count * max(_FEWEST_OF_AN_ARM / max(rarest, 1), 1 / _MOST_PARTS)
    if count < 2 * least:
        return np.zeros(count, np.int64)
    ties = uniform(streams(0, Purpose.TIE), np.arange(count))  # The file may be sorted by arm.

    def pieces(rows: Integers, place: int) -> Iterator[Integers]:
        if place == values.shape[1] or len(rows) < 2 * least:
            yield rows
            return
        ranked = rows[np.lexsort((ties[rows], values[rows, place]))]
        ends = pairwise([-1, *_cuts(len(rows), least), len(rows)])
        own = [ranked[before + 1 : after] for before, after in ends]
        sizes = np.array([np.bincount(arm_of[each], minlength=arms) for each in own], float)
        if differ_beyond_chance(sizes, _UNEVEN):
            raise UnevenError(place)
        for each in own:
            yield from pieces(each, place + 1)

    parts = np.full(count, -1)
    for number, rows in enumerate(pieces(np.arange(count), 0)):
        parts[rows] = number
    return parts


def _cuts(rows: int, least: float) -> list[int]:
    """The middle, and then ever smaller tails, since a skewed covariate says most at its ends."""
    tails = [rows >> halvings for halvings in range(2, 64) if rows >> halvings >= least]
    return [*tails[::-1], rows // 2, *(rows - 1 - tail for tail in tails)]


def _read(data: DataRows, column: int) -> Floats:
    """A value that is missing or no number ranks below all others."""
    cells, title = data.rows.columns[column], data.layout.title(column)
    values = data.numbers.read_loosely(cells, data.rows.lines)
    odd = np.flatnonzero(np.isnan(values))
    if len(odd) == len(values) and not all(map(is_missing, cells.labels.texts)):
        raise data.refusal(
            f"the covariate {title} holds no number; to compare within its values, give --strata "
            f"{typed(data.layout.name(column))}"
        )
    if len(odd):
        data.reading.warn(
            f"the covariate {title} is missing or no number for {counted(len(odd), 'visitor')}, "
            f"the first at {data.sheet.place(data.rows.lines[odd[0]])}. They still count"
        )
    values[odd] = -np.inf
    return values
