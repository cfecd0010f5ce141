"""Signs that a table which can be read was meant in another way. Each is refused.

A flag settles it: --ignore if the sign is right, and --keep if the table is what it seems.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from meshbandit._base import InputError, quoted
from meshbandit._config import Scale
from meshbandit._inputs.files import InputSheet, case_twins, twin_of_each
from meshbandit._inputs.tables.headers import Layout
from meshbandit._inputs.tables.numbers import as_number
from meshbandit._inputs.tables.options import TableOptions, typed
from meshbandit._inputs.tables.scanning import DataRows, PlacedNames
from meshbandit._stats import Floats

_MOST_SHOWN = 5
_TOTAL = re.compile(
    r"\b(sub)?totals?\b|\boverall\b|^all( \w+s)?$|^\(all\)$|^(sum|summe|gesamt\w*|totale|totaal)$"
)
# These are also names of real arms, such as ways to fill gaps, and of states and countries.
_STATISTICS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("mean", "average", "avg", "mittelwert", "moyenne"), np.mean),
    **dict.fromkeys(("sd", "std", "stdev", "stddev"), lambda x, axis: np.std(x, axis, ddof=1)),
    **dict.fromkeys(("min", "minimum"), np.min),
    **dict.fromkeys(("max", "maximum", "best"), np.max),
    "median": np.median,
}
_NO_SITE = re.compile(
    r"\b(mean|average|avg|median|mittelwert|moyenne|variance|minimum|maximum)\b|^best$"
    r"|^st(andard|d)?[. _]*(dev|err)"
)
_SPREAD = re.compile(r"[ _.(-](sd|se|sem|std|stdev|stderr|var|ci)\)?$")
_TRIALS = re.compile(
    r"(^|[\W_])(visitors|visits|users|customers|participants|sessions|impressions|trials|"
    r"(page)?views|requests|attempts|exposures|recipients|sent|samples|sample.size|"
    r"obs(ervations)?|count)$|^(n|total)$"
)
_ABOUT_THE_ROW = re.compile(
    r"(site.)?(weight|traffic(.share)?|population|size|(\w+[ _])?id|index|year|rank"
    r"|rep(licate|etition)?|block|seed|fold)s?"
)


def _word(name: str) -> str:
    return name.casefold().strip(" .:*")


def refuse_doubtful_names(data: DataRows, by_site: Floats | None, by_arm: Floats | None) -> None:
    """Refuse sites and arms that look like summaries, and columns that seem to be no arms.

    `by_site` and `by_arm` have the values of each, where the table has one for every site and arm.
    """
    doubts: dict[str, str] = {}
    for names, rows in ((data.sites, by_site), (data.arms, by_arm)):
        if names is data.sites and data.layout.site is None:
            continue
        for index in _summaries(names, rows):
            name = names.names[index]
            doubts[name] = (
                f"{names.places[index]}: the {names.what} {name!r} looks like a summary of the "
                "others"
            )
    if data.layout.arm is None:
        for index in _other_columns(data.arms, data.values):
            name = data.arms.names[index]
            doubts[name] = (
                f"{data.arms.places[index]}: {name!r} would be read as an arm, but looks like a "
                "count or a property of the row"
            )
    options = data.options
    if doubted := [name for name in doubts if not options.keeps(name)]:
        causes = "; ".join(doubts[name] for name in doubted[:_MOST_SHOWN])
        raise InputError(
            f"{data.sheet.path}, {causes}. Give {options.adding('ignore', doubted)} to leave that "
            f"out, or {options.adding('keep', doubted)} if it is data"
        )


def refuse_twins(data: DataRows, columns: Iterable[int] = ()) -> None:
    """A slip such as `Phone` for `phone` would split a site, an arm, or a stratum in `columns`."""
    groups = [data.sites, data.arms]
    for column in columns:
        labels = data.labels(column)
        places = [*map(data.sheet.place, data.rows.lines[labels.first_rows()])]
        groups.append(PlacedNames(f"{data.layout.title(column)} value", labels.texts, places))
    causes: list[str] = []
    twins: list[str] = []
    for names in groups:
        unsettled = names.only(np.array([not data.options.keeps(name) for name in names.names]))
        causes += case_twins(unsettled.names, unsettled.places, names.what)
        pairs = zip(unsettled.names, twin_of_each(unsettled.names), strict=True)
        twins += [name for name, first in pairs if name != first]
    if twins:
        keep = data.options.adding("keep", twins)
        raise data.refusal(f"{'. '.join(causes[:_MOST_SHOWN])}. Otherwise give {keep}")


def _summaries(names: PlacedNames, rows: Floats | None) -> Iterator[int]:
    words = [_word(name) for name in names.names]
    known = set(words)
    is_named = [
        bool(_TOTAL.search(word) or (names.what == "site" and _NO_SITE.search(word)))
        or bool(_SPREAD.search(word) and _SPREAD.sub("", word).strip() in known)
        for word in words
    ]
    is_plain = ~np.array(is_named) & [word not in _STATISTICS for word in words]
    for index, word in enumerate(words):
        if is_named[index]:
            yield index
        elif rows is not None and (word in _STATISTICS or index in (0, len(words) - 1)):
            others = rows[is_plain & (np.arange(len(words)) != index)]
            if _is_computed(rows[index], others, _STATISTICS.get(word)):
                yield index


def _is_computed(row: Floats, others: Floats, statistic: Callable[..., Any] | None) -> bool:
    """Whether a row is near the statistic that it is named for, or else is their sum or mean.

    Without a name as a hint, it takes enough numbers that a match is hardly chance.
    """
    if len(others) < 2:
        return False
    if statistic is not None:
        return np.allclose(row, statistic(others, axis=0), rtol=0.1, atol=0)
    if len(row) < 2 or len(others) + len(np.unique(row)) < 5 or not others.all():
        return False
    is_mean = abs(row - others.mean(axis=0)) < 0.02 * others.std(axis=0)
    return np.allclose(row, others.sum(axis=0), rtol=0.001, atol=0) or (
        len(others) > 2 and len(row) > 2 and bool(is_mean.all())
    )


def _other_columns(arms: PlacedNames, grid: Floats) -> list[int]:
    """A wide table's columns that describe the site or the row, and are no arms."""
    if len(arms) < 2:
        return []
    filled = np.nan_to_num(grid)
    is_whole = (filled % 1 == 0).all(axis=0)
    highest, lowest = filled.max(axis=0), filled.min(axis=0)
    fractional = highest[~is_whole]

    def is_doubtful(column: int) -> bool:
        word = _word(arms.names[column])
        if _ABOUT_THE_ROW.fullmatch(word):
            return True
        if not is_whole[column] or highest[column] <= 1:
            return False
        stands_out = len(fractional) > 1 and lowest[column] > 2 * max(fractional.max(), 0.5)
        return stands_out or bool(_TRIALS.search(word))

    return list(filter(is_doubtful, range(len(arms))))


