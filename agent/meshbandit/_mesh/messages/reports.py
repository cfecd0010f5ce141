"""What an agent reports about an experiment. No report holds a reward."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._base import Count, Moment, Unit, limits
from meshbandit._mesh.messages.counts import RewardCounts
from meshbandit._mesh.messages.wire import Estimates


class MessageCounts(Struct, array_like=True):
    """An agent's counts over the whole run. The first four leave out all repeats."""

    rounds: Count = 0
    sends: Count = 0
    messages: Count = 0
    bytes: Count = 0
    acknowledgements: Count = 0
    resends: Count = 0
    refused: Count = 0


class Checkpoint(Struct, array_like=True, frozen=True, omit_defaults=True):
    """How often each arm had been pulled at some slot, and the epoch that led up to it."""

    epoch: int
    pulls: list[Annotated[int, Meta(ge=0, le=limits.HORIZON)]]
    slot: Count | None = None  # Given only at a site that does not pull in every slot.


Difference = Annotated[float, Meta(ge=-1, le=1)]
Interval = tuple[Difference, Difference, Difference]  # The mean, then the low and the high end.


class Standing(Struct, frozen=True):
    """The arms at one time: each one's share of the requests, and how far it is behind the leader.

    ``slot`` is for runs with a horizon, and ``seconds``, the span of the evidence, for live ones.
    """

    requests: Count
    leader: Count
    shares: list[Unit]
    gaps: dict[Count, Interval]
    slot: Count | None = None
    seconds: Moment | None = None

    def fits(self, arms: int) -> bool:
        return max(self.leader, len(self.shares) - 1, *self.gaps) < arms


class Compared(Struct, frozen=True, array_like=True):
    """The requests over which two arms were compared. A live run also knows when they came."""

    requests: Count = 0
    since: Moment | None = None
    until: Moment | None = None


SplitTest = Literal["steady", "drift"]
"""The test for steady means, or the one that allows for drift."""


class Findings(Struct, frozen=True):
    """The results of a policy that draws arms at random. Nobody could go on learning from them."""

    standing: Standing
    requests_to_decision: Count | None
    reopenings: Count = 0
    history: list[Standing] = []
    discarded_periods: Count = 0  # Of a private experiment, when its sites or links changed.
    compared: dict[Count, Compared] = {}  # For each arm that has a gap.
    sizes_differ: bool = False  # Whether a whole log's arms were far from evenly split.
    test: SplitTest | None = None  # None for a whole log, which has a test of its own.

    def fits(self, arms: int) -> bool:
        standings = self.standing, *self.history
        return all(each.fits(arms) for each in standings) and max(self.compared, default=0) < arms


class SiteFindings(Struct, frozen=True):
    """One site's part in such results: what became of its requests, and its own means."""

    counted: Count
    means: list[Unit | None]  # Each is compared with the leader's over the same periods.
    waiting: Count = 0  # In periods that the mesh has not counted yet.
    passed_over: Count = 0  # In periods that the mesh counted without this site.
    counted_for: dict[Count, Count] = {}  # Of sites that handed their totals to this one.
    exception: Count | None = None  # An arm that is shown to beat the leader at this site.


class Report(Struct):
    """An agent's results so far. It holds no reward."""

    epoch: Count
    slot: Count
    finished: bool
    steps: Count  # Rounds in this epoch: the report with the most has the newest view.
    view: Estimates | None
    error_bound: Unit | None
    marks: list[Checkpoint]
    traffic: MessageCounts
    linked_at: Moment | None
    exchanged_at: Moment | None
    rewards: RewardCounts | None = None
    findings: Findings | None = None
    site_findings: SiteFindings | None = None
    ran_out: Count | None = None  # An arm of which the site's log has too few rewards left.
    logged: list[Annotated[int, Meta(ge=1, le=2**53)]] = []  # By arm, the rows in its own file.
    logged_means: list[Unit] = []  # Of that file, if the policy may certify on a part of it.
    is_final: bool = False  # The experiment is closed at the site, so these counts will not change.
    # A private experiment's report has no ``rewards``. It may still count the requests by arm.
    withholds_counts: bool = False
    served: list[Count] | None = None

    @property
    def age(self) -> tuple[bool, int, bool, int, int, int]:
        """Of two reports from one site, the later has the greater."""
        counts = self.rewards.served + self.rewards.rewarded if self.rewards else self.served
        events = sum(counts or ())
        return self.is_final, self.epoch, self.finished, self.steps, self.slot, events

    def fits(self, arms: int, last_epoch: int, *, may_lack_arms: bool) -> bool:
        """Where arms can be added, a site may not have heard of the latest."""
        view = self.view.with_arms(arms) if self.view and may_lack_arms else self.view
        widths = range(0 if may_lack_arms else arms, arms + 1)
        return (
            self.epoch <= last_epoch
            and (view is None or view.fits(arms))
            and (self.findings is None or self.findings.fits(arms))
            and (self.site_findings is None or len(self.site_findings.means) <= arms)
            and (self.site_findings is None or (self.site_findings.exception or 0) < arms)
            and len(self.served or ()) <= arms
            and (self.ran_out or 0) < arms
            and {len(self.logged), len(self.logged_means)} <= {0, arms}
            and bool(self.marks)
            and all(0 <= m.epoch <= last_epoch and len(m.pulls) in widths for m in self.marks)
            and (self.rewards is None or self.rewards.fits(arms))
        )
