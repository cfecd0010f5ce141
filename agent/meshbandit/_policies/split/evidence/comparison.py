"""Running totals of some arms over the same periods, and the test of one arm against another."""

from collections.abc import Collection
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from meshbandit._base import Count, Moment, limits
from meshbandit._mesh.messages import Compared
from meshbandit._policies.split.evidence.bets import bets_for
from meshbandit._policies.split.evidence.duels import Duels
from meshbandit._policies.split.evidence.duration import Traffic
from meshbandit._policies.split.evidence.packing import FLOAT_BYTES, pack, unpack
from meshbandit._policies.split.evidence.period import Allocation, PeriodTime, PeriodTotals
from meshbandit._policies.split.evidence.rules import Rules
from meshbandit._stats import Flags, Floats, Integers, betting

_SCORE, _NOISE, _COSTS = 0, 1, slice(2, None)
_AS_WINNER, _AS_LOSER = 0, -1
_HUGE = 1e100  # No honest total comes near it, and NaN fails every comparison with it.

# Duels weigh some periods more than others, and a repeat sees only the later ones, so gaps that
# drift can mislead both. Their loser must also be this many standard errors behind on all requests.
CONFIRMATION = 2.5

Difference = Annotated[float, msgspec.Meta(ge=-1, le=1)]