def refuse_rewards_as_names(sheet: InputSheet, layout: Layout, scale: Scale) -> None:
    """Refuse a wide table that would lose its first row or column of rewards to the names."""
    place = f"{sheet.path}, {sheet.place(layout.header[0])}"
    corner = "?" if layout.site is None else layout.name(layout.site)
    in_header = _numbers_only(list(map(layout.name, layout.values)))
    if corner and any(x % 1 or scale.low <= x <= scale.high for x in in_header):
        raise InputError(
            f"{place}: this looks like data, but a header that names every column must come "
            "first; if these numbers are the arms' names, call the first column 'site'"
        )
    cells = [] if layout.site is None else layout.sample(layout.site)
    if not (numbers := _numbers_only(cells)):
        return
    are_ids = (
        _word(corner).endswith("id")
        or any(re.match(r"0\d|$", cell) for cell in cells)
        or (numbers[0] in (0, 1) and numbers[-1] - numbers[0] == len(numbers) - 1)
    )
    are_in_range = scale.low <= numbers[0] and numbers[-1] <= scale.high
    if any(x % 1 for x in numbers) or (are_in_range and not are_ids):
        way = f"give --columns {typed(corner)}" if corner else "call the column 'site'"
        raise InputError(
            f"{place}: the first column looks like data, but it must name the sites; add a column "
            f"of names, or if these numbers are the names, {way}"
        )


def _numbers_only(cells: list[str]) -> list[float]:
    """The different numbers in order, or none if some cell holds anything else."""
    numbers = {as_number(cell) for cell in cells if cell}
    return [] if None in numbers else sorted(x for x in numbers if x is not None)


def refuse_counts_as_rewards(data: DataRows, scale: Scale) -> None:
    """Rows of counts, read as rewards, would compare the arms' traffic and not their rates."""
    layout, options = data.layout, data.options
    is_outside = not (options.clip or options.metrics) and bool((data.values > scale.high).any())
    if trials := _trials_column(layout, options, any_name=is_outside):
        raise InputError(
            f"{data.sheet.path}, {data.sheet.place(layout.header[0])}: each row would count as "
            f"one reward, but {quoted(trials)} looks like its number of trials; to compare rates, "
            "use --counts with --columns SITE,ARM,SUCCESSES,TRIALS. If the column means something "
            f"else, give {options.adding('ignore', [trials])}"
        )


def _trials_column(layout: Layout, options: TableOptions, *, any_name: bool) -> str | None:
    """A column that is left out, and seems to say how many trials each row's reward sums up."""
    rewards = [as_number(cell) or 0.0 for cell in layout.sample(layout.values[0])]
    if set(rewards) <= {0.0, 1.0}:
        return None
    are_counts = all(reward.is_integer() for reward in rewards)
    ignored = set(map(_word, [*options.ignore, *options.keep, *options.other_columns]))
    unused = [column for column in layout.unused if _word(layout.name(column)) not in ignored]
    named = [column for column in unused if _TRIALS.search(_word(layout.name(column)))]
    for column in named or (unused if any_name and are_counts else []):
        trials = [re.sub(r"[,.' ](?=\d{3})|\.0$", "", cell) for cell in layout.sample(column)]
        if all(
            not cell or (cell.isdecimal() and float(cell) >= reward * are_counts)
            for cell, reward in zip(trials, rewards, strict=True)
        ) and any(cell not in ("", "1") for cell in trials):
            return layout.name(column)
    return None
