"""The user's units, and the interval [0, 1] in which every policy works."""

from __future__ import annotations

from math import inf, isfinite
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from meshbandit._base import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Number = TypeVar("Number", float, "NDArray[np.float64]")


_FARTHEST = 1e9  # In widths of the range. No value is taken to be further out.


class Scale(msgspec.Struct, frozen=True):
    """Maps rewards from ``low..high`` to [0, 1], where larger is always better.

    >>> Scale(0, 200, minimize=True).to_unit(50.0)
    0.75

    With a threshold, a reward becomes 1 if it is at least that good, and otherwise 0. The range
    may then be infinite, and means are reported as shares of rewards.

    >>> latency = Scale.parse(None, minimize=True, threshold=200)
    >>> latency.to_unit(200.0), latency.to_unit(1e6), latency.from_unit(0.9)
    (1.0, 0.0, 0.9)
    """

    low: float = 0.0
    high: float = 1.0
    minimize: bool = False
    threshold: float | None = None

    @classmethod
    def parse(cls, text: str | None, minimize: bool, threshold: float | None = None) -> Scale:
        """From the flags. With no range it is 0:1, or any number if there is a threshold."""
        if text is None:
            text = "0:1" if threshold is None else "-inf:inf"
        try:
            low, high = map(float, text.split(":"))
        except ValueError:
            low = high = inf
        if not (low < high and (isfinite(high - low) or threshold is not None)):
            raise InputError(
                f"--range {text}: write it as LOW:HIGH, two numbers with LOW the smaller"
            )
        scale = cls(low, high, minimize, threshold)
        if threshold is not None and not (isfinite(threshold) and low <= threshold <= high):
            raise InputError(f"--threshold {threshold:g} is not a number in the range {scale}")
        if threshold == (high if minimize else low):
            raise InputError(f"every reward in the range {scale} meets --threshold {threshold:g}")
        return scale

    def __str__(self) -> str:
        return f"{self.low:.12g}:{self.high:.12g}"

    @property
    def of_means(self) -> Scale:
        """The scale on which means, gaps and regret are reported."""
        return self if self.threshold is None else Scale()

    @property
    def width(self) -> float:
        """The greatest possible difference between two means."""
        return self.of_means.high - self.of_means.low

    def require_default(self, reward: float | str | None) -> None:
        """Refuse a default reward that is a number outside the range."""
        if isinstance(reward, float | int) and not self.low <= reward <= self.high:
            raise InputError(f"--default-reward {reward:g} is outside the range {self}")

    def to_unit(self, value: Number) -> Number:
        """A reward as the policies see it."""
        if self.threshold is not None:
            is_met = value <= self.threshold if self.minimize else value >= self.threshold
            return 1.0 * is_met  # type: ignore[return-value]
        return (self.high - value if self.minimize else value - self.low) / (self.high - self.low)

    def measured(self, value: float) -> float:
        """``to_unit`` for a value that may be far outside the range."""
        return min(max(self.to_unit(value), -_FARTHEST), _FARTHEST)

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def from_unit(self, unit: Number) -> Number:
        """A mean as the user sees it."""
        if self.threshold is not None:
            return unit
        return self.high - unit * self.width if self.minimize else self.low + unit * self.width

    def facts(self) -> dict[str, Any]:
        """The fields of a summary or a status that say how to read its means."""
        means, side = self.of_means, "at or below" if self.minimize else "at or above"
        return {
            "range": [means.low, means.high],
            "minimize": means.minimize,
            "threshold": self.threshold,
            "threshold_side": None if self.threshold is None else side,
        }
