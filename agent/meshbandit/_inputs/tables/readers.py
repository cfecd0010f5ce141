"""A reader for each kind of table: means, logged rewards, counts and weights."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from meshbandit._base import InputError, canonical, counted, listing, quoted, suggestion
from meshbandit._config import Scale
from meshbandit._inputs.files import InputSheet, Reading, open_sheet
from meshbandit._inputs.tables import doubts
from meshbandit._inputs.tables.counts import table_of_counts
from meshbandit._inputs.tables.headers import (
    Layout,
    absent_columns,
    is_remarks,
    is_text,
    long_layout,
    matches,
    wide_layout,
)
from meshbandit._inputs.tables.numbers import UNCALCULATED, is_missing, is_reward
from meshbandit._inputs.tables.options import TableOptions, typed
from meshbandit._inputs.tables.rewards import table_of_log, table_of_means
from meshbandit._inputs.tables.scanning import refuse_repeated_sites, scan
from meshbandit._inputs.tables.segments import segment_columns
from meshbandit._inputs.tables.table import RewardTable
from meshbandit._stats import Floats

_PLAIN = TableOptions()
_REWARD_COLUMNS = ("site", "arm", "reward")
_KEYS_FORM = "--columns SITE,ARM, or ARM for one site, since each --metric names its own column"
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
def _opened(path: Path, options: TableOptions) -> Iterator[tuple[InputSheet, Reading]]:
    reading = Reading(path)
    with (
        reading.explaining_refusals(),
        open_sheet(
            path, options.encoding, options.sheet, options.decimal, options.delimiter
        ) as sheet,
    ):
        yield sheet, reading


def _check_columns(options: TableOptions, counts: Sequence[int], form: str) -> None:
    columns = options.columns
    if columns is not None and (len(columns) not in counts or len(set(columns)) < len(columns)):
        raise InputError(f"--columns {','.join(columns)}: name different columns, as in {form}")


def _refuse_flags(options: TableOptions, names: Sequence[str], kind: str) -> None:
    for name in names:
        if getattr(options, name):
            raise InputError(f"--{name} is not for {kind}")


def _refuse_launch(path: Path, options: TableOptions, kind: str) -> None:
    if names := [*(metric.name for metric in options.metrics), *options.covariates]:
        raise InputError(
            f"{path}: no column of {kind} feeds {listing(names)}. Metrics, guardrails and "
            "covariates need --rewards, with a row for each visitor and a column that names the arm"
        )


def read_means(path: Path, scale: Scale, options: TableOptions = _PLAIN) -> RewardTable:
    """Read a wide table with one row for each site."""
    _refuse_launch(path, options, "a table of means")
    _check_columns(options, [1], "--columns SITE: a table of means has a column for each arm")
    _refuse_flags(options, ("strata", "unit", "cumulative", "success"), "a table of means")
    with _opened(path, options) as (sheet, reading):
        data = scan(sheet, _wide(sheet, scale, options, reading, None), scale, options, reading)
        refuse_repeated_sites(
            data, "; for a table with several rows for each site, use --rewards or --counts"
        )
        doubts.refuse_twins(data)
        doubts.refuse_doubtful_names(data, data.values, data.values.T)
        return table_of_means(data, scale)


def read_rewards(
    path: Path, scale: Scale, options: TableOptions = _PLAIN, *, site: str | None = None
) -> RewardTable:
    """Read logged rewards: a long table with a row for each, or a wide one with repeated sites.

    With `site`, only that site's rows are kept, and a file with no site column is all its own.
    Four columns can only be those of counts.
    """
    if options.launch and not options.launch.metrics[0].is_reward:
        _check_columns(options, [1, 2], _KEYS_FORM)
    elif len(options.columns or ()) == 4:
        return read_counts(path, scale, options, site=site)
    _check_columns(options, [1, 2, 3], "--columns SITE,ARM,REWARD")
    _refuse_flags(options, ["cumulative"], "single rewards; running totals are read with --counts")
    if options.success is not None and (scale.low, scale.high, scale.threshold) != (0, 1, None):
        raise InputError("--success gives rewards of 0 and 1, and takes no --range or --threshold")
    with _opened(path, options) as (sheet, reading):
        layout = _log_layout(sheet, scale, options, reading, site)
        if layout.arm is None:
            _refuse_launch(path, options, "a table with a column for each arm")
            _refuse_flags(options, ["unit"], "a table with a column for each arm")
        layout = _with_metrics(sheet, layout, options, reading)
        data = scan(sheet, layout, scale, options, reading, site)
        strata = [data.column(name, "--strata") for name in options.strata]
        doubts.refuse_twins(data, dict.fromkeys([*strata, *segment_columns(data)]))
        doubts.refuse_doubtful_names(data, None, None)
        if layout.arm is not None:
            doubts.refuse_counts_as_rewards(data, scale)
        return table_of_log(data, scale)


def read_counts(
    path: Path, scale: Scale, options: TableOptions = _PLAIN, *, site: str | None = None
) -> RewardTable:
    """Read successes and trials. The rows of one site, stratum and arm are added up."""
    form = "--columns SITE,ARM,SUCCESSES,TRIALS"
    _refuse_launch(path, options, "a table of counts")
    _check_columns(options, [3, 4], form)
    _refuse_flags(options, ("unit", "success"), "counts, but for --rewards with a row for each")
    if (scale.low, scale.high, scale.threshold) != (0, 1, None):
        raise InputError(
            f"{path}: counts give rates from 0 to 1, and take no --range or --threshold"
        )
    choices = [options.columns] if options.columns else _COUNT_COLUMNS
    with _opened(path, options) as (sheet, reading):
        if (layout := _long(sheet, choices, 2, options, site)) is None:
            raise absent_columns(
                sheet, _needed(choices[0], 2, options, site), f"name yours with {form}"
            )
        _note_columns(reading, layout, ("successes", "trials"))
        data = scan(sheet, layout, None, options, reading, site)
        return table_of_counts(data, scale)


def read_weights(path: Path, sites: Sequence[str], options: TableOptions = _PLAIN) -> Floats:
    """Read a table of ``site,weight``, and give each of these sites its weight, as written.

    `options` are those of the run's main table. Sites that they ignore need not be left out here.
    """
    own = TableOptions(encoding=options.encoding, decimal=options.decimal, missing="skip")
    scale = Scale(0, sys.float_info.max)
    with _opened(path, own) as (sheet, reading):
        layout = wide_layout(sheet, None, own)
        if named := [column for column in layout.values if layout.name(column).lower() == "weight"]:
            layout = replace(layout, values=named)
        if len(layout.values) > 1 or not is_text([layout.name(layout.values[0])]):
            raise absent_columns(sheet, ["weight"], "a table of weights has the header site,weight")
        data = scan(sheet, layout, scale, own, reading)
        refuse_repeated_sites(data)
        for row in np.flatnonzero(~(data.values >= 0))[:1]:
            name = data.sites.names[row]
            raise data.refusal(f"the weight of {name!r} must be a number, 0 or more", row)
        data.numbers.finish()
    weights = dict(zip(map(canonical, data.sites.names), data.values[:, 0], strict=True))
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
    sheet: InputSheet, scale: Scale, options: TableOptions, reading: Reading, site: str | None
) -> Layout:
    """The layout of a table with a column for each arm, if that is what it seems to be."""
    site_name = options.columns[0] if options.columns else None
    layout = wide_layout(sheet, site_name, options, site_is_optional=site is not None)
    remarks = [
        column for column in _text_columns(layout, options) if is_remarks(layout.sample(column))
    ]
    if remarks and len(layout.values) - len(remarks) > 1:
        layout = replace(layout, values=[each for each in layout.values if each not in remarks])
        names = list(map(layout.name, remarks))
        reading.warn(
            f"left out {quoted(','.join(names))}, which holds words and not numbers; to have this "
            f"pass without a warning, give {options.adding('ignore', names)}",
            sheet.place(layout.header[0]),
        )
    if site_name is None and (layout.site is None or layout.name(layout.site).lower() != "site"):
        doubts.refuse_rewards_as_names(sheet, layout, scale)
    for column in filter(layout.name, _text_columns(layout, options)):
        name, cells = layout.name(column), layout.sample(column)
        line, text = next((n, x) for (n, _), x in zip(layout.first_rows, cells, strict=True) if x)
        advice = (
            f"leave the column out with {options.adding('ignore', [name])}. If it names the sites, "
            f"give --columns {typed(name)}; if it names the arms, use --rewards with --columns "
            "SITE,ARM,REWARD"
        )
        raise InputError(
            f"{sheet.path}, {sheet.place(line)}, column {quoted(name)}: {quoted(text)} is not a "
            f"number; {UNCALCULATED if text.startswith('=') else advice}"
        )
    _note_columns(reading, layout, ())
    reading.columns["arms"] = counted(len(layout.values), "column")
    return layout


def _text_columns(layout: Layout, options: TableOptions) -> list[int]:
    """A wide table's columns of words. Money, or yes and no, are rewards if all arms have them."""
    texts = [column for column in layout.values if is_text(layout.sample(column))]
    cells = (cell for column in texts for cell in layout.sample(column) if not is_missing(cell))
    if texts == layout.values and (options.success is not None or all(map(is_reward, cells))):
        return []
    return texts