class PairGap(msgspec.Struct, frozen=True, array_like=True):
    """How far one arm is behind another, as a mean over requests, with its interval."""

    mean: Difference = 0.0
    low: Difference = -1.0
    high: Difference = 1.0

    def __add__(self, other: "PairGap") -> "PairGap":
        """If this is how far b is behind a, and ``other`` is a behind c, the sum is b behind c."""
        sums = (self.mean + other.mean, self.low + other.low, self.high + other.high)
        return PairGap(*(min(max(value, -1.0), 1.0) for value in sums))


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    """Totals over every period from one stage on, for the candidates that there were then.

    It tests the pairs that include one of its ``entrants``, which are the first of its ``arms``.
    ``threshold`` is ln(1/error) for one such test, and so for one end of an interval. A comparison
    whose ``pairs_threshold`` is None only repeats an older one on later periods.

    ``table`` has a row for each arm. It holds the arm's score, its noise Σ requests/share, to which
    the score's variance is proportional, and its cost for each bet. Exact costs come
    twice, as the winner and as the loser. Methods take rows, not arms.
    """

    stage: Count
    arms: tuple[Count, ...]
    entrants: Count
    field: Annotated[int, msgspec.Meta(ge=1, le=limits.ARMS)]  # The number of arms at the start.
    threshold: float
    pairs_threshold: float | None
    table: bytes
    requests: Count = 0
    seconds: float = 0.0
    slack: float = 0.0
    imbalance: float = 0.0
    # When the periods with its first and last requests began and ended.
    since: Moment | None = None
    until: Moment | None = None
    traffic: Traffic | None = None  # Kept only under a minimum duration.
    is_exact: bool = False
    is_amount: bool = False
    duels: Duels | None = None  # If there are any, they drop arms, and the table gives intervals.

    def __post_init__(self) -> None:
        if len(self.table) != len(self.arms) * _columns(self.is_exact) * FLOAT_BYTES:
            raise ValueError("a comparison must have one row for each of its arms")

    @classmethod
    def begin(
        cls,
        stage: int,
        entrants: Collection[int],
        others: Collection[int],
        threshold: float,
        rules: Rules,
        *,
        is_repeat: bool = False,
    ) -> "Comparison":
        arms = (*entrants, *others)
        return cls(
            stage=stage,
            arms=arms,
            entrants=len(entrants),
            field=len(arms),
            threshold=threshold,
            pairs_threshold=None if is_repeat else threshold,
            table=pack(np.zeros((len(arms), _columns(rules.is_exact)))),
            is_exact=rules.is_exact,
            is_amount=rules.is_amount,
        )

    @property
    def is_repeat(self) -> bool:
        return self.pairs_threshold is None

    @property
    def scores(self) -> Floats:
        return self._rows[:, _SCORE]

    @property
    def noise(self) -> Floats:
        return self._rows[:, _NOISE]

    @property
    def variances(self) -> Floats:
        """Of the scores, from the smallest bet's cost. One more square keeps them above zero."""
        observed = 2 * self._rows[:, -1] / self._bets.sizes[-1] ** 2
        return np.asarray(observed + (self.noise / self.requests) ** 2)

    @property
    def _rows(self) -> Floats:
        return unpack(self.table).reshape(-1, _columns(self.is_exact))

    @property
    def _bets(self) -> betting.Bets:
        return bets_for(self.field, self.is_exact, self.is_amount)

    @property
    def _costs(self) -> Floats:
        """By side, row and bet."""
        return self._rows[:, _COSTS].reshape(len(self.arms), -1, len(self._bets)).swapaxes(0, 1)

    def count(
        self,
        allocation: Allocation,
        totals: PeriodTotals,
        time: PeriodTime,
        minimum: float,
        earlier_imbalance: float,
    ) -> "Comparison":
        """Add a period, unless it was planned for other arms. That never depends on its rewards."""
        arms = np.array(self.arms)
        if (
            allocation.stage < self.stage
            or allocation.is_decided
            or arms.max() >= len(allocation.shares)
            or not (shares := allocation.shares[arms]).all()
        ):
            return replace(self, slack=self.slack + self.imbalance, imbalance=0.0)
        rows, duels = self._rows.copy(), self.duels
        if duels and self.requests and len(arms) > 1:
            duels = duels.count(arms, shares, totals, self.scores)
        if totals.requests or duels:  # Duels have scores for requests that were only due.
            rows[:, _SCORE] += totals.scores[arms]
            rows[:, _NOISE] += totals.requests / shares
            costs = totals.costs(self._bets, arms, shares, 1 + self.is_exact)
            rows[:, _COSTS] += costs.reshape(len(arms), -1)
        # The requests of consecutive periods are out of balance by at most that at their two ends.
        # So the imbalance before this period counts only if the period before it was left out.
        seam = 0.0 if self.imbalance else earlier_imbalance
        return replace(
            self,
            table=pack(rows),
            duels=duels,
            requests=self.requests + totals.requests,
            seconds=self.seconds + time.seconds,
            slack=self.slack + totals.slack + seam,
            imbalance=totals.imbalance,
            since=self.since if self.requests else time.began,
            until=time.ended if totals.requests else self.until,
            traffic=self._traffic(minimum).after(totals.requests, time.seconds)
            if minimum
            else None,
        )

    def spent(self, minimum: float) -> float:
        """How much of a minimum duration its traffic has used up."""
        return self._traffic(minimum).spent(minimum) if minimum else self.seconds

    def _traffic(self, minimum: float) -> Traffic:
        return self.traffic or Traffic.begin(minimum).after(self.requests, self.seconds)

    @property
    def compared(self) -> Compared:
        return Compared(self.requests, self.since, self.until) if self.requests else Compared()

    def without(self, gone: Collection[int]) -> "Comparison":
        kept = [row for row, arm in enumerate(self.arms) if arm not in gone]
        return replace(
            self,
            arms=tuple(self.arms[row] for row in kept),
            entrants=sum(row < self.entrants for row in kept),
            table=pack(self._rows[kept]),
            duels=self.duels and self.duels.keeping(kept),
        )

    def beats(self, challengers: Integers, tolerance: float = 0.0, share: float = 1.0) -> Flags:
        """For each challenger and each row, whether the challenger is shown to be the better.

        With a tolerance it need only be shown to be less than that much worse. Only those bets
        are used that a period with this ``share`` would not lose.
        """
        if self.duels:
            return self.duels.are_lost & self.confirms(challengers)
        rows, others = self._rows, np.arange(len(self.arms))
        allowance = tolerance * self.requests - self.slack - self.imbalance
        advantage = rows[challengers, None, _SCORE] - rows[:, _SCORE] + allowance
        costs = self._costs[_AS_WINNER, challengers, None] + self._costs[_AS_LOSER]
        costs[..., self._bets.sizes >= share] = np.inf
        wealth = self._bets.log_wealth(advantage, costs)
        is_tested = np.minimum(challengers[:, None], others) < self.entrants
        result: Flags = is_tested & (challengers[:, None] != others) & (wealth >= self.threshold)
        return result

    def confirms(self, challengers: Integers, tolerance: float = 0.0) -> Flags:
        """As ``beats``, but by standard errors, which alone would bound no error."""
        scores, variances = self.scores, self.variances
        errors = np.sqrt(variances[challengers, None] + variances)
        lead = scores[challengers, None] - scores + tolerance * self.requests
        return np.asarray(lead > CONFIRMATION * errors)

    def is_sound(self) -> bool:
        """Whether its arms differ and its gaps can be computed. A cost may be infinite."""
        margins = (self.threshold, self.slack, self.imbalance, self.seconds)
        return bool(
            len(set(self.arms)) == len(self.arms)
            and (np.abs([*self._rows[:, _SCORE], *margins]) < _HUGE).all()
            and (self._rows[:, _COSTS] > -_HUGE).all()
            and (not self.requests or (self.variances > 0).all())
            and 0 <= self.seconds <= 1e13
            and (self.duels is None or self.duels.fits(len(self.arms)))
        )

    def gaps(self, ahead: int, behind: list[int]) -> list[PairGap]:
        """How far some rows are behind another. Duels aside, ``beats`` agrees with the low ends."""
        if not self.requests:
            return [PairGap()] * len(behind)
        rows, costs = self._rows, self._costs
        margins = self._bets.margin(costs[:, [ahead]] + costs[::-1, behind], self.threshold)
        below, above = margins[[_AS_WINNER, _AS_LOSER]] + self.slack + self.imbalance
        lead = rows[ahead, _SCORE] - rows[behind, _SCORE]
        ends = np.stack([lead, lead - below, lead + above], axis=-1) / self.requests
        return [PairGap(*values) for values in np.clip(ends, -1, 1).tolist()]


def _columns(is_exact: bool) -> int:
    return 2 + (1 + is_exact) * len(bets_for(2, is_exact))
