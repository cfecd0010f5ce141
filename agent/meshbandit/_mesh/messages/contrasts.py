"""What a learner has found of a launch: each arm against the control, on each metric."""

from typing import Annotated

from msgspec import Meta, Struct

from meshbandit._base import Count, limits
from meshbandit._config import Metric, Scale

WIDEST_MARGIN = 1e6  # Stands for one that is infinite.
_Number = Annotated[float, Meta(ge=-1e300, le=1e300)]
_Width = Annotated[float, Meta(ge=0, le=1e300)]


class Contrast(Struct, frozen=True, array_like=True):
    """An arm's estimated mean and that of its base, the control, over the same requests.

    The true difference is at most ``below`` under the estimated one, and at most ``above`` over
    it. The same margins hold if either mean is scaled down, and that gives the ratio's interval.

    >>> Contrast(1_000, mean=0.12, base=0.1, below=0.01, above=0.01).exceeds(1.05)
    True
    """

    requests: Count
    mean: _Number
    base: _Number
    below: _Width
    above: _Width
    # What clipping to the range took off each of the two means.
    excess: _Number = 0.0
    base_excess: _Number = 0.0

    @property
    def difference(self) -> tuple[float, float, float]:
        """The estimate, and the two ends of its interval."""
        difference = self.mean - self.base
        return difference, difference - self.below, difference + self.above

    @property
    def ratio(self) -> tuple[float, float | None, float] | None:
        """As ``difference``, once the base is shown to be positive. No end is below 0."""
        mean, base, below, above = self.mean, self.base, self.below, self.above
        if base <= above:
            return None
        low = min((mean - below) / base, mean / (base + below)) if mean > below else None
        return mean / base, low, max((mean + above) / base, mean / (base - above), 0.0)

    def exceeds(self, ratio: float) -> bool:
        """Whether the mean is shown to be more than this many times the base."""
        return self.mean - ratio * self.base > self.below * max(ratio, 1)

    def falls_short_of(self, ratio: float) -> bool:
        return ratio * self.base - self.mean > self.above * max(ratio, 1)

    def in_units(self, scale: Scale) -> "Contrast":
        """From the scale of 0 to 1, on which larger is better."""
        width, is_turned = scale.width, scale.of_means.minimize
        below, above = (self.above, self.below) if is_turned else (self.below, self.above)
        means = scale.from_unit(self.mean), scale.from_unit(self.base)
        excesses = (
            each * (-width if is_turned else width) for each in (self.excess, self.base_excess)
        )
        return Contrast(self.requests, *means, below * width, above * width, *excesses)

    def is_harmful(self, guardrail: Metric) -> bool:
        """Whether the harm is shown to be more than half of the margin."""
        return self._shown_harm(guardrail, 0.5) > 0

    def is_within(self, guardrail: Metric) -> bool:
        """Whether the harm is shown to be less than the margin."""
        return self._shown_harm(guardrail, 1.0) < 0

    def hides_harm(self, guardrail: Metric) -> bool:
        """Whether the estimated harm passes the margin, once what was clipped is put back."""
        means = self.mean + self.excess, self.base + self.base_excess
        return Contrast(self.requests, *means, 0.0, 0.0)._shown_harm(guardrail, 1.0) > 0

    def _shown_harm(self, guardrail: Metric, part: float) -> int:
        """1 if it is shown to be more than this part of the margin, -1 if less, and else 0."""
        margin, scale = guardrail.margin, guardrail.scale
        assert margin is not None
        if not margin.is_relative:
            (_, low, high), limit = self.difference, -part * margin.size / scale.width
            return (high < limit) - (low > limit)
        own, worse = self.in_units(scale), 1 if scale.of_means.minimize else -1
        ratio = 1 + worse * part * margin.size
        return worse * (own.exceeds(ratio) - own.falls_short_of(ratio))


class LaunchFindings(Struct, frozen=True, forbid_unknown_fields=True):
    """On the scale of 0 to 1. With no control, the leader is the base of each contrast."""

    base: Count
    # By metric and arm. The base's own is over all the requests on which it had a rival.
    contrasts: Annotated[list[dict[Count, Contrast]], Meta(max_length=limits.METRICS)]
    safe: list[Count] = []  # The arms that are shown to be within the margin of every guardrail.
    harmful: dict[Count, Count] = {}  # By arm, the metric that stopped it.
    exceptions: dict[Count, Count] = {}  # By segment, an arm that is shown to beat the leader.

    def fits(self, arms: int) -> bool:
        compared = (arm for each in self.contrasts for arm in each)
        return (
            max(self.base, *compared, *self.safe, *self.harmful, *self.exceptions.values(), 0)
            < arms
        )
