"""The totals of every metric and segment of a launch, and what they show of its guardrails."""

from collections.abc import Collection
from math import log

import msgspec
from msgspec.structs import replace

from meshbandit._base import Count, Hold
from meshbandit._config import Launch
from meshbandit._mesh.messages import Contrast
from meshbandit._policies.split.evidence.bets import is_amount
from meshbandit._policies.split.evidence.pairs import PairTotals
from meshbandit._policies.split.evidence.period import Allocation, PeriodTotals
from meshbandit._policies.split.evidence.rules import Rules, part_of_error
from meshbandit._stats import LeftOut


class Measures(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Segments are of the deciding metric.

    So is ``set_aside``, which has the periods that were still open at a certificate. They must
    count if that is withdrawn, as a guardrail may have had a say in it after it had seen them.
    ``left_out`` is by metric, and also has what came after the windows.
    """

    metrics: tuple[PairTotals, ...]
    segments: tuple[PairTotals, ...]
    set_aside: PairTotals
    left_out: tuple[LeftOut, ...]

    @classmethod
    def begin(cls, arms: int, launch: Launch) -> "Measures":
        empty, metrics = PairTotals(arms), len(launch.metrics)
        return cls(
            (empty,) * metrics, (empty,) * len(launch.segments), empty, (LeftOut(),) * metrics
        )

    def fits(self, arms: int, launch: Launch) -> bool:
        sizes = len(launch.metrics), len(launch.segments)
        return (
            (len(self.metrics), len(self.segments)) == sizes
            and len(self.left_out) == len(self.metrics)
            and (launch.control or 0) < arms
            and all(each.fits(arms) for each in (*self.metrics, *self.segments, self.set_aside))
        )

    def count(self, metric: int, allocation: Allocation, totals: PeriodTotals) -> "Measures":
        metrics, left_out = [*self.metrics], [*self.left_out]
        metrics[metric] = metrics[metric].count(allocation, totals)
        left_out[metric] += totals.left_out
        return replace(self, metrics=(*metrics,), left_out=(*left_out,))

    def count_deciding(
        self, allocation: Allocation, totals: PeriodTotals, *, is_fixed: bool
    ) -> "Measures":
        pairs = zip(self.segments, totals.segments, strict=True)
        counted = replace(self, segments=tuple(each.count(allocation, own) for each, own in pairs))
        if is_fixed:
            return replace(counted, set_aside=self.set_aside.count(allocation, totals))
        return counted.count(0, allocation, totals)

    def resumed(self) -> "Measures":
        """With no certificate."""
        deciding, *others = self.metrics
        metrics = (deciding + self.set_aside, *others)
        return replace(self, metrics=metrics, set_aside=PairTotals(deciding.field))

    def doubts(self, rules: Rules, arms: Collection[int]) -> dict[int, Hold]:
        """For each of these arms that is not shown to be safe, the first guardrail that says so."""
        launch, doubts = rules.launch, dict[int, Hold]()
        assert launch is not None
        first_part = 1 / max(self.metrics[0].field - 1, 1)
        for place in launch.guardrails:
            guardrail = launch.metrics[place]
            contrasts = self._harms(launch, place, rules.error_of_each_kind, first_part)
            for arm in set(arms) - {launch.control, *doubts}:
                if arm not in contrasts or not contrasts[arm].is_within(guardrail):
                    doubts[arm] = Hold("unproven", arm, metric=place)
                elif contrasts[arm].hides_harm(guardrail):
                    doubts[arm] = Hold("clipped", arm, metric=place)
                elif self._with_late(contrasts[arm], place, arm, launch).hides_harm(guardrail):
                    doubts[arm] = Hold("delayed", arm, metric=place)
        return doubts

    def _with_late(self, contrast: Contrast, place: int, arm: int, launch: Launch) -> Contrast:
        """With what came after the window added to what was clipped."""
        pair = arm, launch.control or 0
        amounts = self.left_out[place].amounts("late", max(pair) + 1).tolist()
        own, base = (amounts[each] / self.metrics[place].requests_of(each) for each in pair)
        excess, base_excess = contrast.excess + own, contrast.base_excess + base
        return replace(contrast, excess=excess, base_excess=base_excess)

    def harmful(self, rules: Rules, place: int, arms: Collection[int]) -> list[int]:
        """Those of the arms that one guardrail shows to be harmful."""
        launch = rules.launch
        assert launch is not None
        error = rules.error_of_each_kind / len(launch.guardrails)
        return [
            arm
            for arm, contrast in self._harms(launch, place, error, 1.0).items()
            if arm in arms and arm != launch.control and contrast.is_harmful(launch.metrics[place])
        ]

    def _harms(
        self, launch: Launch, place: int, error: float, first_part: float
    ) -> dict[int, Contrast]:
        assert launch.control is not None
        totals = self.metrics[place]
        return totals.contrasts(
            launch.control,
            lambda arm: -log(error * part_of_error(arm, totals.field, first_part)),
            is_amount=is_amount(launch.metrics[place].scale),
        )


class Stop(msgspec.Struct, frozen=True, array_like=True):
    """The guardrail that showed an arm to be harmful, and the requests that it had by then."""

    metric: Count
    requests: Count
