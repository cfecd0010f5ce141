"""Adds up each period's totals on their way to the root, strictly in the order of the agenda.

A reporter's totals are taken off its channel at once and kept here, since this site's own may be
days later, and the channel has other messages to carry. The sums belong to one epoch's tree. A new
epoch drops them, and every member reports its open periods again. In a private experiment the
numbers are masked, and a period that was reported once is never reported again.
"""

from msgspec import Struct
from msgspec.structs import replace

from meshbandit._base import PeerError
from meshbandit._mesh.links import Channel
from meshbandit._mesh.masking import FixedPoint, Masks, add_masked, hide_left_out, reveal_left_out
from meshbandit._policies.split import masked
from meshbandit._policies.split.live.messages import Served, Totals, added
from meshbandit._policies.split.live.periods import Agenda, Period
from meshbandit._policies.split.period import Allocation
from meshbandit._policies.split.wire import Sums, Tree
from meshbandit._stats import LeftOut
from meshbandit._storage import StoredDict

_LEFT_OUT_FRACTION_BITS = 12  # The totals of a period, whose squares can be very large.


class SummingState(Struct, forbid_unknown_fields=True):
    """The last period that each reporter has sent, and the last that this site has passed on."""

    heard: dict[int, Period] = {}
    passed_on: Period | None = None


class Summing:
    """The sums of this site's reporters, for the periods that it has not passed on."""

    def __init__(self, tree: Tree) -> None:
        self.partial_sums: StoredDict[Period, Served] = StoredDict("sums", Period, Served)
        self.masked_sums: StoredDict[Period, bytes] = StoredDict("masked", Period, bytes)
        self.masked_left_out: StoredDict[Period, bytes] = StoredDict("left", Period, bytes)
        self.begin_epoch(tree)

    def begin_epoch(self, tree: Tree) -> None:
        self._tree, self.state = tree, SummingState()
        self.partial_sums.clear()
        self.masked_sums.clear()
        self.masked_left_out.clear()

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
        if not self._is_masked_as_agreed(totals):
            raise PeerError("sent totals that are not masked as this experiment's must be")
        self.partial_sums.put(period, added(earlier, served))
        if totals.masked:
            left_out = add_masked([totals.masked_left_out, *self._reporters_left_out(period)])
            self.masked_left_out.put(period, left_out)
            self.masked_sums.put(period, self._with_reporters(period, totals.masked))
        self.state.heard[channel.site] = period

    def _is_masked_as_agreed(self, totals: Totals) -> bool:
        is_private, served = self._tree.masks is not None, totals.served
        is_masked = masked.arms_in(totals.masked) is not None
        return is_masked == is_private and (served is None or served.is_blank == is_private)

    def _with_reporters(self, period: Period, part: bytes) -> bytes:
        return add_masked([part, self.masked_sums[period]]) if period in self.masked_sums else part

    def _reporters_left_out(self, period: Period) -> list[bytes]:
        return [self.masked_left_out.get(period, b"")] if period in self.masked_sums else []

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

    def pass_on(self, period: Period, own: Served | None, arms: int) -> Served | None:
        """Add this site's part to the reporters', and send the sum up. The root's is the whole.

        ``arms`` is at least the number that the period had, in case this site never heard of it.
        """
        if self._tree.masks is None:
            served = added(own, self.partial_sums.get(period))
            self._tree.send_up(Totals(period, served))
        else:
            served = self._pass_on_masked(self._tree.masks, period, own, arms)
        self.partial_sums.put(period, None)
        self.state.passed_on = period
        return served

    def _pass_on_masked(
        self, masks: Masks, period: Period, own: Served | None, arms: int
    ) -> Served | None:
        """A site that served nothing still sends masks, or its neighbours' would not cancel."""
        fixed, sums = FixedPoint(self._tree.sites), own.sums if own else Sums.zeros(arms)
        whole = self._with_reporters(period, masked.hide(masks, period, sums, fixed))
        coarse = FixedPoint(self._tree.sites, _LEFT_OUT_FRACTION_BITS)
        hidden = hide_left_out(masks, period, sums.left_out or LeftOut(), arms, coarse)
        left_out = add_masked([hidden, *self._reporters_left_out(period)])
        self.masked_sums.put(period, None)
        self.masked_left_out.put(period, None)
        served = added(own and own.blank(), self.partial_sums.get(period))
        self._tree.send_up(Totals(period, served, whole, left_out))
        if served is None or not self._tree.is_root:
            return served
        revealed = masked.reveal(whole, len(served.allocation.shares), fixed)
        return replace(served, sums=replace(revealed, left_out=reveal_left_out(left_out, coarse)))
