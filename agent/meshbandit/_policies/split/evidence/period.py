"""One period at one site: the shares it draws with, its guesses, and the totals it reports.

Rewards are in [0, 1], and larger is better. Arms are on the last axis of every array, and the
simulator puts the sites on an axis before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from meshbandit._mesh.masking import FixedPoint
from meshbandit._mesh.tree import BlockLayout, PartialSum
from meshbandit._policies.split.evidence.packing import FLOAT_BYTES, unpack
from meshbandit._stats import KNOTS, Floats, Integers, LeftOut, Moments, Residuals, betting, resized

PRIOR_SAMPLES = 10  # How many of a site's own rewards the mesh's mean is worth in its guess.
_HUGE = 1e30
_LEFT_OUT_FRACTION_BITS = 12  # A period's squares of those amounts can be very large.


class Allocation(msgspec.Struct, frozen=True):
    """How a period divides its requests among the arms. It is kept until the period is counted.

    ``stage`` is that of the evidence which set the shares. Totals that were begun at a later stage
    leave the period out. ``is_decided`` says that the evidence had a winner then, and
    ``is_exact`` that it takes squares by the size of the residual.
    """

    packed_shares: bytes = msgspec.field(name="shares")
    stage: int = 0
    is_decided: bool = msgspec.field(default=False, name="decided")
    is_exact: bool = msgspec.field(default=False, name="exact")

    def __post_init__(self) -> None:
        if len(self.packed_shares) % FLOAT_BYTES or not (
            (self.shares >= 0).all() and abs(self.shares.sum() - 1) < 1e-9
        ):
            raise ValueError("the shares must be numbers from 0 to 1 that add up to 1")

    @property
    def shares(self) -> Floats:
        """Each arm's chance of being drawn, for all the arms that there were at the time."""
        return unpack(self.packed_shares)


@dataclass(frozen=True)
class PeriodTotals:
    """What a period's requests showed, at one site or, added up, at many.

    An arm's score is a doubly robust estimate of what it would have earned on all of the requests.
    ``slack`` bounds what rounding in these totals may have added to a difference of scores.
    ``imbalance`` is for runs with weights: see the function of that name. ``by_size`` has the
    squares by knot, as in ``Residuals``, where that is known.
    """

    requests: int
    scores: Floats
    squares: Floats
    slack: float = 0.0
    imbalance: float = 0.0
    left_out: LeftOut = field(default_factory=LeftOut)
    by_size: Floats | None = None
    segments: tuple["PeriodTotals", ...] = ()  # The same, for the requests of each.

    @classmethod
    def of(cls, shares: Floats, guesses: Floats, residuals: Residuals) -> "PeriodTotals":
        """With n requests, guess g, shifts s and share π, a score is n·g + Σs + Σ(r − g − s)/π."""
        requests, by_size = residuals.requests, residuals.squares
        scores = requests * guesses + residuals.shift + residuals.sums / np.where(shares, shares, 1)
        return cls(requests, scores, by_size.sum(axis=1), by_size=by_size)

    def costs(self, bets: betting.Bets, arms: Integers, shares: Floats, sides: int) -> Floats:
        """By arm, side and bet. The first side is an arm's as the winner, and the last as loser."""
        if self.by_size is not None and sides == 2:
            return bets.exact_costs(self.by_size[arms], 1 / shares)
        return bets.costs(self.squares[arms], 1 / shares)[:, None].repeat(sides, axis=1)

    def as_sum(self) -> PartialSum:
        """Blocks of the totals, of what was left out, and of each segment's totals."""
        segments = (each._block() for each in self.segments)
        return self._block(), self.left_out.numbers(), *segments

    def _block(self) -> list[float]:
        """A row with the requests and the imbalance, then each arm's score and squares."""
        squares = self.squares[:, None] if self.by_size is None else self.by_size
        head = resized(np.array([self.requests, self.imbalance]), 1 + squares.shape[1])
        return [*head.tolist(), *np.column_stack((self.scores, squares)).ravel().tolist()]

    @classmethod
    def of_sum(
        cls,
        numbers: Floats,
        left_out: Floats,
        slack: float = 0.0,
        segments: Sequence[Floats] = (),
        *,
        is_exact: bool = False,
    ) -> "PeriodTotals":
        rows = numbers.reshape(-1, _row_length(is_exact))
        (requests, imbalance), scores, squares = rows[0, :2].tolist(), rows[1:, 0], rows[1:, 1:]
        return cls(
            round(requests),
            scores,
            squares.sum(axis=1),
            slack,
            imbalance,
            LeftOut.of_numbers(left_out),
            squares if is_exact else None,
            tuple(cls.of_sum(each, np.zeros(0), slack, is_exact=is_exact) for each in segments),
        )


