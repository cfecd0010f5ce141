"""Refuses counts whose arithmetic shows that some rows count the same visitors as others."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from meshbandit._base import listing, quoted
from meshbandit._inputs.files import Labels
from meshbandit._inputs.tables.grouping import (
    Groups,
    are_dates,
    are_numbers,
    differ_beyond_chance,
    grouped,
    have_digits,
    ranks,
)
from meshbandit._inputs.tables.headers import matches
from meshbandit._inputs.tables.numbers import as_number
from meshbandit._inputs.tables.options import typed
from meshbandit._inputs.tables.scanning import DataRows
from meshbandit._inputs.tables.selection import BLANK
from meshbandit._stats import Floats, Integers

FALLING_SHARE = 0.05  # Real running totals are corrected now and then.

_SUM_TOLERANCE = 0.002  # A total of distinct visitors may be a little off the sum of its parts.
_FEWEST_SUCCESSES = 20  # Smaller counts add up to one another by chance.
_FEWEST_TRIALS = 10  # In a row. Smaller counts are alike by chance.
_ROUND_NUMBER = 50


def refuse_overlaps(data: DataRows, distinguishing: Sequence[int], order: Sequence[int]) -> None:
    """The `distinguishing` columns tell rows apart, and `order` is that of --cumulative."""
    for column in distinguishing:
        if not data.options.keeps(data.layout.name(column)) and column not in order:
            series = _series(data, distinguishing, column)
            _refuse_subtotals(data, column, data.labels(column), series)
            _refuse_same_trials(data, column, series)
    strata = [data.labels(column).of_rows for column in distinguishing]
    sites, arms = Labels(data.sites.names, data.site_of), Labels(data.arms.names, data.arm_of)
    for key, own, other in ((data.layout.site, sites, arms), (data.layout.arm, arms, sites)):
        if key is not None:
            _refuse_subtotals(data, key, own, grouped(other.of_rows, *strata))
    if not order and not _ignores_a_column(data):
        _refuse_copies(data, _series(data, distinguishing, None))


def _ignores_a_column(data: DataRows) -> bool:
    """Then the user has said that rows which nothing else tells apart are to be added up."""
    return any(matches(name, data.layout.header[1]) for name in data.options.ignore)


def _refuse_copies(data: DataRows, series: Groups) -> None:
    """Refuse a table whose every row is there more than once, as when it was pasted twice."""
    name = data.layout.name(data.layout.values[1])
    if data.options.keeps(name) or data.values[:, 0].sum() < _FEWEST_SUCCESSES:
        return
    is_copy = data.values == data.values[series.first_rows][series.of_rows]
    if is_copy.all() and series.sizes().min() > 1:
        raise data.refusal(
            "every row's counts are there more than once, so those visitors would count twice. "
            f"Delete the copies, or give {data.options.adding('keep', [name])} if each row has "
            "visitors of its own"
        )


def _series(data: DataRows, distinguishing: Sequence[int], column: int | None) -> Groups:
    """The rows that differ only in this column."""
    others = (data.labels(each).of_rows for each in distinguishing if each != column)
    return grouped(data.site_of, data.arm_of, *others)


def _refuse_subtotals(data: DataRows, column: int, labels: Labels, series: Groups) -> None:
    if len(labels.texts) < 3:
        return
    is_large = (
        np.bincount(labels.of_rows, data.values[:, 0], len(labels.texts)) >= _FEWEST_SUCCESSES
    )
    totals = _sums_of_the_rest(data, labels, series) | _sums_of_neighbours(data, labels, series)
    values = [labels.texts[at] or BLANK for at in sorted(totals) if is_large[at]]
    if not (values := [value for value in values if not data.options.keeps(value)]):
        return
    # To --ignore, a bare name is first of all that of a column, a site or an arm.
    taken = [*data.layout.header[1], *data.sites.names, *data.arms.names, *data.options.ignore]
    names = [
        f"{data.layout.name(column)}={value}"
        if column not in data.layout.keys
        and (matches(value, taken) or value == BLANK or as_number(value) is not None)
        else value
        for value in values
    ]
    raise data.refusal(
        f"in the column {data.layout.title(column)}, the counts of "
        f"{listing(map(quoted, values), 8)} are the sum of other rows, so those visitors would "
        "count twice. Give "
        f"{data.options.adding('ignore', names)} to leave such rows out, or "
        f"{data.options.adding('keep', values)} if they are other visitors",
        int(
            labels.rows_with([text for text in labels.texts if (text or BLANK) in values]).argmax()
        ),
    )


def _sums_of_the_rest(data: DataRows, labels: Labels, series: Groups) -> set[int]:
    """The values whose rows are, wherever they have two or more others, the sum of those."""
    rest = series.sums(data.values)[series.of_rows] - data.values
    is_sum = (abs(data.values - rest) <= _SUM_TOLERANCE * data.values).all(axis=1)
    has_parts = np.bincount(series.of_rows, data.values[:, 1] > 0)[series.of_rows] > 2
    hits, misses = (labels.of_rows[has_parts & each] for each in (is_sum, ~is_sum))
    return set(hits.tolist()) - set(misses.tolist())


def _sums_of_neighbours(data: DataRows, labels: Labels, series: Groups) -> set[int]:
    """The values that are the sum of two or more just before or after them, as a week's total is.

    Each value's counts are mixed into one number. The mixing is linear, so sums stay sums.
    """
    mixers = np.random.default_rng(0).integers(2**64, size=(series.number, 2), dtype=np.uint64)
    mixed = np.zeros(len(labels.texts), np.uint64)
    of_rows = (data.values.astype(np.uint64) * mixers[series.of_rows]).sum(axis=1)
    np.add.at(mixed, labels.of_rows, of_rows)
    present = [(at, number) for at, number in enumerate(mixed.tolist()) if number]
    totals = set()
    for values in (present, present[::-1]):
        before = [each % 2**64 for each in accumulate((x for _, x in values), initial=0)]
        starts = {total: position for position, total in enumerate(before)}
        for position, (at, number) in enumerate(values):
            if starts.get((before[position] - number) % 2**64, position) < position - 1:
                totals.add(at)
    return totals


def _refuse_same_trials(data: DataRows, column: int, series: Groups) -> None:
    """Each value has the same visitors, as metrics do, unless the numbers look like a plan."""
    labels, trials = data.labels(column), data.values[:, 1]
    is_same = (trials == trials[series.first_rows][series.of_rows]).all()
    if not is_same or trials.mean() < _FEWEST_TRIALS or _is_a_plan(data, labels):
        return
    name = data.layout.name(column)
    raise data.refusal(
        f"every value of the column {data.layout.title(column)} has the same trials, so its rows "
        f"seem to count the same visitors. Choose one of {listing(map(quoted, labels.texts), 8)}, "
        f"as with --where {typed(f'{name}={labels.texts[-1] or BLANK}')}, or give "
        f"{data.options.adding('keep', [name])} if each has visitors of its own"
    )


def _is_a_plan(data: DataRows, labels: Labels) -> bool:
    """Whether a fixed number of visitors was taken for each value, with rates that are alike."""
    trials, sites = data.values[:, 1], grouped(data.site_of)
    is_even = (trials == trials[sites.first_rows][sites.of_rows]).all()
    if not is_even and (trials % _ROUND_NUMBER).any():
        return False
    if are_dates(labels):
        return True
    successes, totals = grouped(labels.of_rows).sums(data.values).T
    rates = successes / np.maximum(totals, 1)
    is_one_quota = sites.number > 1 and np.ptp(trials) == 0
    if have_digits(labels) or is_one_quota:
        return bool(rates.max() <= 2 * rates.min()) or _are_alike(successes, totals)
    return len(labels.texts) > 2 and _are_alike(successes, totals)


def _are_alike(successes: Floats, trials: Floats) -> bool:
    return not differ_beyond_chance(np.column_stack((successes, abs(trials - successes))))


def refuse_running_totals(data: DataRows, distinguishing: Sequence[int]) -> None:
    options, layout = data.options, data.layout
    for column in distinguishing:
        if options.keeps(layout.name(column)):
            continue
        labels, series = data.labels(column), _series(data, distinguishing, column)
        place = ranks(labels)
        # Without a sure order, the file's is tried both ways, as the newest rows may come first.
        orders = [labels.of_rows, -labels.of_rows] if place is None else [place]
        if any(_accumulates(data, series, each, have_digits(labels)) for each in orders):
            _refuse_as_totals(data, column)

    # What is left are rows that only a column of their own tells apart, or none.
    series, rows = _series(data, distinguishing, None), np.arange(len(data.site_of))
    if series.number == len(rows) or _ignores_a_column(data):
        return
    for order in (rows, -rows):
        if _accumulates(data, series, order, are_times=False):
            own = [at for at in data.rows.columns if _follows(data, at, series, order)]
            if not options.keeps(layout.name(own[0] if own else layout.values[1])):
                _refuse_as_totals(data, own[0] if own else None)


def _follows(data: DataRows, column: int, series: Groups, order: Integers) -> bool:
    """Whether --cumulative could take this column for that order of the rows."""
    labels = data.labels(column)
    if grouped(series.of_rows, labels.of_rows).number < len(order):
        return False
    if (place := ranks(labels)) is None:
        return not are_numbers(labels)
    return np.array_equal(np.lexsort((place, series.of_rows)), np.lexsort((order, series.of_rows)))


def _refuse_as_totals(data: DataRows, column: int | None) -> None:
    if column is None or not data.layout.name(column):
        name = data.layout.name(data.layout.values[1])
        along, way = "from row to row", "keep only the last row of each site and arm"
    else:
        name = data.layout.name(column)
        along, way = f"along {quoted(name)}", f"give --cumulative {typed(name)}"
    raise data.refusal(
        f"the counts only ever grow {along}, as running totals do, so a visitor would count many "
        f"times. If they are running totals, {way}. If each row has visitors of its own, give "
        f"{data.options.adding('keep', [name])}"
    )


def _accumulates(data: DataRows, series: Groups, order: Integers, are_times: bool) -> bool:
    """Whether the counts grow in this order, and in a way that growing traffic would not."""
    rows = np.lexsort((order, series.of_rows))
    is_step = np.diff(series.of_rows[rows]) == 0
    earlier, later = data.values[rows[:-1][is_step]], data.values[rows[1:][is_step]]
    sizes = series.sizes()
    length = sizes[sizes > 1].mean() if is_step.any() else 1
    if length < 3 or (later < earlier).any(axis=1).mean() > FALLING_SHARE:
        return False
    if (later[:, 1] > earlier[:, 1]).mean() < 0.5:
        return False
    # Totals of steady traffic grow as fast as their rows are many.
    ends = np.cumsum(sizes)
    first, last = (data.values[rows[each[sizes > 1]], 1].sum() for each in (ends - sizes, ends - 1))
    if are_times and (length >= 10 or last >= first * length**0.6):
        return True
    # A total's rate hardly moves from one row to the next, where separate visitors' rates would.
    # Their squared steps, in standard errors, have a median of 0.45.
    is_seen = (earlier[:, 0] > 0) & (later[:, 1] > later[:, 0]) & (earlier[:, 1] * later[:, 1] > 0)
    if length < 5 or not is_seen.any():
        return False
    earlier, later = earlier[is_seen], later[is_seen]
    rate = np.clip((earlier + later)[:, 0] / (earlier + later)[:, 1], 1e-12, 1 - 1e-12)
    steps = later[:, 0] / later[:, 1] - earlier[:, 0] / earlier[:, 1]
    variances = rate * (1 - rate) * (1 / earlier[:, 1] + 1 / later[:, 1])
    return bool(np.median(steps**2 / variances) < 0.15)