def _long(
    sheet: InputSheet,
    choices: Sequence[Sequence[str]],
    values: int,
    options: TableOptions,
    site: str | None,
) -> Layout | None:
    """The layout by the first choice of columns that fits, with a column of sites if it can."""
    wanted = [*choices, *(_needed(each, values, options, site) for each in choices)]
    layouts = (
        long_layout(sheet, each[0] if len(each) > values + 1 else None, each[-values - 1 :])
        for each in wanted
    )
    return next(filter(None, layouts), None)


def _needed(
    columns: Sequence[str], values: int, options: TableOptions, site: str | None
) -> Sequence[str]:
    """The sites' column must be there only if --columns names it, and never in an agent's file."""
    return columns if options.columns and site is None else columns[-values - 1 :]


def _log_layout(
    sheet: InputSheet, scale: Scale, options: TableOptions, reading: Reading, site: str | None
) -> Layout:
    if options.launch and not options.launch.metrics[0].is_reward:
        keys = options.columns or _REWARD_COLUMNS[:2]
        if layout := _long(sheet, [keys], 0, options, site):
            _note_columns(reading, layout, ())
            return layout
        raise absent_columns(
            sheet, _needed(keys, 0, options, site), f"name yours with {_KEYS_FORM}"
        )
    columns = options.columns or _REWARD_COLUMNS
    if len(columns) == 1:
        return _wide(sheet, scale, options, reading, site)
    if layout := _long(sheet, [columns], 1, options, site):
        _note_columns(reading, layout, ("reward",))
        return layout
    advice = (
        "name yours with --columns SITE,ARM,REWARD, or ARM,REWARD for one site, or use --counts "
        "for successes and trials"
    )
    if options.columns is None:
        wide = wide_layout(sheet, None, options, site_is_optional=site is not None)
        words = {wide.name(column).lower() for column in [*wide.values, wide.site or wide.margin]}
        texts = list(map(wide.name, _text_columns(wide, options)))
        if len(wide.values) > 1 and not texts and words.isdisjoint(_LONG_TABLE_WORDS):
            return _wide(sheet, scale, options, reading, site)
        if len(wide.values) - len(texts) > 1:
            advice += ". For a table with a column for each arm, give --columns SITE"
            advice += f" and {options.adding('ignore', texts)}" if texts else ""
    raise absent_columns(sheet, _needed(columns, 1, options, site), advice)


