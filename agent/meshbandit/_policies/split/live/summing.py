"""Adds up each period's totals on their way to the root, strictly in the order of the agenda.

A reporter's totals are taken off its channel at once and kept here, since this site's own may be
days later, and the channel has other messages to carry. The sums belong to one epoch's tree. A new
epoch drops them, and every member reports its open periods again.
"""

from msgspec import Struct

from meshbandit._base import PeerError
from meshbandit._links import Channel
from meshbandit._policies.split.live.messages import Served, Totals, added
from meshbandit._policies.split.live.periods import Agenda, Period
from meshbandit._policies.split.period import Allocation
from meshbandit._policies.split.wire import Tree
from meshbandit._state import StoredDict


class SummingState(Struct, forbid_unknown_fields=True):
    """The last period that each reporter has sent, and the last that this site has passed on."""

    heard: dict[int, Period] = {}
    passed_on: Period | None = None


class Summing:
    """The sums of this site's reporters, for the periods that it has not passed on."""

    def __init__(self, tree: Tree) -> None:
        self.partial_sums: StoredDict[Period, Served] = StoredDict("sums", Period, Served)
        self.begin_epoch(tree)

    def begin_epoch(self, tree: Tree) -> None:
        self._tree, self.state = tree, SummingState()
        self.partial_sums.clear()

    def hear(
        self, channel: Channel, totals: Totals, agenda: Agenda, own: Allocation | None
    ) -> None:
        """``own`` is the allocation that this site had in the period, if it had one."""
        period, served = totals.period, totals.served
        expected = agenda.after(self.state.heard.get(channel.site))
        if channel not in self._tree.reporters or period != expected:
            raise PeerError("sent a period's totals out of turn")
        earlier = self.partial_sums.get(period)
        known = own if earlier is None else earlier.allocation
        if served is not None and known not in (None, served.allocation):
            raise PeerError("sent totals that were served under other shares")
        self.partial_sums.put(period, added(earlier, served))
        self.state.heard[channel.site] = period

    def next_period(self, agenda: Agenda) -> Period:
        return agenda.after(self.state.passed_on)

    def awaited(self, period: Period) -> list[Channel]:
        """The reporters that have not sent this period."""
        heard = self.state.heard
        return [
            channel
            for channel in self._tree.reporters
            if channel.site not in heard or heard[channel.site] < period
        ]

    def pass_on(self, period: Period, own: Served | None) -> Served | None:
        """Add this site's part to the reporters', and send the sum up. The root's is the whole."""
        served = added(own, self.partial_sums.get(period))
        self.partial_sums.put(period, None)
        self.state.passed_on = period
        self._tree.send_up(Totals(period, served))
        return served
