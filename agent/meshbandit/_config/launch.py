"""What a launch decision rests on: metrics, a control, guardrails, covariates and segments."""

from math import isqrt
from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._base import Count, limits
from meshbandit._config.scale import Scale

REWARD = "reward"
"""The name of the metric, and of its event, in an experiment that declares none."""

Combine = Literal["sum", "max", "first", "any"]


class Margin(Struct, frozen=True):
    """The harm that must never be shipped: in the metric's units, or a share of the control's."""

    size: Annotated[float, Meta(gt=0, le=1e300)]
    is_relative: bool = False


class Metric(Struct, frozen=True):
    """One number for each visitor, made from that visitor's events of one name."""

    name: str
    event: str  # In a log, a column.
    scale: Scale
    combine: Combine = "sum"
    window: Annotated[float, Meta(gt=0)] | None = None  # Seconds. None: the reward window.
    margin: Margin | None = None  # Only a guardrail has one.
    is_reward: bool = False  # Nobody declared it, so with no event it has the default reward.

    @classmethod
    def of_reward(cls, scale: Scale) -> "Metric":
        return cls(REWARD, REWARD, scale, "first", is_reward=True)

    def combined(self, so_far: float | None, value: float) -> float:
        """A visitor's value after one more event. ``so_far`` is None before the first.

        >>> revenue = Metric("revenue", "purchase", Scale(0, 100))
        >>> revenue.combined(revenue.combined(None, 60.0), -20.0)
        40.0
        """
        if self.combine == "any":
            return float(bool(so_far) or value > 0)
        if so_far is None:
            return value
        if self.combine == "sum":
            return so_far + value
        return max(so_far, value) if self.combine == "max" else so_far


class Segment(Struct, frozen=True):
    """The visitors whose context has one value for one attribute. In a log, that is a column."""

    attribute: str
    value: str

    def __str__(self) -> str:
        return f"{self.attribute}={self.value}"


class Launch(Struct, frozen=True):
    """The first metric decides. Metrics and segments are known by their places here."""

    metrics: Annotated[tuple[Metric, ...], Meta(min_length=1, max_length=limits.METRICS)]
    control: Count | None = None
    covariates: Annotated[tuple[str, ...], Meta(max_length=limits.COVARIATES)] = ()
    segments: Annotated[tuple[Segment, ...], Meta(max_length=limits.SEGMENTS)] = ()

    def __post_init__(self) -> None:
        if self.guardrails and (self.control is None or 0 in self.guardrails):
            raise ValueError("a guardrail needs a control, and does not decide")

    @classmethod
    def of_reward(cls, scale: Scale) -> "Launch":
        """That of an experiment which declares none of this."""
        return cls((Metric.of_reward(scale),))

    @property
    def guardrails(self) -> list[int]:
        return [place for place, metric in enumerate(self.metrics) if metric.margin is not None]

    @property
    def has_events(self) -> bool:
        """Whether a visitor has any value but one reward."""
        return not all(metric.is_reward for metric in self.metrics)

    @property
    def follows_visitors(self) -> bool:
        """Whether a site keeps more of a visitor than the choice and its one reward."""
        return self.has_events or bool(self.covariates or self.segments)

    @property
    def attributes(self) -> list[str]:
        """What is read of a request's context."""
        return list(dict.fromkeys([*self.covariates, *(each.attribute for each in self.segments)]))

    @property
    def most_arms(self) -> int:
        return isqrt(limits.PAIR_TOTALS // (len(self.metrics) + len(self.segments)))
