"""Rewards as a spreadsheet spells them, checked against the user's range."""

import math
import re
from pathlib import Path

from meshbandit._base import InputError, Scale
from meshbandit._tables.csv import quoted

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
_NOT_FINITE = {"nan", "inf", "infinity"}


def _spelled(text: str) -> tuple[float, str] | None:
    """The number and its decimal mark ("" when it shows none), or None if it is no number."""
    for mark, spelling in _SPELLINGS.items():
        if match := spelling.fullmatch(text):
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


class RewardReader:
    """Reads the numbers of one file. Their values hold only once `finish` has passed.

    Whether 1,234 is near one or near a thousand depends on the file's other numbers, which may
    come later. It is read with a decimal mark, and `finish` refuses it unless they bear that out.
    """

    def __init__(self, path: Path, delimiter: str, scale: Scale, clip: bool) -> None:
        self._path, self._scale, self._clip = path, scale, clip
        # Semicolons come from the countries where a point separates thousands.
        self._usual_marks = set() if delimiter == ";" else {"."}
        self._marks: set[str] = set()
        self._doubts: dict[str, tuple[int, str]] = {}
        self._outliers = 0
        self._first_outlier = ""
        self._least, self._most = math.inf, -math.inf

    def read(self, text: str, line: int, column: str) -> float:
        # Nearly every cell is a plain decimal, which needs no regular expression.
        whole, point, fraction = text.partition(".")
        plain = text.isascii() and whole.isdigit() and (not point or fraction.isdigit())
        if plain and (len(fraction) != 3 or whole == "0"):
            value = float(text)
            if point:
                self._marks.add(point)
        else:
            value = self._read_spelled(text, line, column)
        if not self._scale.low <= value <= self._scale.high:
            self._note_outlier(value, text, line, column)
        return value

    def finish(self) -> None:
        for mark, (line, text) in self._doubts.items():
            if (self._marks or self._usual_marks) != {mark}:
                raise InputError(
                    f"{self._path}, line {line}: {quoted(text)} is ambiguous: {mark!r} may mark "
                    f"decimals or thousands; write {text}0 for decimals, or "
                    f"{text.replace(mark, '')} for thousands"
                )
        if self._outliers and not self._clip:
            others = (
                f" ({self._outliers:,} values are, from {self._least:.12g} to {self._most:.12g})"
                if self._outliers > 1
                else ""
            )
            raise InputError(
                f"{self._first_outlier} is outside the range {self._scale}{others}; give the "
                "rewards' own range with --range LOW:HIGH, or move outliers to its ends with --clip"
            )

    def _cell(self, text: str, line: int, column: str) -> str:
        return f"{self._path}, line {line}, column {quoted(column)}: {quoted(text)}"

    def _note_outlier(self, value: float, text: str, line: int, column: str) -> None:
        if not math.isfinite(value):
            raise InputError(f"{self._cell(text, line, column)} is not finite")
        self._first_outlier = self._first_outlier or self._cell(text, line, column)
        self._outliers += 1
        self._least, self._most = min(self._least, value), max(self._most, value)

    def _read_spelled(self, text: str, line: int, column: str) -> float:
        if not text:
            raise InputError(
                f"{self._path}, line {line}, column {quoted(column)}: the reward is missing"
            )
        digits = text.replace("−", "-").removesuffix("%").rstrip()
        if doubt := _TWO_READINGS.fullmatch(digits):
            self._doubts.setdefault(doubt[1], (line, digits))
            value = float(digits.replace(",", "."))
        elif spelled := _spelled(digits):
            value, mark = spelled
            self._marks.update(mark)
        elif text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        else:
            cause = "finite" if text.lower().lstrip("+-") in _NOT_FINITE else "a number"
            raise InputError(f"{self._cell(text, line, column)} is not {cause}")
        if not text.endswith("%") or (self._scale.low, self._scale.high) == (0, 100):
            return value
        if self._scale.low < -1 or self._scale.high > 1:
            raise InputError(
                f"{self._cell(text, line, column)} is ambiguous with the range {self._scale}: it "
                f"may mean {value:g} or {value / 100:g}; drop the % signs, or use --range 0:1"
            )
        return float(f"{value / 100:.15g}")  # So that 5.6% is the very number 0.056.
