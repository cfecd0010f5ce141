"""Lays out the report's charts, which ``charts.html`` writes as SVG.

matplotlib takes longer to load than a small run takes from start to end.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil, floor, log10

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._stats import Floats
from meshbandit_lab._report.plots import short_number

_MOST_STEPS = 6


@dataclass(frozen=True)
class Axis:
    """The values from ``low`` to ``high``, spread over ``length`` pixels."""

    title: str
    low: float
    high: float
    length: int
    is_log: bool = False
    label: Callable[[float], str] = short_number

    def pixels(self, values: ArrayLike) -> Floats:
        """From the low end. A value that is below it is put on it."""
        scale = np.log if self.is_log else np.asarray
        low, high = scale(self.low), scale(self.high)
        pixels: Floats = (scale(np.maximum(values, self.low)) - low) / (high - low) * self.length
        return pixels.round(1)

    def ticks(self) -> dict[str, float]:
        """Round values, with their pixels.

        >>> Axis("slot", 0, 9_000, 90).ticks()
        {'0': 0.0, '2k': 20.0, '4k': 40.0, '6k': 60.0, '8k': 80.0}
        >>> Axis("slot", 1, 100, 90, is_log=True).ticks()
        {'1': 0.0, '10': 45.0, '100': 90.0}
        """
        values = self._powers_of_ten() if self.is_log else []
        return {
            self.label(value): float(self.pixels(value))
            for value in (values if len(values) > 1 else self._even_steps())
        }

    def _powers_of_ten(self) -> list[float]:
        powers = range(ceil(log10(self.low)), floor(log10(self.high)) + 1)
        return [10.0**power for power in powers[:: len(powers) // (_MOST_STEPS + 2) + 1]]

    def _even_steps(self) -> list[float]:
        least = (self.high - self.low) / _MOST_STEPS
        unit = 10.0 ** floor(log10(least))
        step = next(each * unit for each in (1, 2, 5, 10) if each * unit >= least)
        return [n * step for n in range(ceil(self.low / step), floor(self.high / step) + 1)]


@dataclass(frozen=True)
class Panel:
    """Two axes and what is drawn between them, with SVG's ``points`` first in each entry."""

    x: Axis
    y: Axis
    title: str = ""
    areas: list[tuple[str, str, float]] = field(default_factory=list)
    lines: list[tuple[str, str, str]] = field(default_factory=list)

    def add_line(self, x: ArrayLike, y: ArrayLike, colour: str, dashes: str) -> None:
        self.lines.append((self._points(x, y), colour, dashes))

    def add_area(
        self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, opacity: float = 1.0
    ) -> None:
        outline = np.append(x, np.flip(x)), np.append(low, np.flip(high))
        self.areas.append((self._points(*outline), colour, opacity))

    def _points(self, x: ArrayLike, y: ArrayLike) -> str:
        pairs = zip(self.x.pixels(x), self.y.length - self.y.pixels(y), strict=True)
        return " ".join(f"{across:g},{down:g}" for across, down in pairs)
