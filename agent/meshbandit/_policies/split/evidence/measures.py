"""The totals of every metric and segment of a launch, and what they show of its guardrails."""

from collections.abc import Iterable
from math import log

import msgspec
from msgspec.structs import replace

from meshbandit._base import Count, Hold
from meshbandit._config import Launch
from meshbandit._policies.split.evidence.pairs import PairTotals
from meshbandit._policies.split.evidence.period import Allocation, PeriodTotals
from meshbandit._policies.split.evidence.rules import Rules


class Measures(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Segments are of the deciding metric."""

    metrics: tuple[PairTotals, ...]
    segments: tuple[PairTotals, ...]

    @classmethod
    def begin(cls, arms: int, launch: Launch) -> "Measures":
        empty = PairTotals(arms)
        return cls((empty,) * len(launch.metrics), (empty,) * len(launch.segments))

    def fits(self, arms: int, launch: Launch) -> bool:
        sizes = len(launch.metrics), len(launch.segments)
        return (
            (len(self.metrics), len(self.segments)) == sizes
            and (launch.control or 0) < arms
            and all(each.fits(arms) for each in (*self.metrics, *self.segments))
        )

    def count(self, metric: int, allocation: Allocation, totals: PeriodTotals) -> "Measures":
        counted = self.metrics[metric].count(allocation, totals)
        return replace(self, metrics=(*self.metrics[:metric], counted, *self.metrics[metric + 1 :]))

    def count_segments(self, allocation: Allocation, totals: PeriodTotals) -> "Measures":
        pairs = zip(self.segments, totals.segments, strict=True)
        return replace(self, segments=tuple(each.count(allocation, own) for each, own in pairs))

    def doubts(self, rules: Rules, arms: Iterable[int]) -> dict[int, Hold]:
        """For each of these arms that is not shown to be safe, the first guardrail that says so."""
        launch, doubts, arms = rules.launch, dict[int, Hold](), list(arms)
        assert launch is not None and launch.control is not None
        for place in launch.guardrails:
            totals, guardrail = self.metrics[place], launch.metrics[place]
            for part, group in _by_part_of_error(arms, totals.field, 1 / max(totals.field - 1, 1)):
                contrasts = totals.contrasts(launch.control, -log(rules.error_of_each_kind * part))
                for arm in group - {launch.control, *doubts}:
                    if arm not in contrasts or not contrasts[arm].is_within(guardrail):
                        doubts[arm] = Hold("unproven", arm, metric=place)
                    elif contrasts[arm].hides_harm(guardrail):
                        doubts[arm] = Hold("clipped", arm, metric=place)
        return doubts

    def harmful(self, rules: Rules, place: int, arms: Iterable[int]) -> list[int]:
        """Those of the arms that one guardrail shows to be harmful."""
        launch, totals, found = rules.launch, self.metrics[place], []
        assert launch is not None and launch.control is not None
        for part, group in _by_part_of_error(arms, totals.field, 1.0):
            error = rules.error_of_each_kind * part / len(launch.guardrails)
            found += [
                arm
                for arm, contrast in totals.contrasts(launch.control, -log(error)).items()
                if arm in group
                and contrast.is_harmful(launch.metrics[place])
                and arm != launch.control
            ]
        return found


class Stop(msgspec.Struct, frozen=True, array_like=True):
    """The guardrail that showed an arm to be harmful, and the requests that it had by then."""

    metric: Count
    requests: Count


def _by_part_of_error(
    arms: Iterable[int], first_arms: int, first_part: float
) -> list[tuple[float, set[int]]]:
    """The j-th arm that was added has 1/(j(j + 1)) of the error, as in the contest."""
    groups: dict[float, set[int]] = {}
    for arm in arms:
        added = arm - first_arms + 1
        groups.setdefault(first_part if added < 1 else 1 / (added * (added + 1)), set()).add(arm)
    return list(groups.items())
