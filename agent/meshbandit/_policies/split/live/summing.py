"""Adds up each period's totals on their way to the root, strictly in the agreed order.

A reporter's totals are taken off its channel at once and kept here, since this site's own may be
days later, and the channel has other messages to carry. The sums belong to one epoch's tree. A new
epoch drops them, and every member reports its open periods again. In a private experiment the
numbers are masked, and a period that was reported once is never reported again.
"""

from functools import lru_cache, reduce
from operator import add

from msgspec import Struct

from meshbandit._base import PeerError
from meshbandit._mesh.links import Channel
from meshbandit._mesh.masking import FixedPoint
from meshbandit._mesh.tree import BlockLayout, Tree
from meshbandit._policies.split.evidence import Allocation, PeriodTotals, period_layouts
from meshbandit._policies.split.live.messages import Subtotal
from meshbandit._policies.split.live.periods import Period, PeriodOrder
from meshbandit._storage import StoredDict


class SummingState(Struct, forbid_unknown_fields=True):
    """The last period that each reporter has sent, and the last that this site has passed on."""

    heard: dict[int, Period] = {}
    passed_on: Period | None = None


class Summing:
    """One metric's sums from this site's reporters, for the periods that it has not passed on."""

    def __init__(self, tree: Tree, metric: int = 0, segments: int = 0) -> None:
        self.metric, self._segments = metric, segments
        self.is_exact = False  # As the evidence says, which a site has before it hears any sum.
        name = f"sums-{metric}" if metric else "sums"
        self.partial_sums: StoredDict[Period, Subtotal] = StoredDict(name, Period, Subtotal)
        self.begin_epoch(tree)

    def begin_epoch(self, tree: Tree) -> None:
        self._tree, self.state = tree, SummingState()
        self.partial_sums.clear()

    def _layouts(self, arms: int) -> list[BlockLayout]:
        return _layouts(arms, self._tree.sites, self.is_exact, self._segments)

    def check(self, part: Subtotal) -> None:
        self._tree.check(part.sum, self._layouts(part.arms))

    def hear(
        self, channel: Channel, part: Subtotal, order: PeriodOrder, own: Allocation | None
    ) -> None:
        """``own`` is the allocation that this site had in the period, if it had one."""
        expected = self._after(self.state.heard.get(channel.site), order)
        if channel not in self._tree.reporters or part.period != expected:
            raise PeerError("sent a period's totals out of turn")
        earlier = self.partial_sums.get(part.period)
        known = earlier.header.allocation if earlier and earlier.header else own
        if part.header is not None and known not in (None, part.header.allocation):
            raise PeerError("sent totals that were served under other shares")
        self.check(part)
        self.partial_sums.put(part.period, earlier + part if earlier else part)
        self.state.heard[channel.site] = part.period

    def next_period(self, order: PeriodOrder) -> Period:
        return self._after(self.state.passed_on, order)

    def _after(self, period: Period | None, order: PeriodOrder) -> Period:
        return order.after(period or order.counted.get(self.metric))

    def awaited(self, period: Period) -> list[Channel]:
        """The reporters that have not sent this period."""
        heard = self.state.heard
        return [
            channel
            for channel in self._tree.reporters
            if channel.site not in heard or heard[channel.site] < period
        ]

    def pass_on(self, period: Period, own: list[Subtotal], arms: int) -> Subtotal:
        """Add this site's parts to the reporters', and send the sum up. The root's is the whole.

        ``arms`` is at least the number that the period had. A site that never heard of the period
        sends zeros for so many, or its neighbours' masks would not cancel.
        """
        layouts = self._layouts(max([arms, *(each.arms for each in own)]))
        zeros = tuple([] if each.is_optional else [0.0] * each.size for each in layouts)
        part = reduce(add, own) if own else Subtotal(period, None, zeros)
        hidden = self._tree.hide(period, part.sum, layouts, self.metric)
        part = Subtotal(period, part.header, hidden, self.metric)
        if period in self.partial_sums:
            part += self.partial_sums[period]
        self._tree.send_up(part)
        self.partial_sums.put(period, None)
        self.state.passed_on = period
        return part

    def reveal(self, whole: Subtotal) -> PeriodTotals:
        layouts = self._layouts(whole.arms)
        numbers, left_out, *segments = self._tree.reveal(whole.sum, layouts)
        slack = self._tree.slack(layouts[0])
        return PeriodTotals.of_sum(numbers, left_out, slack, segments, is_exact=self.is_exact)


@lru_cache(maxsize=256)
def _layouts(arms: int, sites: int, is_exact: bool, segments: int) -> list[BlockLayout]:
    return period_layouts(arms, FixedPoint(sites), is_exact=is_exact, segments=segments)
