"""A reader for each kind of table: means, logged rewards, counts and weights."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, Scale, canonical, counted, listing
from meshbandit._files import Reading, Sheet, open_sheet, quoted
from meshbandit._numerics import Floats
from meshbandit._tables import doubts
from meshbandit._tables.cells import table_of_counts, table_of_rewards
from meshbandit._tables.headers import (
    Layout,
    absent_columns,
    check_names_are_names,
    is_remarks,
    is_text,
    long_layout,
    wide_layout,
)
from meshbandit._tables.options import TableOptions
from meshbandit._tables.scanning import scan
from meshbandit._tables.table import Table

_PLAIN = TableOptions()
_REWARD_COLUMNS = ("site", "arm", "reward")
_COUNT_COLUMNS = [
    ("site", arm, successes, trials)
    for successes, trials in (("successes", "trials"), ("conversions", "visitors"))
    for arm in ("arm", "variant")
]
# A table with one of these columns is a long one, even if all its cells are numbers.
_LONG_TABLE_WORDS = {
    *("arm", "variant", "variation", "version", "option", "action", "group", "bucket"),
    *("treatment", "condition", "algorithm", "method", "model", "genotype", "variety"),
    *("reward", "score", "value", "outcome", "result", "converted", "clicked", "click"),
    *("successes", "trials", "conversions", "visitors", "clicks", "impressions"),
}


@contextmanager
def _opened(path: Path, options: TableOptions) -> Iterator[tuple[Sheet, Reading]]:
    reading = Reading(path)
    with (
        reading.explaining_refusals(),
        open_sheet(path, options.encoding, options.sheet, options.decimal) as sheet,
    ):
        yield sheet, reading


def _check_columns(options: TableOptions, counts: Sequence[int], form: str) -> None:
    columns = options.columns
    if columns is not None and (len(columns) not in counts or len(set(columns)) < len(columns)):
        raise InputError(f"--columns {','.join(columns)}: name different columns, as in {form}")


def read_means(path: Path, scale: Scale, options: TableOptions = _PLAIN) -> Table:
    """Read a wide table with one row for each site."""
    _check_columns(options, [1], "--columns SITE: a table of means has a column for each arm")
    with _opened(path, options) as (sheet, reading):
        layout = _wide(sheet, scale, options, reading, None)
        advice = "; for a table with several rows for each site, use --rewards or --counts"
        found = scan(sheet, layout, scale, options, reading, one_row_each=advice)
        both_ways = (found.sites, found.values), (found.arms, found.values.T)
        for names, rows in both_ways:
            doubts.refuse_last_summary(reading, names, rows)
        for names, rows in both_ways:
            doubts.warn_of_summaries(reading, names, rows)
        doubts.warn_of_other_columns(reading, found.arms, found.values)
        return table_of_rewards(found, scale, options, reading, are_means=True)


def read_rewards(
    path: Path, scale: Scale, options: TableOptions = _PLAIN, *, site: str | None = None
) -> Table:
    """Read logged rewards: a long table with a row for each, or a wide one with repeated sites.

    With `site`, only that site's rows are kept, and a file with no site column is all its own.
    Four columns can only be those of counts.
    """
    if len(options.columns or ()) == 4:
        return read_counts(path, scale, options, site=site)
    _check_columns(options, [1, 3], "--columns SITE,ARM,REWARD")
    with _opened(path, options) as (sheet, reading):
        layout = _log_layout(sheet, scale, options, reading, site)
        found = scan(sheet, layout, scale, options, reading, site=site)
        for names in (found.sites, found.arms):
            doubts.warn_of_summaries(reading, names)
        if layout.arm is None:
            doubts.warn_of_other_columns(reading, found.arms, found.values)
        else:
            is_refused = not options.clip and bool((found.values > scale.high).any())
            _check_for_counts(sheet, layout, options, reading, is_refused=is_refused)
        return table_of_rewards(found, scale, options, reading, are_means=False)


def read_counts(
    path: Path, scale: Scale, options: TableOptions = _PLAIN, *, site: str | None = None
) -> Table:
    """Read successes and trials. The rows of one site and arm are added up."""
    form = "--columns SITE,ARM,SUCCESSES,TRIALS"
    _check_columns(options, [4], form)
    if (scale.low, scale.high, scale.threshold) != (0, 1, None):
        raise InputError(
            f"{path}: counts give rates from 0 to 1, and take no --range or --threshold"
        )
    choices = [options.columns] if options.columns else _COUNT_COLUMNS
    with _opened(path, options) as (sheet, reading):
        layouts = (long_layout(sheet, each, site_is_optional=site is not None) for each in choices)
        if (layout := next(filter(None, layouts), None)) is None:
            wanted = choices[0][site is not None :]
            raise absent_columns(sheet, wanted, f"name yours with {form}")
        _note_columns(reading, layout, ("successes", "trials"))
        found = scan(sheet, layout, None, options, reading, site=site)
        return table_of_counts(found, scale, options, reading)


def read_weights(path: Path, sites: Sequence[str], options: TableOptions = _PLAIN) -> Floats:
    """Read a table of ``site,weight``, and give each of these sites its weight, as written.

    `options` are those of the run's main table. Sites that they ignore need not be left out here.
    """
    own = TableOptions(encoding=options.encoding, decimal=options.decimal, missing="skip")
    scale = Scale(0, sys.float_info.max)
    with _opened(path, own) as (sheet, reading):
        layout = wide_layout(sheet, None, ())
        if named := [column for column in layout.values if layout.name(column).lower() == "weight"]:
            layout = replace(layout, values=named)
        if len(layout.values) > 1 or not is_text([layout.name(layout.values[0])]):
            raise absent_columns(sheet, ["weight"], "a table of weights has the header site,weight")
        found = scan(sheet, layout, scale, own, reading, one_row_each="")
        for row in np.flatnonzero(~(found.values >= 0))[:1]:
            place, name = found.sites.places[row], found.sites.names[row]
            raise InputError(f"{path}, {place}: the weight of {name!r} must be a number, 0 or more")
        found.numbers.finish()
    weights = dict(zip(map(canonical, found.sites.names), found.values[:, 0], strict=True))
    known = set(map(canonical, [*sites, *options.ignore]))
    misfits = {
        "there is no weight for": [site for site in sites if canonical(site) not in weights],
        "the run has no site": [name for name in weights if name not in known],
    }
    if causes := [f"{what} {listing(map(quoted, x))}" for what, x in misfits.items() if x]:
        raise InputError(f"{path}: {'; '.join(causes)}")
    ordered = np.array([weights[canonical(site)] for site in sites])
    if not ordered.any():
        raise InputError(f"{path}: every weight is 0")
    return ordered


def _wide(
    sheet: Sheet, scale: Scale, options: TableOptions, reading: Reading, site: str | None
) -> Layout:
    """The layout of a table with a column for each arm, if that is what it seems to be."""
    site_name = options.columns[0] if options.columns else None
    layout = wide_layout(sheet, site_name, options.ignore, site_is_optional=site is not None)
    remarks = [column for column in layout.values if is_remarks(layout.sample(column))]
    if remarks and len(layout.values) - len(remarks) > 1:
        layout = replace(layout, values=[each for each in layout.values if each not in remarks])
        names = ",".join(map(layout.name, remarks))
        reading.warn(
            f"left out {quoted(names)}, which holds words and not numbers; to have this pass "
            f"without a warning, give --ignore {quoted(names)}",
            sheet.place(layout.header[0]),
        )
    if site_name is None and (layout.site is None or layout.name(layout.site).lower() != "site"):
        check_names_are_names(sheet, layout, scale)
        doubts.warn_of_numbers_as_sites(reading, sheet, layout, scale)
    for column in layout.values:
        if (name := layout.name(column)) and is_text(cells := layout.sample(column)):
            line, text = next(
                (n, x) for (n, _), x in zip(layout.first_rows, cells, strict=True) if x
            )
            raise InputError(
                f"{sheet.path}, {sheet.place(line)}, column {quoted(name)}: {quoted(text)} is not "
                f"a number; leave the column out with --ignore {quoted(name)}. If it names the "
                f"sites, give --columns {quoted(name)}; if it names the arms, use --rewards with "
                "--columns SITE,ARM,REWARD"
            )
    _note_columns(reading, layout, ())
    reading.columns["arms"] = counted(len(layout.values), "column")
    return layout


def _log_layout(
    sheet: Sheet, scale: Scale, options: TableOptions, reading: Reading, site: str | None
) -> Layout:
    columns = options.columns or _REWARD_COLUMNS
    if len(columns) == 1:
        return _wide(sheet, scale, options, reading, site)
    if layout := long_layout(sheet, columns, site_is_optional=site is not None):
        _note_columns(reading, layout, ("reward",))
        return layout
    advice = "name yours with --columns SITE,ARM,REWARD, or use --counts for successes and trials"
    if options.columns is None:
        wide = wide_layout(sheet, None, options.ignore, site_is_optional=site is not None)
        words = {wide.name(column).lower() for column in [*wide.values, wide.site or wide.margin]}
        texts = [wide.name(column) for column in wide.values if is_text(wide.sample(column))]
        if len(wide.values) > 1 and not texts and words.isdisjoint(_LONG_TABLE_WORDS):
            return _wide(sheet, scale, options, reading, site)
        advice += ". For a table with a column for each arm, give --columns SITE"
        advice += f" and --ignore {quoted(','.join(texts))}" * bool(texts)
    raise absent_columns(sheet, columns[site is not None :], advice)


def _note_columns(reading: Reading, layout: Layout, value_roles: Sequence[str]) -> None:
    roles = zip(
        ("site", "arm", *value_roles), (layout.site, layout.arm, *layout.values), strict=False
    )
    for role, column in roles:
        if column is not None:
            name = layout.name(column)
            reading.columns[role] = quoted(name) if name else f"column {column + 1}"


def _check_for_counts(
    sheet: Sheet, layout: Layout, options: TableOptions, reading: Reading, *, is_refused: bool
) -> None:
    """Rows of counts, read as rewards, would compare the arms' traffic and not their rates."""
    if trials := doubts.trials_column(layout, options.ignore, any_name=is_refused):
        text = (
            f"each row counts as one reward, but {quoted(trials)} looks like its number of "
            "trials; to compare rates, use --counts with --columns SITE,ARM,SUCCESSES,TRIALS. "
            f"If the column means something else, say so with --ignore {quoted(trials)}"
        )
        if is_refused:
            name = quoted(layout.name(layout.values[0]))
            raise InputError(
                f"{sheet.path}, {sheet.place(layout.header[0])}: the column {name} has values "
                f"outside the range; {text}"
            )
        reading.warn(text, sheet.place(layout.header[0]))
