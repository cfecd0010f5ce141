"""What a site stores of its own live requests. Names, tags and positions here are the format."""

from dataclasses import replace
from math import inf

import numpy as np
from msgspec import Struct, field

from meshbandit._policies.split.evidence import Allocation, PairTotals, PeriodTotals, site_totals
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.site_means import SiteMeans
from meshbandit._stats import Fit, LeftOut, Moments, Regression, Residuals


class OpenPeriod(Struct, forbid_unknown_fields=True, gc=False):
    """One metric in one period here, from its plan until it is counted or passed over."""

    period: Period
    allocation: Allocation
    began: float  # By the mesh's clock, as is ``ended``.
    guesses: list[float]
    rewards: Moments
    waiting: int = 0
    ended: float | None = None
    closed_at: float | None = None  # By this site's clock.
    left_out: LeftOut = field(default_factory=LeftOut)
    is_sealed: bool = False  # It has been reported, so its totals must stay as they are.
    skews: tuple[float, float] = (0.0, 0.0)  # What turns ``began`` and ``ended`` into times of day.
    residuals: list[Residuals] = []  # Under the exact cost: of all requests, then of each segment.
    fit: Fit | None = None
    first_serial: int = 0  # A pause has cut the windows of any earlier choices.

    @property
    def requests(self) -> int:
        """Those that may yet be counted."""
        return self.rewards.total_count + self.waiting

    @property
    def numbers(self) -> int:
        """Roughly how many it holds."""
        return 5 * len(self.guesses) + sum(each.table.size for each in self.residuals)

    def empty(self, serial: int) -> None:
        """Leave out all the choices before this one."""
        arms = len(self.guesses)
        self.rewards, self.left_out = Moments.zeros(arms), LeftOut()
        self.residuals = [Residuals.zeros(arms) for _ in self.residuals]
        self.waiting, self.first_serial = 0, serial

    def totals(self) -> PeriodTotals:
        shares, guesses = self.allocation.shares, np.array(self.guesses)
        if not self.residuals:
            return replace(site_totals(shares, guesses, self.rewards), left_out=self.left_out)
        totals, *segments = (PeriodTotals.of(shares, guesses, each) for each in self.residuals)
        return replace(totals, left_out=self.left_out, segments=(*segments,))


class PackedPeriod(Struct, frozen=True, array_like=True, gc=False):
    """A compressed ``OpenPeriod``, with what must be known of it without unpacking it."""

    metric: int
    period: Period
    requests: int
    waiting: int
    closed_at: float | None
    is_sealed: bool
    first_serial: int
    body: bytes


class Cut(Struct, frozen=True, array_like=True):
    """A pause, which came before the choice ``serial`` and while ``last`` was the latest period."""

    now: float
    serial: int
    last: Period

    def empties(self, period: OpenPeriod | PackedPeriod, window_seconds: float) -> bool:
        """Whole periods go, by their times alone, so that what is left has no bias."""
        ends = inf if period.closed_at is None else period.closed_at + window_seconds
        return period.period <= self.last and self.now < ends and not period.is_sealed


class Prediction(Struct, frozen=True, array_like=True):
    """What a site expects of one metric, which it fixes before a period."""

    guesses: list[float]
    fit: Fit | None = None


class PeriodOpened(Struct, tag=0, array_like=True):
    """A plan came. It closes the period before it."""

    period: Period
    allocation: Allocation
    began: float
    predictions: list[Prediction]  # By metric.
    now: float
    skew: float = 0.0


class PeriodClosed(Struct, tag=1, array_like=True):
    """The current period was closed with no successor."""

    now: float
    ended: float
    skew: float


class PeriodReleased(Struct, tag=2, array_like=True):
    """A period is over for good, with this site's requests in the evidence or without them."""

    period: Period
    was_counted: bool
    metric: int = 0


class PeriodSealed(Struct, tag=3, array_like=True):
    """A period is about to be reported. It takes along what was left out of earlier ones since."""

    period: Period
    metric: int = 0


SamplerEvent = PeriodOpened | PeriodClosed | PeriodReleased | PeriodSealed


class BookState(Struct, forbid_unknown_fields=True):
    """All that a site stores of one metric. ``unsettled`` and ``seen`` serve only for guesses."""

    periods: dict[Period, OpenPeriod]  # Those that are not packed into rows.
    unsettled: list[int]
    seen: Moments
    counted: int = 0  # This site's requests that are in the evidence.
    site_means: SiteMeans = field(default_factory=SiteMeans)
    unreported: LeftOut = field(default_factory=LeftOut)  # Of periods that were sealed already.
    pairs: PairTotals | None = None  # Of this site's own counted requests.
    regression: Regression | None = None
    cuts: list[Cut] = []  # Those that some packed period may not have had yet.
