"""Numbers as a spreadsheet spells them, checked against the user's range."""

import math
import re

import msgspec
import numpy as np

from meshbandit._base import InputError, Scale
from meshbandit._files import Column, Sheet, quoted
from meshbandit._numerics import Floats, Integers
from meshbandit._tables.options import TableOptions

_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?P<group>[{other} '’\u00a0\u202f])\d{{3}}(?:(?P=group)\d{{3}})*"
        rf"|\d+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_TRUTH = {"true": 1.0, "false": 0.0}
_INFINITE = {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "-", "--", "–", "—"}
_OTHER_MARK = {".": ",", ",": "."}
_TWO_READINGS_ON_A_LINE = re.compile(r"\n-?[1-9]\d{0,2}[.,]\d{3}(?=\n)")
_MINUS_ZERO = re.compile(r"-0\s")  # JSON would read it as a whole number, and lose its sign.
_decode_numbers = msgspec.json.Decoder(list[float]).decode


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or holds one of the usual ways to say so."""
    return text.lower() in _MISSING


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
    spelled = _spelled(text.replace("−", "-").removesuffix("%").rstrip())
    return spelled[0] if spelled else None


class NumberReader:
    """Reads the numbers of one file. Their values hold only once `finish` has passed.

    Whether 1,234 is near one or near a thousand depends on the file's other numbers, which may
    come later. It is read in the likelier way, and `finish` refuses it unless they bear that out.
    """

    def __init__(
        self, sheet: Sheet, delimiter: str, scale: Scale | None, options: TableOptions
    ) -> None:
        """With no `scale` the numbers are counts, for which thousands are the likelier reading."""
        self._sheet, self._scale, self._options = sheet, scale, options
        # Semicolons come from the countries where a point separates thousands.
        self._usual_marks = set() if delimiter == ";" else {"."}
        self._marks: set[str] = set()  # The decimal marks that the file has shown.
        self._doubts: dict[str, tuple[int, str]] = {}  # By mark, the first cell like 1,234.
        self._outliers = 0
        self._first_outlier = (0, "")
        self._least, self._most = math.inf, -math.inf

    def read(self, texts: Column, lines: Integers, column: str) -> Floats:
        """The values of some cells of one column, with NaN for each that is missing."""
        values = self._read_plain(texts, lines)
        if values is None:
            distinct, rows, of_rows = texts.distinct
            cells = zip(distinct, lines[rows].tolist(), strict=True)
            spelled = [self._read_spelled(text.strip(), line, column) for text, line in cells]
            values = np.array(spelled, np.float64)[of_rows]
        if self._scale is None:
            if len(bad := np.flatnonzero((values < 0) | (values % 1 > 0) | (values > 2**53))):
                cell = self._cell(texts[bad[0]], lines[bad[0]], column)
                raise InputError(f"{cell} is not a count, which is a whole number from 0 up")
        elif len(bad := np.flatnonzero((values < self._scale.low) | (values > self._scale.high))):
            if not self._outliers or lines[bad[0]] < self._first_outlier[0]:
                line = lines[bad[0]]
                self._first_outlier = line, self._cell(texts[bad[0]], line, column)
            self._outliers += len(bad)
            self._least = min(self._least, values[bad].min())
            self._most = max(self._most, values[bad].max())
        return values

    def finish(self) -> None:
        shown = self._marks or self._usual_marks
        for mark, (line, text) in self._doubts.items():
            if shown != {mark} if self._scale else mark in shown:
                raise InputError(
                    f"{self._sheet.path}, {self._sheet.place(line)}: {quoted(text)} is ambiguous: "
                    f"{mark!r} may mark decimals or thousands; give --decimal '{mark}' for "
                    f"decimals, or --decimal '{_OTHER_MARK[mark]}' for {text.replace(mark, '')}"
                )
        if self._outliers and not self._options.clip:
            others = (
                f" ({self._outliers:,} values are, from {self._least:.12g} to {self._most:.12g})"
                if self._outliers > 1
                else ""
            )
            raise InputError(
                f"{self._first_outlier[1]} is outside the range {self._scale}{others}; give the "
                "rewards' own range with --range LOW:HIGH, or move outliers to its ends with --clip"
            )

    def _cell(self, text: str, line: int, column: str) -> str:
        place = f"{self._sheet.path}, {self._sheet.place(line)}, column {quoted(column)}"
        return f"{place}: {quoted(text.strip())}" if text.strip() else f"{place}: the cell"

    def _read_plain(self, texts: Column, lines: Integers) -> Floats | None:
        """Nearly always the cells are numbers as JSON spells them, and msgspec reads them fast."""
        joined = texts.joined()
        mark = "," if "," in joined else "."
        has_mark = mark in joined
        if has_mark and (self._options.decimal not in (None, mark) or self._scale is None):
            return None
        if (mark == "," and "." in joined) or ("-" in joined and _MINUS_ZERO.search(joined)):
            return None
        listed = joined.replace(",", ".").replace("\n", ",")
        try:
            numbers = _decode_numbers(f"[{listed[:-1]}]")
        except msgspec.MsgspecError:
            return None
        if len(numbers) != len(lines):
            return None
        values = np.fromiter(numbers, np.float64, len(numbers))
        if has_mark and not self._options.decimal:
            self._note_marks(joined, mark, lines, values)
        return values

    def _note_marks(self, joined: str, mark: str, lines: Integers, values: Floats) -> None:
        """Note the first cell with two readings, and whether any other shows the decimal mark."""
        if mark in self._marks:
            codes = np.frombuffer(joined.encode(), np.uint8)
            has_three_decimals = (codes[:-4] == ord(mark)) & (codes[4:] <= ord(" "))
            if mark in self._doubts or not has_three_decimals.any() or abs(values).max() < 1:
                return
        text = "\n" + joined.replace(" ", "")
        doubts = list(_TWO_READINGS_ON_A_LINE.finditer(text))
        if joined.count(mark) > len(doubts):
            self._marks.add(mark)
        for doubt in doubts[:1]:
            line = lines[text.count("\n", 0, doubt.start())]
            self._doubts.setdefault(mark, (line, doubt[0].strip()))

    def _read_spelled(self, text: str, line: int, column: str) -> float:
        digits, decimal = text.replace("−", "-").removesuffix("%").rstrip(), self._options.decimal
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
        elif is_missing(text) and (self._options.missing == "skip" or not text):
            return math.nan
        else:
            raise self._not_a_number(text, line, column)
        if not math.isfinite(value):
            raise InputError(f"{self._cell(text, line, column)} is not finite")
        return self._from_percentage(value, text, line, column) if text.endswith("%") else value

    def _not_a_number(self, text: str, line: int, column: str) -> InputError:
        cause = "finite" if text.lower() in (*_INFINITE, "nan") else "a number"
        if is_missing(text):
            cause += "; --missing skip leaves out missing rewards"
        elif as_number(text) is not None:
            cause += f" with --decimal '{self._options.decimal}'"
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
