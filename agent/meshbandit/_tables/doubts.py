"""Signs that a table which can be read was meant in another way. They change no reading."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from meshbandit._base import InputError, Scale
from meshbandit._files import Reading, Sheet, quoted
from meshbandit._numerics import Floats
from meshbandit._tables.headers import Layout
from meshbandit._tables.numbers import as_number
from meshbandit._tables.scanning import Names

_REFUSED_SUMMARIES = {"total", "sum", "average", "avg", "mean", "all", "overall"}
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


def refuse_last_summary(reading: Reading, names: Names, rows: Floats) -> None:
    """A spreadsheet's last row or column of totals would pass for one more site or arm."""
    name = names.names[-1]
    computed = (
        name.casefold() in _REFUSED_SUMMARIES
        and len(rows) > 2
        and any(np.allclose(rows[-1], of(rows[:-1], axis=0), rtol=0.01) for of in (np.sum, np.mean))
    )
    if computed or name.casefold() == "grand total":
        raise InputError(f"{reading.path}, {_summary(names, len(names) - 1)}")


def warn_of_summaries(reading: Reading, names: Names, rows: Floats | None = None) -> None:
    """Warn of sites or arms that are named like a summary, or that are the sum of the others.

    `rows` has their values, where the table has one for each site and arm.
    """
    reading.warn_of_first(_summary(names, index) for index in _summaries(names, rows))


def _summary(names: Names, index: int) -> str:
    name = names.names[index]
    return (
        f"{names.places[index]}: the {names.what} {name!r} looks like a summary of the others; "
        f"leave it out with --ignore {name!r}, or rename it if it is data"
    )


def _summaries(names: Names, rows: Floats | None) -> Iterator[int]:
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
    if len(row) < 2 or len(others) + len(row) < 5 or not others.all():
        return False
    is_mean = abs(row - others.mean(axis=0)) < 0.02 * others.std(axis=0)
    return np.allclose(row, others.sum(axis=0), rtol=0.001, atol=0) or (
        len(others) > 2 and len(row) > 2 and bool(is_mean.all())
    )


def warn_of_other_columns(reading: Reading, arms: Names, grid: Floats) -> None:
    """Warn of a wide table's columns that describe the site or the row, and are no arms."""
    if len(arms) < 2:
        return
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

    reading.warn_of_first(
        f"{arms.places[column]}: {name!r} is read as an arm, but looks like a count or a property "
        f"of the row; leave it out with --ignore {name!r}, or rename it if it is an arm"
        for column, name in enumerate(arms.names)
        if is_doubtful(column)
    )


def warn_of_numbers_as_sites(reading: Reading, sheet: Sheet, layout: Layout, scale: Scale) -> None:
    """Warn if the first column may be an arm's whole-number rewards, and not 1, 2, 3."""
    if layout.site is None or _word(layout.name(layout.site)).endswith("id"):
        return
    cells = layout.sample(layout.site)
    numbers = sorted({number for cell in cells if (number := as_number(cell)) is not None})
    if not numbers or any(as_number(cell) is None or re.match(r"0\d", cell) for cell in cells):
        return
    in_turn = numbers[0] in (0, 1) and numbers[-1] - numbers[0] == len(numbers) - 1
    if not in_turn and scale.low <= numbers[0] and numbers[-1] <= scale.high:
        reading.warn(
            f"the first column, {quoted(layout.name(layout.site))}, looks like data, but it is "
            "read as the sites' names; add a column of names, or if these numbers are the names, "
            "call the column 'site' or give its name in --columns",
            sheet.place(layout.header[0]),
        )


def trials_column(layout: Layout, ignore: tuple[str, ...], *, any_name: bool) -> str | None:
    """A column that is left out, and seems to say how many trials each row's reward sums up."""
    rewards = [as_number(cell) or 0.0 for cell in layout.sample(layout.values[0])]
    if set(rewards) <= {0.0, 1.0}:
        return None
    are_counts = all(reward.is_integer() for reward in rewards)
    ignored = set(map(_word, ignore))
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
