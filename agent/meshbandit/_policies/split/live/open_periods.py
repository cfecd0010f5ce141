"""What a site stores of its own live requests. Names, tags and positions here are the format."""

from dataclasses import replace

import numpy as np
from msgspec import Struct, field

from meshbandit._policies.split.evidence import Allocation, site_totals
from meshbandit._policies.split.live.messages import PeriodHeader, Subtotal
from meshbandit._policies.split.live.periods import Period
from meshbandit._policies.split.site_means import SiteMeans
from meshbandit._serving import PeriodRecord
from meshbandit._stats import LeftOut, Moments


class OpenPeriod(Struct, forbid_unknown_fields=True, gc=False):
    """One period at this site, from its plan until the mesh has counted it or passed it over."""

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

    @property
    def requests(self) -> int:
        """Those that may yet be counted."""
        return self.rewards.total_count + self.waiting

    def subtotal(self) -> Subtotal:
        """Once it is closed and no choice is waiting."""
        assert self.ended is not None and not self.waiting
        totals = site_totals(self.allocation.shares, np.array(self.guesses), self.rewards)
        header = PeriodHeader(self.allocation, self.began, self.ended, self.skews)
        return Subtotal(self.period, header, replace(totals, left_out=self.left_out).as_sum())

    def record(self) -> PeriodRecord:
        """For the decision log, while it is not known whether the period was counted."""
        shares, is_decided = self.allocation.shares.tolist(), self.allocation.is_decided
        return PeriodRecord(*self.period, shares, self.guesses, None, is_decided)


class PeriodOpened(Struct, tag=0, array_like=True):
    """A plan came. It closes the period before it."""

    period: Period
    allocation: Allocation
    began: float
    guesses: list[float]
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


class PeriodSealed(Struct, tag=3, array_like=True):
    """A period is about to be reported. It takes along what was left out of earlier ones since."""

    period: Period


SamplerEvent = PeriodOpened | PeriodClosed | PeriodReleased | PeriodSealed


class SamplerState(Struct, forbid_unknown_fields=True):
    """All that the sampler stores. ``unsettled`` and ``seen`` serve only for guesses."""

    periods: dict[Period, OpenPeriod]
    unsettled: list[int]
    seen: Moments
    counted: int = 0  # This site's requests that are in the evidence.
    site_means: SiteMeans = field(default_factory=SiteMeans)
    unreported: LeftOut = field(default_factory=LeftOut)  # Of periods that were sealed already.