def period_layouts(
    arms: int,
    fixed: FixedPoint,
    most_requests: float = 2**53,
    *,
    is_exact: bool = False,
    segments: int = 0,
) -> list[BlockLayout]:
    """Of ``as_sum``. Squares and the imbalance are rounded up, which only weakens the evidence."""
    is_square = np.tile(np.arange(_row_length(is_exact)) > 0, arms + 1)
    low, high = np.where(is_square, 0, -_HUGE), np.full(len(is_square), _HUGE)
    low[0], high[0] = 0, most_requests
    totals = BlockLayout(len(low), fixed, low, high, is_square)
    left_out = BlockLayout.of_left_out(arms, FixedPoint(fixed.sites, _LEFT_OUT_FRACTION_BITS))
    return [totals, left_out, *[totals] * segments]


def _row_length(is_exact: bool) -> int:
    return 1 + len(KNOTS) if is_exact else 2


class PeriodTime(NamedTuple):
    """How long a period lasted and, in a live run, between which times since 1970."""

    seconds: float = 0.0
    began: float | None = None
    ended: float | None = None


NO_TIME = PeriodTime()


def guess(seen: Moments, mesh_means: Floats, at_first: float = 0.5) -> Floats:
    """A site's guess at each arm's mean, from its rewards so far and ``Evidence.means``.

    It is a control variate: any guess is valid if it is fixed before the period begins, and a good
    one narrows the intervals. ``at_first`` stands in until the mesh has a mean.

    >>> guess(Moments.of([0, 90], [0, 18], [0, 18]), np.array([0.4, 0.3])).round(2).tolist()
    [0.31, 0.2]
    """
    counts, sums, known = seen.counts, seen.sums, ~np.isnan(mesh_means)
    expected = np.where(known, mesh_means, mesh_means[known].mean() if known.any() else at_first)
    # A site that does better than the mesh on the arms it has tried is likely to on the rest.
    samples = counts.sum(axis=-1, keepdims=True) + PRIOR_SAMPLES
    prior = expected + (sums - counts * expected).sum(axis=-1, keepdims=True) / samples
    guesses: Floats = np.clip((sums + PRIOR_SAMPLES * prior) / (counts + PRIOR_SAMPLES), 0, 1)
    return guesses


def draw_arms(shares: Floats, uniforms: Floats) -> Integers:
    """The arm for each uniform number in [0, 1). An arm with no share is never drawn.

    >>> draw_arms(np.array([0.25, 0.0, 0.75]), np.array([0.0, 0.25, 0.99])).tolist()
    [0, 2, 2]
    """
    edges = np.cumsum(shares)
    return np.searchsorted(edges / edges[-1], uniforms, side="right").astype(np.int64)


def site_totals(
    shares: Floats, guesses: Floats, rewards: Moments, imbalance: float = 0.0
) -> PeriodTotals:
    """A period's totals, from each arm's rewards in it.

    With n requests, guess g and share π, the score is n·g + Σ(r − g)/π and the squares are
    Σ(r − g)². Where the arrays have a row for each site, the rows are added up.
    """
    counts, sums, squares = rewards.counts, rewards.sums, rewards.deviations(guesses)
    requests = counts.sum(axis=-1, keepdims=True)
    scores = requests * guesses + (sums - counts * guesses) / np.where(shares > 0, shares, 1)
    return PeriodTotals(
        int(requests.sum()),
        scores.reshape(-1, len(shares)).sum(axis=0),
        squares.reshape(-1, len(shares)).sum(axis=0),
        imbalance=imbalance,
    )
