"""The names of live periods, and the order in which a mesh adds them up."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from meshbandit._base import Count


class Period(NamedTuple):
    """An epoch has one root, which numbers its periods from 0. So no name is given twice.

    Periods are counted in the order of their names.
    """

    epoch: Count
    number: Count


class Span(NamedTuple):
    """Consecutive periods of one epoch, with both ends included."""

    epoch: Count
    first: Count
    last: Count


def covering(spans: Iterable[Span]) -> list[Span]:
    """One span for each epoch, in order, that covers all of that epoch's.

    >>> covering([Span(1, 0, 0), Span(0, 7, 8), Span(0, 3, 4)])
    [Span(epoch=0, first=3, last=8), Span(epoch=1, first=0, last=0)]
    """
    merged: dict[int, Span] = {}
    for epoch, first, last in spans:
        known = merged.get(epoch, Span(epoch, first, last))
        merged[epoch] = Span(epoch, min(first, known.first), max(last, known.last))
    return sorted(merged.values())


class PeriodOrder(Struct, frozen=True):
    """What every member reports in one epoch: the periods left from earlier ones, then its own.

    ``delegates`` has, for a site that has handed its totals over, the member that reports them.
    Each metric goes through the order in its own time, after the period that it has ``counted``.
    """

    epoch: Count
    earlier: list[Span] = []
    delegates: dict[Count, Count] = {}
    counted: dict[Count, Period] = {}

    def after(self, period: Period | None) -> Period:
        """The period that follows this one, or the very first.

        >>> order = PeriodOrder(3, [Span(0, 7, 8)])
        >>> [tuple(order.after(each)) for each in (None, Period(0, 7), Period(0, 8), Period(3, 0))]
        [(0, 7), (0, 8), (3, 0), (3, 1)]
        """
        following = Period(0, 0) if period is None else Period(period.epoch, period.number + 1)
        for epoch, first, last in self.earlier:
            if following <= (epoch, last):
                return max(following, Period(epoch, first))
        return max(following, Period(self.epoch, 0))

    @property
    def left_over(self) -> int:
        """How many periods of earlier epochs it has."""
        return sum(last - first + 1 for _, first, last in self.earlier)

    def without_up_to(self, period: Period | None) -> "PeriodOrder":
        """The same, less this period and those before it."""
        start = self.after(period)
        earlier = [
            Span(epoch, max(Period(epoch, first), start).number, last)
            for epoch, first, last in self.earlier
            if start <= (epoch, last)
        ]
        return PeriodOrder(self.epoch, earlier, self.delegates, self.counted)
