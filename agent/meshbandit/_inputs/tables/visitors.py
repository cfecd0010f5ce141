"""Whether the rows of a log can be taken as separate visitors, and making them so with --unit.

One id at two sites is two visitors. One who has no name, or rows of several arms, is refused,
unless --missing skips them.
"""

import numpy as np

from meshbandit._base import counted, quoted
from meshbandit._inputs.files import Labels
from meshbandit._inputs.tables.cells import RowCells
from meshbandit._inputs.tables.grouping import (
    Groups,
    are_dates,
    are_numbers,
    differ_beyond_chance,
    grouped,
    have_digits,
)
from meshbandit._inputs.tables.numbers import is_missing
from meshbandit._inputs.tables.options import typed
from meshbandit._inputs.tables.scanning import DataRows

_FEWEST_IDS_AN_ARM = 5  # With fewer, the column describes the arms, as a price or a campaign does.
_FEWEST_EXPECTED_CHANGES = 7  # Then the chance of no change of arm at all is under 0.001.
_STRAY_SHARE = 0.05  # Real logs have a few visitors who were shown two arms.
_MOST_PERIODS = 1_000


def visitors_in(data: DataRows, column: int) -> tuple[DataRows, Groups]:
    """The rows that belong to a visitor, which is a value of the column at a site, and to which."""
    data.note_use("visitor", [column])
    labels, title = data.labels(column), data.layout.title(column)
    visitors = grouped(data.site_of, labels.of_rows)
    first_arm = data.arm_of[visitors.first_rows][visitors.of_rows]
    is_nameless = labels.rows_with(list(filter(is_missing, labels.texts)))
    is_unsound = is_nameless | (data.arm_of != first_arm)
    is_left_out = np.bincount(visitors.of_rows, is_unsound) > 0
    if is_left_out.any():
        row = int(is_unsound.argmax())
        cause = f"the visitor {quoted(data.rows.columns[column][row])} in {title} has several arms"
        if is_nameless[row]:
            cause = f"the row names no visitor in {title}"
        if is_left_out.all():
            raise data.refusal(f"{cause}, and no visitor has just one arm, as --unit needs", row)
        if not data.options.missing.startswith("skip"):
            raise data.refusal(f"{cause}; --missing skip leaves out such visitors", row)
        rows = counted(int(visitors.sizes()[is_left_out].sum()), "row")
        data.reading.skipped.append(f"{rows} of visitors with no name or with several arms")
        data.reading.warn(f"left out {data.reading.skipped[-1]}")
        is_kept = ~is_left_out[visitors.of_rows]
        return data.only(is_kept), grouped(visitors.of_rows[is_kept])
    return data, visitors


def refuse_repeated_ids(data: DataRows) -> None:
    """Refuse a column whose values repeat and keep their arm, as no chance would have them do."""
    strata = [data.column(name, "--strata") for name in data.options.strata]
    for column, cells in data.rows.columns.items():
        name = data.layout.name(column)
        if column in strata or data.options.keeps(name):
            continue
        sizes = cells.repeats()
        if len(sizes) < _FEWEST_IDS_AN_ARM * len(data.arms) or sizes.max() == 1:
            continue
        texts, of_rows = cells.labels
        named = np.flatnonzero(~np.array([*map(is_missing, texts)])[of_rows])
        sites, arms = data.site_of[named], data.arm_of[named]
        ids = grouped(sites, of_rows[named])
        if ids.number < 2 * grouped(sites, arms).number:
            continue
        # By chance alone, a further row of an id would have another arm as often as any row does.
        by_cell = RowCells.of(data, []).add_up()
        shares = (by_cell / by_cell.sum(axis=1, keepdims=True))[sites, arms][ids.first_rows]
        expected = (1 - shares) @ (ids.sizes() - 1)
        changes = np.count_nonzero(arms != arms[ids.first_rows][ids.of_rows])
        if expected >= _FEWEST_EXPECTED_CHANGES and changes <= _STRAY_SHARE * expected:
            raise data.refusal(
                f"the column {data.layout.title(column)} has {ids.number:,} values in "
                f"{len(named):,} rows, and a value that repeats keeps its arm, so the rows are not "
                f"separate visitors. {_ways_out(data, column, 'To count each value once', 'unit')}"
            )


def refuse_reversal(data: DataRows) -> None:
    """Refuse a log whose best arm is another within days, as it may be after a ramp-up."""
    for column, cells in data.rows.columns.items():
        name = data.layout.name(column)
        if data.options.keeps(name) or name == data.options.unit:
            continue
        if not 1 < len(cells.repeats()) <= _MOST_PERIODS or not _may_set_the_split(
            data, cells.labels
        ):
            continue
        if len(cells.labels.texts) * len(data.sites) * len(data.arms) > len(data.site_of):
            continue  # Most cells would be empty.
        strata = RowCells.of(data, [column])
        visitors, sums = strata.add_up(), strata.add_up(data.values[:, 0])
        if not any(differ_beyond_chance(visitors[own]) for own in strata.by_site()):
            continue
        if not (shared := visitors.all(axis=1)).any():
            continue
        within = visitors[shared].sum(axis=1) @ (sums[shared] / visitors[shared])
        pooled = sum(
            visitors[own].sum() * sums[own].sum(axis=0) / visitors[own].sum(axis=0)
            for own in strata.by_site()
        )
        if within[np.argmax(pooled)] < within.max():
            first, second = (data.arms.names[np.argmax(each)] for each in (pooled, within))
            raise data.refusal(
                f"the arms' shares of the rows change with {data.layout.title(column)}. "
                f"{first!r} leads if all rows are added up, but {second!r} leads within its "
                f"values. {_ways_out(data, column, 'To compare within them', 'strata')}"
            )


def _may_set_the_split(data: DataRows, labels: Labels) -> bool:
    """Whether the values are days, or may be the sites of a table that names none.

    Other columns may hold further outcomes, within which arms must not be compared.
    """
    if are_numbers(labels):
        return len(labels.texts) > 2 and "0" not in labels.texts
    return are_dates(labels) or have_digits(labels) or data.layout.site is None


def _ways_out(data: DataRows, column: int, purpose: str, flag: str) -> str:
    if not (name := data.layout.name(column)):
        return f"Give the column a name, for --{flag} or --keep"
    keep = data.options.adding("keep", [name])
    return f"{purpose}, give --{flag} {typed(name)}. If the column does not matter, give {keep}"
