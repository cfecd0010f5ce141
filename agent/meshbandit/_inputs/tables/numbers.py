"""Numbers as a spreadsheet spells them, checked against the user's range."""

import math
import re
import unicodedata
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np

from meshbandit._base import InputError, quoted
from meshbandit._config import Scale
from meshbandit._inputs.files import Column, InputSheet
from meshbandit._inputs.tables.options import TableOptions
from meshbandit._stats import Floats, Integers

_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?P<group>[{other} '’\u00a0\u202f])\d{{3}}(?:(?P=group)\d{{3}})*"
        rf"|\d+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_MONEY = re.compile(r"(?P<sign>[+-]?)(?P<before>[^\w\s.,+-]?)\s?(?P<digits>.*\d)\s?(?P<after>\W?)")
_INFINITE = {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "-", "--", "–", "—"}
IF_MISSING = (
    "give --missing zero if that means 0, as for a visitor who bought nothing, or --missing skip"
    " to leave out such rows if they are lost by chance"
)
UNCALCULATED = "it is a formula with no result, so open the file in a spreadsheet and save it"
_TO_ASCII = str.maketrans("−－＋．，％０１２３４５６７８９", "--+.,%0123456789")
_OTHER_MARK = {".": ",", ",": "."}
_WIDE, _FEWEST_AMOUNTS = 3, 100  # A range is wide at so many times the span of so many values.


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or holds one of the usual ways to say so."""
    return text.lower() in _MISSING


def _bare(text: str) -> str:
    """Without a percent sign, and in ASCII where East Asian keyboards type full-width forms."""
    return text.translate(_TO_ASCII).removesuffix("%").rstrip()


def _spelled(text: str, marks: str = ".,") -> tuple[float, str] | None:
    """The number and its decimal mark ("" when it shows none), or None if it is no number."""
    for mark in marks:
        if match := _SPELLINGS[mark].fullmatch(text):
            digits = text.replace(match["group"], "") if match["group"] else text
            return float(digits.replace(mark, ".")), mark if mark in digits else ""
    return None


def as_number(text: str) -> float | None:
    """What a cell seems to hold, for telling data from names. It checks nothing.

    >>> as_number("0,25"), as_number("1 234.5"), as_number("arm-1")
    (0.25, 1234.5, None)
    """
    spelled = _spelled(_bare(text))
    return spelled[0] if spelled else None


def _without_currency(text: str) -> tuple[str, str]:
    """An amount of money as a plain number, and its currency's sign. Other text stays as it is.

    >>> _without_currency("($5.00)"), _without_currency("-3,50 €"), _without_currency("#5")
    (('-5.00', '$'), ('-3,50', '€'), ('#5', ''))
    """
    is_debt = text.startswith("(") and text.endswith(")")  # As accountants write it.
    if match := _MONEY.fullmatch(f"-{text[1:-1]}" if is_debt else text):
        currency = match["before"] + match["after"]
        if len(currency) == 1 and unicodedata.category(currency) == "Sc":
            return match["sign"] + match["digits"], currency
    return text, ""


def is_reward(text: str) -> bool:
    """Whether a cell is a number, an amount of money, or a word for true or false."""
    return text.lower() in _TRUTH or as_number(_without_currency(text)[0]) is not None


def range_around(scale: Scale, least: float, most: float) -> str:
    """A round range that holds this one and these values.

    >>> range_around(Scale(0, 1), -59.9, 499)
    '-60:500'
    """
    low, high = (
        float(Context(1, rounding).create_decimal(str(value)))
        for value, rounding in ((least, ROUND_FLOOR), (most, ROUND_CEILING))
    )
    return str(
        Scale(low if least < scale.low else scale.low, high if most > scale.high else scale.high)
    )


def narrower_range(wide: Scale, values: Floats, inner: Scale | None = None) -> str | None:
    """A much narrower one that holds `inner`, or else 0, and 99% of the values outside that.

    >>> narrower_range(Scale(0, 9000), np.array([0.0] * 9000 + [45.0] * 400 + [9000.0]))
    '0:50'
    """
    inner, slack = inner or Scale(wide.clip(0), wide.clip(0)), 1e-9 * wide.width
    amounts = values[(values < inner.low - slack) | (values > inner.high + slack)]
    if len(amounts) < _FEWEST_AMOUNTS:
        return None
    low, high = (
        round(end, 9) for end in np.quantile(amounts, [0.005, 0.995], method="nearest").tolist()
    )
    is_narrow = _WIDE * (max(high, inner.high) - min(low, inner.low)) <= wide.width
    return range_around(inner, low, high) if is_narrow else None


def outside_range(scale: Scale, outliers: Floats, form: str) -> str:
    """The end of their refusal. `form` shows how the user gives a range."""
    least, most = float(outliers.min()), float(outliers.max())
    wide = form.format(range_around(scale, least, most))
    advice = f"{wide}, or a narrower range and --clip, which moves outliers to its ends"
    if narrow := narrower_range(
        Scale(min(scale.low, least), max(scale.high, most)), outliers, scale
    ):
        advice = (
            f"{form.format(narrow)} and --clip, which moves the few values beyond that to its"
            f" ends, or {wide}, which needs more data"
        )
    others = f" ({len(outliers):,} values are, from {least:.12g} to {most:.12g})"
    return f"outside the range {scale}{others if outliers[1:].size else ''}; give {advice}"


class NumberReader:
    """Reads the numbers of one file. Their values hold only once `finish` has passed.

    Whether 1,234 is near one or near a thousand depends on the file's other numbers, which may
    come later. It is read in the likelier way, and `finish` refuses it unless they bear that out.
    """

    def __init__(
        self, sheet: InputSheet, delimiter: str, scale: Scale | None, options: TableOptions
    ) -> None:
        """With no `scale` the numbers are counts, for which thousands are the likelier reading."""
        self._sheet, self._scale, self._options = sheet, scale, options
        # Semicolons come from the countries where a point separates thousands.
        self._usual_marks = set() if delimiter == ";" else {"."}
        self._marks: set[str] = set()  # The decimal marks that the file has shown.
        self._doubts: dict[str, tuple[int, str]] = {}  # By mark, the first cell like 1,234.
        self._currency = ""
        self._outliers: list[Floats] = []
        self._first_outlier = (0, "")
        self._is_loose = False

    def read(self, columns: Mapping[str, Column], lines: Integers) -> Floats:
        """The values by row and column, with NaN for each that is missing."""
        # Arrow's reading of a number is the right one wherever a point surely marks decimals.
        is_point = bool(self._scale and self._usual_marks) and self._options.decimal != ","
        numbers = []
        for name, cells in columns.items():
            if not is_point:
                numbers.append(self._read_distinct(cells, lines, name))
                continue
            numbers.append(values := cells.floats())
            if len(rest := np.flatnonzero(~np.isfinite(values))):
                values[rest] = self._read_distinct(cells.take(rest), lines[rest], name)
        if is_point and ("," in self._marks or "," in self._doubts):
            for name, cells in columns.items():
                self._read_distinct(cells, lines, name)  # To note the marks of all the cells.
        for values, (name, cells) in zip(numbers, columns.items(), strict=True):
            self._check_range(values, cells, lines, name)
        return np.array(numbers).T if len(numbers) > 1 else numbers[0][:, None]

    def read_events(self, name: str, cells: Column, lines: Integers, scale: Scale) -> Floats:
        """A metric's column, with its own unit. Its range is for visitors, and is not checked."""
        own = copy(self)  # It shares the marks and the doubts, which are the whole file's.
        own._scale, own._currency = scale, ""
        own._options = replace(self._options, missing="skip", clip=True)
        return own.read({name: cells}, lines)

    def read_loosely(self, cells: Column, lines: Integers) -> Floats:
        """For a column of which only the order matters. What is no number is NaN."""
        own = copy(self)
        own._scale, own._currency, own._is_loose = Scale(0, 100), "", True
        own._marks, own._doubts = set(), {}
        own._options = replace(self._options, missing="skip", clip=True)
        return own.read({"": cells}, lines)[:, 0]

    def _read_distinct(self, cells: Column, lines: Integers, column: str) -> Floats:
        labels = cells.labels
        firsts = zip(labels.texts, lines[labels.first_rows()].tolist(), strict=True)
        values = np.array([self._read_cell(text, line, column) for text, line in firsts])
        return values[labels.of_rows]

    def _read_cell(self, text: str, line: int, column: str) -> float:
        try:
            return self._read_spelled(text, line, column)
        except InputError:
            if self._is_loose:
                return math.nan
            raise

    def _check_range(self, values: Floats, texts: Column, lines: Integers, column: str) -> None:
        if self._scale is None:
            if len(bad := np.flatnonzero((values < 0) | (values % 1 > 0) | (values > 2**53))):
                cell = self._cell(texts[bad[0]], lines[bad[0]], column)
                raise InputError(f"{cell} is not a count, which is a whole number from 0 up")
        elif self._options.clip:
            return  # Nothing is refused, so no outlier need be found or kept.
        elif len(bad := np.flatnonzero((values < self._scale.low) | (values > self._scale.high))):
            if not self._outliers or lines[bad[0]] < self._first_outlier[0]:
                line = lines[bad[0]]
                self._first_outlier = line, self._cell(texts[bad[0]], line, column)
            self._outliers.append(values[bad])

    def finish(self) -> None:
        shown = self._marks or self._usual_marks
        for mark, (line, text) in self._doubts.items():
            if shown != {mark} if self._scale else mark in shown:
                raise InputError(
                    f"{self._sheet.path}, {self._sheet.place(line)}: {quoted(text)} is ambiguous: "
                    f"{mark!r} may mark decimals or thousands; give --decimal '{mark}' for "
                    f"decimals, or --decimal '{_OTHER_MARK[mark]}' for {text.replace(mark, '')}"
                )
        if self._scale and self._outliers:
            raise InputError(
                f"{self._first_outlier[1]} is "
                + outside_range(self._scale, np.concatenate(self._outliers), "--range {}")
            )

    def _cell(self, text: str, line: int, column: str) -> str:
        place = f"{self._sheet.path}, {self._sheet.place(line)}, column {quoted(column)}"
        return f"{place}: {quoted(text.strip())}" if text.strip() else f"{place}: the cell"

    def _read_spelled(self, text: str, line: int, column: str) -> float:
        digits, decimal = _bare(text), self._options.decimal
        if self._scale and not (digits[:1].isdigit() and digits[-1].isdigit()):
            digits, currency = _without_currency(digits)
            self._currency = self._currency or currency
            if currency not in ("", self._currency):
                raise InputError(
                    f"{self._cell(text, line, column)} is in {currency}, but an earlier amount is "
                    f"in {self._currency}; convert them to one currency"
                )
        if not decimal and (doubt := _TWO_READINGS.fullmatch(digits)):
            self._doubts.setdefault(doubt[1], (line, digits))
            value = float(digits.replace(doubt[1], "." if self._scale else ""))
        elif spelled := _spelled(digits, decimal or ".,"):
            value, mark = spelled
            self._marks.update(mark)
        elif text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        elif text.lower() in _INFINITE and self._scale and math.isinf(self._scale.high):
            return float(text)  # As a timeout is logged. Only a threshold has no range.
        elif is_missing(text) and (self._options.missing != "refuse" or not text):
            return 0.0 if self._options.missing == "zero" else math.nan
        else:
            raise self._not_a_number(text, line, column)
        if not math.isfinite(value):
            raise InputError(f"{self._cell(text, line, column)} is not finite")
        return (
            self._from_percentage(value, text, line, column)
            if text.endswith(("%", "％"))
            else value
        )

    def _not_a_number(self, text: str, line: int, column: str) -> InputError:
        cause = "finite" if text.lower() in (*_INFINITE, "nan") else "a number"
        if is_missing(text):
            cause += f"; {IF_MISSING}"
        elif text.startswith("="):
            cause += f"; {UNCALCULATED}"
        elif is_reward(text) and self._options.decimal:
            cause += f" with --decimal '{self._options.decimal}'"
        elif self._scale and any(map(str.isdigit, text)):
            cause += "; write it with no unit, as in 12.5"
        elif self._scale and cause == "a number":
            cause += "; if the outcomes are words, name the good one with --success WORD"
        return InputError(f"{self._cell(text, line, column)} is not {cause}")

    def _from_percentage(self, value: float, text: str, line: int, column: str) -> float:
        if self._scale is None:
            raise InputError(f"{self._cell(text, line, column)} is a rate, and not a count")
        if (self._scale.low, self._scale.high) == (0, 100):
            return value
        if self._scale.low < -1 or self._scale.high > 1:
            raise InputError(
                f"{self._cell(text, line, column)} is ambiguous with the range {self._scale}: it "
                f"may mean {value:g} or {value / 100:g}; drop the % signs, or use --range 0:1"
            )
        return float(f"{value / 100:.15g}")  # So that 5.6% is the very number 0.056.
