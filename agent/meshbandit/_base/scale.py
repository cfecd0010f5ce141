"""The user's units, and the interval [0, 1] in which every policy works."""

from __future__ import annotations

from math import inf, isfinite
from typing import TYPE_CHECKING, TypeVar

import msgspec

from meshbandit._base.errors import InputError

if TYPE_CHECKING:
    from meshbandit._numerics import Floats

Number = TypeVar("Number", float, "Floats")


class Scale(msgspec.Struct, frozen=True):
    """Maps rewards from ``low..high`` to [0, 1], where larger is always better.

    >>> Scale(0, 200, minimize=True).to_unit(50.0)
    0.75
    """

    low: float = 0.0
    high: float = 1.0
    minimize: bool = False

    @classmethod
    def parse(cls, text: str, minimize: bool) -> Scale:
        try:
            low, high = map(float, text.split(":"))
        except ValueError:
            low = high = inf
        if not (low < high and isfinite(high - low)):
            raise InputError(
                f"--range {text}: write it as LOW:HIGH, two numbers with LOW the smaller"
            )
        return cls(low, high, minimize)

    def __str__(self) -> str:
        return f"{self.low:.12g}:{self.high:.12g}"

    @property
    def width(self) -> float:
        return self.high - self.low

    def to_unit(self, value: Number) -> Number:
        return (self.high - value if self.minimize else value - self.low) / self.width

    def from_unit(self, unit: Number) -> Number:
        return self.high - unit * self.width if self.minimize else self.low + unit * self.width
