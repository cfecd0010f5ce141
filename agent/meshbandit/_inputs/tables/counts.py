"""Makes a Table of rows that each hold successes and trials."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from meshbandit._base import listing, quoted
from meshbandit._config import Scale
from meshbandit._inputs.files import twin_of_each
from meshbandit._inputs.tables.cells import (
    Cells,
    note_incomplete_strata,
    note_names,
    sites_without_strata,
    with_every_arm,
    with_shared_strata,
    without_missing,
)
from meshbandit._inputs.tables.doubts import refuse_doubtful_names, refuse_twin_values
from meshbandit._inputs.tables.grouping import (
    are_dates,
    are_numbers,
    differ_beyond_chance,
    grouped,
    ranks,
)
from meshbandit._inputs.tables.overlaps import FALLING_SHARE, refuse_overlaps, refuse_running_totals
from meshbandit._inputs.tables.scanning import Scan
from meshbandit._inputs.tables.table import Table
from meshbandit._stats import Floats, Integers

_SHARED_NUMBERS = 0.8


def table_of_counts(found: Scan, scale: Scale) -> Table:
    found.numbers.finish()
    as_read, options = found.sites.names, found.options
    found = without_missing(found, "count")
    if found.values[:, 1].sum() > 2**53:
        raise found.refusal(f"more than {2**53:,} trials, the limit")
    _refuse_impossible_rows(found)
    order = [found.column(options.cumulative, "--cumulative")] if options.cumulative else []
    telling = _telling_columns(found, order)
    named = [found.column(name, "--strata") for name in options.strata]
    refuse_twin_values(found, [*telling, *named])
    if order:
        found = _as_steps(found, order[0], [column for column in telling if column not in order])
        found.note_use("order", order)
    successes, trials = (Cells.of(found, []).add_up(each) for each in found.values.T)
    refuse_doubtful_names(found, np.hstack((successes, trials)), np.vstack((successes, trials)).T)
    refuse_overlaps(found, telling, order)
    if not order:
        refuse_running_totals(found, telling)

    columns = named or telling
    found.note_use("strata", [column for column in columns if column not in order])
    found = with_every_arm(found, found.values[:, 1])
    if (
        order
        and not options.strata
        and sites_without_strata(found, order, found.values[:, 1]).any()
    ):
        columns = columns[1:]  # Each arm's totals were noted at times of its own.
    found = with_shared_strata(found, columns, found.values[:, 1])
    cells, successes, trials = _add_up(found, columns, are_steps=bool(order))
    note_incomplete_strata(found, cells, trials)
    sums = trials - successes if scale.minimize else successes
    strata = cells.strata(trials, sums, sums)

    sites, arms = note_names(found)
    rates = np.ravel([site.summed.means for site in strata])
    sizes = np.array([site.visitors.sum(axis=0) for site in strata])
    offsets, skipped = np.arange(sizes.size + 1), tuple(sorted(set(as_read) - set(sites)))
    return Table(sites, arms, rates, offsets, 0 * sizes, sizes, found.reading, strata, skipped)


def _refuse_impossible_rows(found: Scan) -> None:
    """A row may have more successes than trials only as late successes of earlier visitors."""
    successes, trials = found.values.T
    is_late = successes > trials
    if not is_late.any():
        return
    cells = grouped(found.site_of, found.arm_of)
    most = np.zeros(cells.number)
    np.maximum.at(most, cells.of_rows[~is_late], successes[~is_late])
    is_too_many = np.subtract(*cells.sums(found.values).T) > 0
    is_too_large = (trials > 0) & (successes > most[cells.of_rows])
    for row in np.flatnonzero(is_late & (is_too_many[cells.of_rows] | is_too_large))[:1]:
        raise found.refusal(
            f"{successes[row]:,.0f} successes in {trials[row]:,.0f} trials; the order in --columns "
            "is SITE,ARM,SUCCESSES,TRIALS",
            row,
        )


def _telling_columns(found: Scan, first: Sequence[int]) -> list[int]:
    """The fewest columns that tell the rows of one site and arm apart, beginning with `first`.

    Arms share the values of such a column, as they share days. They do not share a row's number or
    its rate, except by chance, so a column of numbers must be shared in most rows of some arm.
    """

    @cache
    def key(column: int) -> Integers:
        """Values that look alike count as one here, or a slip could hide a column of days."""
        texts, of_rows = found.labels(column)
        return np.unique(np.array(twin_of_each(texts), object), return_inverse=True)[1][of_rows]

    def keys(columns: Sequence[int]) -> list[Integers]:
        return [found.site_of, *map(key, columns)]

    def told_apart(columns: Sequence[int]) -> int:
        return grouped(*keys(columns), found.arm_of).number

    def shared(columns: Sequence[int]) -> float:
        strata = grouped(*keys(columns)).of_rows
        arms = np.bincount(strata[grouped(strata, found.arm_of).first_rows])
        rows = np.maximum(np.bincount(found.arm_of), 1)
        return float((np.bincount(found.arm_of, arms[strata] > 1) / rows).max(initial=0))

    chosen = list(first)
    if told_apart(chosen) == len(found.site_of):
        return chosen
    for column in sorted(found.rows.columns, key=lambda each: -shared([each])):
        labels, share = found.labels(column), shared([*chosen, column])
        is_shared = share >= _SHARED_NUMBERS if are_numbers(labels) else share > 0
        if (is_shared or are_dates(labels)) and told_apart([*chosen, column]) > told_apart(chosen):
            chosen.append(column)
    for column in chosen[len(first) :]:  # A weekday says nothing beside a date.
        if told_apart([each for each in chosen if each != column]) == told_apart(chosen):
            chosen.remove(column)
    return chosen


def _as_steps(found: Scan, order: int, others: Sequence[int]) -> Scan:
    """Running totals, turned into what each row adds to the one before it."""
    keys = [found.site_of, found.arm_of, *(found.labels(column).of_rows for column in others)]
    points = grouped(*keys, found.labels(order).of_rows)
    totals, series = points.sums(found.values), grouped(*keys).of_rows[points.first_rows]
    found = found.take(points.first_rows)
    # Dates such as 01/02/2026 have no sure order, but totals that only grow show it.
    place = ranks(found.labels(order))
    by_series = np.lexsort((totals.sum(axis=1) if place is None else place, series))
    steps = np.empty_like(totals)
    for own in np.split(by_series, np.cumsum(np.bincount(series))[:-1]):
        # A total may be corrected downward, and then the later figure holds.
        corrected = np.minimum.accumulate(totals[own][::-1])[::-1]
        is_far_off = (totals[own] - corrected > FALLING_SHARE * totals[own] + 1).any(axis=1)
        falls = np.count_nonzero(np.diff(totals[own], axis=0).min(axis=1) < 0)
        if is_far_off.any() or falls > 1 + 2 * FALLING_SHARE * len(own):
            raise found.refusal(
                f"the counts are not running totals in the order of {found.layout.title(order)}, "
                "as later ones are smaller; drop --cumulative",
                own[is_far_off.argmax()],
            )
        steps[own] = np.diff(corrected, axis=0, prepend=0)
    in_time = np.argsort(totals.sum(axis=1) if place is None else place, kind="stable")
    return replace(found, values=steps).take(in_time)


def _add_up(
    found: Scan, columns: Sequence[int], *, are_steps: bool
) -> tuple[Cells, Floats, Floats]:
    """Successes and trials by stratum and arm, with no more successes than trials in any.

    Late successes, and those in running totals, may come from visitors of any earlier day. Where a
    site's split between the arms never changed, its days are pooled, and then that does not matter.
    """
    cells = Cells.of(found, columns)
    successes, trials = map(cells.add_up, found.values.T)
    is_late = np.bincount(cells.sites, (successes > trials).any(axis=1)) > 0
    if not are_steps and not is_late.any():
        return cells, successes, trials
    is_steady = np.array([not differ_beyond_chance(trials[own]) for own in cells.by_site()])
    cells = Cells.of(found, columns, is_steady & (is_late | are_steps))
    successes, trials = map(cells.add_up, found.values.T)
    if (is_moved := is_late & ~is_steady).any():
        found.reading.warn(
            f"at {listing(map(quoted, found.sites.only(is_moved).names), 8)} the arms' shares "
            "change, so successes that came late are taken to be those of the latest visitors"
        )
    for own, is_needed in zip(cells.by_site(), is_moved, strict=True):
        if is_needed:
            spare = np.zeros(len(found.arms))
            for stratum in [*own[::-1], *own]:  # Forward too, as the newest rows may come first.
                spare += successes[stratum]
                successes[stratum] = np.minimum(spare, trials[stratum])
                spare -= successes[stratum]
    return cells, successes, trials