def _with_metrics(
    sheet: InputSheet, layout: Layout, options: TableOptions, reading: Reading
) -> Layout:
    """With one more column of values for each declared metric. Several may share a column."""
    columns = []
    for metric in options.metrics:
        found = matches(metric.event, layout.header[1])
        place = f"{sheet.path}, {sheet.place(layout.header[0])}"
        if not found:
            raise InputError(
                f"{place}: no column feeds the metric {metric.name}, as none is called "
                f"{metric.event!r}; {suggestion(metric.event, filter(None, layout.header[1]))}. "
                "Name its column with event=COLUMN in its brackets"
            )
        if len(found) > 1:
            raise InputError(f"{place}: {len(found)} columns are called {metric.event!r}")
        if found[0] in layout.keys:
            raise InputError(
                f"{place}: the column {metric.event!r} of the metric {metric.name} is taken for "
                f"that of the sites or arms; give {_KEYS_FORM}"
            )
        reading.columns[f"metric {metric.name}"] = layout.title(found[0])
        columns += found
    return replace(layout, values=[*layout.values, *columns])


def _note_columns(reading: Reading, layout: Layout, value_roles: Sequence[str]) -> None:
    roles = zip(
        ("site", "arm", *value_roles), (layout.site, layout.arm, *layout.values), strict=False
    )
    for role, column in roles:
        if column is not None:
            reading.columns[role] = layout.title(column)
