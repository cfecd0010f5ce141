"""What neighbours say to each other in live split. Journals hold these too: names are the format.

No message is about one request, and their number grows only with periods, sites and epochs.
Their times are those of the ``MeshClock``.
"""

from typing import NamedTuple

from msgspec import Struct

from meshbandit._base import Count, Moment, Skew
from meshbandit._mesh.messages import Body
from meshbandit._mesh.tree import PartialSum, add_sums
from meshbandit._policies.split.evidence import Allocation, Evidence
from meshbandit._policies.split.live.periods import Period, PeriodOrder, Span

RANGES_KEPT = 1_000  # A site that was away for more epochs takes its periods as uncounted.


class PeriodHeader(Struct, frozen=True, forbid_unknown_fields=True):
    """A period's shares and times. They travel with its totals, so that any root can count it."""

    allocation: Allocation
    began: Moment
    ended: Moment
    skews: tuple[Skew, Skew] = (0.0, 0.0)  # What turns each into the time of day.


class Subtotal(Body, tag="period-totals"):
    """Up: one metric's totals of a period over some sites. It has no header if none heard of it."""

    period: Period
    header: PeriodHeader | None
    sum: PartialSum
    metric: Count = 0

    @property
    def arms(self) -> int:
        return 0 if self.header is None else len(self.header.allocation.shares)

    def __add__(self, other: "Subtotal") -> "Subtotal":
        # A site that was cut off ended the period later than the others.
        headers = filter(None, (self.header, other.header))
        header = min(headers, key=lambda header: header.ended, default=None)
        return Subtotal(self.period, header, add_sums((self.sum, other.sum)), self.metric)


class CountedRange(NamedTuple):
    """The members of an epoch counted a metric's periods after its last range, up to this one."""

    epoch: Count
    last: Period
    metric: Count = 0


class SharedState(Struct, frozen=True, forbid_unknown_fields=True):
    """What every member holds a copy of: the evidence, and how far the counting has come."""

    evidence: Evidence
    started_at: Moment
    counted_until: Moment | None = None  # The end of the deciding metric's last counted period.
    counted_ranges: tuple[CountedRange, ...] = ()
    discarded_periods: Count = 0  # Only a private experiment discards any.

    def __post_init__(self) -> None:
        self.evidence.require_sound()

    def ranges(self, metric: int = 0) -> list[CountedRange]:
        return [each for each in self.counted_ranges if each.metric == metric]

    def last_period(self, metric: int = 0) -> Period | None:
        ranges = reversed(self.counted_ranges)
        return next((each.last for each in ranges if each.metric == metric), None)

    def epoch_that_counted(self, period: Period, metric: int = 0) -> int | None:
        return next((each.epoch for each in self.ranges(metric) if period <= each.last), None)

    def continues(self, earlier: "SharedState") -> bool:
        """Whether all that was counted in an earlier state is in this one."""
        latest = {each.metric: each for each in earlier.counted_ranges}
        return all(
            self.epoch_that_counted(last, metric) == epoch
            or (len(ranges := self.ranges(metric)) == RANGES_KEPT and epoch < ranges[0].epoch)
            for epoch, last, metric in latest.values()
        )


class Version(Struct, frozen=True, forbid_unknown_fields=True):
    """A shared state as some epoch's root proposed it. Each root numbers its proposals from 0."""

    epoch: Count
    serial: Count
    state: SharedState

    @property
    def age(self) -> tuple[int, int]:
        return self.epoch, self.serial


class Claim(NamedTuple):
    """Who holds the totals that a site handed over, and since which epoch."""

    epoch: Count
    holder: Count


class Inventory(Body, tag="inventory"):
    """Up, first in each epoch: the newest version and the open periods in the sender's subtree."""

    newest: Version | None
    spans: list[Span]
    claims: dict[Count, Claim]
    last_masked: Period | None = None  # The latest that any of those sites has put into a sum.
    time: Moment = 0.0  # The latest that any of them has.


class Proposal(Body, tag="proposal"):
    """Down: a version to store, but not yet to act on. An epoch's first has the ``order``."""

    version: Version
    order: PeriodOrder | None = None


class ProposalReceipt(Body, tag="receipt"):
    """Up: the whole subtree has stored this proposal, and knows the names of this many arms.

    ``retired`` has the arms whose retirement any site in it has heard of.
    """

    serial: Count
    arms: Count
    retired: list[Count]


class Confirmation(Body, tag="confirmation"):
    """Down: every member has stored this proposal, so it outlives any of them. Act on it."""

    serial: Count


class PeriodPlan(Body, tag="plan"):
    """Down: end the current period and begin this one. A slow site may miss some plans."""

    period: Period
    allocation: Allocation
    began: Moment
    skew: Skew = 0.0  # What turns that into the root's time of day.


class Handover(Body, tag="handover"):
    """To one neighbour, from a site that is leaving: one site's totals of one open period."""

    site: Count
    totals: Subtotal


LIVE_MESSAGES = (
    Inventory | Proposal | ProposalReceipt | Confirmation | PeriodPlan | Subtotal | Handover
)
