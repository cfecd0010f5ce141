"""Makes a RewardTable of rows that each hold successes and trials."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from meshbandit._base import listing, quoted
from meshbandit._config import Scale
from meshbandit._inputs.files import twin_of_each
from meshbandit._inputs.tables.cells import (
    RowCells,
    note_incomplete_strata,
    note_names,
    sites_without_strata,
    with_every_arm,
    with_shared_strata,
    without_missing,
)
from meshbandit._inputs.tables.doubts import refuse_doubtful_names, refuse_twins
from meshbandit._inputs.tables.grouping import (
    are_dates,
    are_numbers,
    differ_beyond_chance,
    grouped,
    ranks,
)
from meshbandit._inputs.tables.overlaps import FALLING_SHARE, refuse_overlaps, refuse_running_totals
from meshbandit._inputs.tables.scanning import DataRows
from meshbandit._inputs.tables.segments import rows_of_segments, segment_columns
from meshbandit._inputs.tables.table import RewardTable
from meshbandit._stats import Floats, Integers, Moments, stratified_means

_SHARED_NUMBERS = 0.8


def table_of_counts(data: DataRows, scale: Scale) -> RewardTable:
    data.numbers.finish()
    as_read, options = data.sites.names, data.options
    data = without_missing(data, "count")
    if data.values[:, 1].sum() > 2**53:
        raise data.refusal(f"more than {2**53:,} trials, the limit")
    _refuse_impossible_rows(data)
    order = [data.column(options.cumulative, "--cumulative")] if options.cumulative else []
    distinguishing = _distinguishing_columns(data, order)
    named = [data.column(name, "--strata") for name in options.strata]
    refuse_twins(data, [*distinguishing, *named, *segment_columns(data)])
    if order:
        data = _as_steps(
            data, order[0], [column for column in distinguishing if column not in order]
        )
        data.note_use("order", order)
    successes, trials = (RowCells.of(data, []).add_up(each) for each in data.values.T)
    refuse_doubtful_names(data, np.hstack((successes, trials)), np.vstack((successes, trials)).T)
    refuse_overlaps(data, distinguishing, order)
    if not order:
        refuse_running_totals(data, distinguishing)

    columns = named or distinguishing
    data.note_use("strata", [column for column in columns if column not in order])
    data = with_every_arm(data, data.values[:, 1])
    if order and not options.strata and sites_without_strata(data, order, data.values[:, 1]).any():
        columns = columns[1:]  # Each arm's totals were noted at times of its own.
    data = with_shared_strata(data, columns, data.values[:, 1])
    cells, successes, trials = _add_up(data, columns, are_steps=bool(order))
    note_incomplete_strata(data, cells, trials)
    sums = trials - successes if scale.minimize else successes
    moments = Moments.of(trials, sums, sums)
    strata = cells.strata([moments], cells.of_segments(_segments(data, cells, moments)))

    sites, arms = note_names(data)
    rates = np.ravel([stratified_means(site.moments) for site in strata])
    sizes = np.array([site.moments.counts.sum(axis=0) for site in strata], np.int64)
    offsets, skipped = np.arange(sizes.size + 1), tuple(sorted(set(as_read) - set(sites)))
    return RewardTable(sites, arms, rates, offsets, sizes, data.reading, strata, skipped)


def _segments(data: DataRows, cells: RowCells, moments: Moments) -> list[Moments]:
    """A segment is made of whole strata, since late successes may have moved between rows."""
    found, sizes = [], np.bincount(cells.stratum_of)
    for segment, rows in zip(data.options.segments, rows_of_segments(data, "row"), strict=True):
        shares = np.bincount(cells.stratum_of, rows) / sizes
        if (shares % 1).any():
            raise data.refusal(
                f"the counts of the segment {segment} are added up with others. Name "
                f"{quoted(segment.attribute)} in --strata; with running totals or late successes, "
                "look at one segment at a time with --where"
            )
        found.append(moments * shares[:, None])
    return found


def _refuse_impossible_rows(data: DataRows) -> None:
    """A row may have more successes than trials only as late successes of earlier visitors."""
    successes, trials = data.values.T
    is_late = successes > trials
    if not is_late.any():
        return
    cells = grouped(data.site_of, data.arm_of)
    most = np.zeros(cells.number)
    np.maximum.at(most, cells.of_rows[~is_late], successes[~is_late])
    is_too_many = np.subtract(*cells.sums(data.values).T) > 0
    is_too_large = (trials > 0) & (successes > most[cells.of_rows])
    for row in np.flatnonzero(is_late & (is_too_many[cells.of_rows] | is_too_large))[:1]:
        raise data.refusal(
            f"{successes[row]:,.0f} successes in {trials[row]:,.0f} trials; the order in --columns "
            "is SITE,ARM,SUCCESSES,TRIALS",
            row,
        )


def _distinguishing_columns(data: DataRows, first: Sequence[int]) -> list[int]:
    """The fewest columns that tell the rows of one site and arm apart, beginning with `first`.

    Arms share the values of such a column, as they share days. They do not share a row's number or
    its rate, except by chance, so a column of numbers must be shared in most rows of some arm.
    """

    @cache
    def key(column: int) -> Integers:
        """Values that look alike count as one here, or a slip could hide a column of days."""
        texts, of_rows = data.labels(column)
        return np.unique(np.array(twin_of_each(texts), object), return_inverse=True)[1][of_rows]

    def keys(columns: Sequence[int]) -> list[Integers]:
        return [data.site_of, *map(key, columns)]

    def told_apart(columns: Sequence[int]) -> int:
        return grouped(*keys(columns), data.arm_of).number

    def shared(columns: Sequence[int]) -> float:
        strata = grouped(*keys(columns)).of_rows
        arms = np.bincount(strata[grouped(strata, data.arm_of).first_rows])
        rows = np.maximum(np.bincount(data.arm_of), 1)
        return float((np.bincount(data.arm_of, arms[strata] > 1) / rows).max(initial=0))

    chosen = list(first)
    if told_apart(chosen) == len(data.site_of):
        return chosen
    for column in sorted(data.rows.columns, key=lambda each: -shared([each])):
        labels, share = data.labels(column), shared([*chosen, column])
        is_shared = share >= _SHARED_NUMBERS if are_numbers(labels) else share > 0
        if (is_shared or are_dates(labels)) and told_apart([*chosen, column]) > told_apart(chosen):
            chosen.append(column)
    for column in chosen[len(first) :]:  # A weekday says nothing beside a date.
        if told_apart([each for each in chosen if each != column]) == told_apart(chosen):
            chosen.remove(column)
    return chosen


def _as_steps(data: DataRows, order: int, others: Sequence[int]) -> DataRows:
    """Running totals, turned into what each row adds to the one before it."""
    keys = [data.site_of, data.arm_of, *(data.labels(column).of_rows for column in others)]
    points = grouped(*keys, data.labels(order).of_rows)
    totals, series = points.sums(data.values), grouped(*keys).of_rows[points.first_rows]
    data = data.take(points.first_rows)
    # Dates such as 01/02/2026 have no sure order, but totals that only grow show it.
    place = ranks(data.labels(order))
    by_series = np.lexsort((totals.sum(axis=1) if place is None else place, series))
    steps = np.empty_like(totals)
    for own in np.split(by_series, np.cumsum(np.bincount(series))[:-1]):
        # A total may be corrected downward, and then the later figure holds.
        corrected = np.minimum.accumulate(totals[own][::-1])[::-1]
        is_far_off = (totals[own] - corrected > FALLING_SHARE * totals[own] + 1).any(axis=1)
        falls = np.count_nonzero(np.diff(totals[own], axis=0).min(axis=1) < 0)
        if is_far_off.any() or falls > 1 + 2 * FALLING_SHARE * len(own):
            raise data.refusal(
                f"the counts are not running totals in the order of {data.layout.title(order)}, "
                "as later ones are smaller; drop --cumulative",
                own[is_far_off.argmax()],
            )
        steps[own] = np.diff(corrected, axis=0, prepend=0)
    in_time = np.argsort(totals.sum(axis=1) if place is None else place, kind="stable")
    return replace(data, values=steps).take(in_time)


def _add_up(
    data: DataRows, columns: Sequence[int], *, are_steps: bool
) -> tuple[RowCells, Floats, Floats]:
    """Successes and trials by stratum and arm, with no more successes than trials in any.

    Late successes, and those in running totals, may come from visitors of any earlier day. Where a
    site's split between the arms never changed, its days are pooled, and then that does not matter.
    """
    cells = RowCells.of(data, columns)
    successes, trials = map(cells.add_up, data.values.T)
    is_late = np.bincount(cells.sites, (successes > trials).any(axis=1)) > 0
    if not are_steps and not is_late.any():
        return cells, successes, trials
    is_steady = np.array([not differ_beyond_chance(trials[own]) for own in cells.by_site()])
    cells = RowCells.of(data, columns, is_steady & (is_late | are_steps))
    successes, trials = map(cells.add_up, data.values.T)
    if (is_moved := is_late & ~is_steady).any():
        data.reading.warn(
            f"at {listing(map(quoted, data.sites.only(is_moved).names), 8)} the arms' shares "
            "change, so successes that came late are taken to be those of the latest visitors"
        )
    for own, is_needed in zip(cells.by_site(), is_moved, strict=True):
        if is_needed:
            spare = np.zeros(len(data.arms))
            for stratum in [*own[::-1], *own]:  # Forward too, as the newest rows may come first.
                spare += successes[stratum]
                successes[stratum] = np.minimum(spare, trials[stratum])
                spare -= successes[stratum]
    return cells, successes, trials
