"""The state of a split experiment, and what can be read from it. ``evidence.py`` changes it.

Arms have permanent numbers: an added arm takes the next one, and a retired arm keeps its own.
"""

from collections.abc import Iterator
from functools import cached_property
from math import log

import msgspec
import numpy as np
from msgspec.structs import replace

from meshbandit._base import Count, Hold, Moment, limits
from meshbandit._mesh.messages import Compared
from meshbandit._policies.split.evidence.bench import Bench, with_bench
from meshbandit._policies.split.evidence.comparison import Comparison, PairGap
from meshbandit._policies.split.evidence.estimates import (
    Standings,
    contest_shares,
    estimate,
    leader_of,
)
from meshbandit._policies.split.evidence.exits import Exit, defeats
from meshbandit._policies.split.evidence.measures import Measures, Stop
from meshbandit._policies.split.evidence.packing import pack
from meshbandit._policies.split.evidence.pairs import PairTotals
from meshbandit._policies.split.evidence.period import Allocation
from meshbandit._policies.split.evidence.rules import Rules, part_of_error
from meshbandit._policies.split.evidence.watch import Watch
from meshbandit._stats import Floats, LeftOut

NEARLY = 1 - 1e-9  # Seconds are added up in floating point.

# While a candidate is not yet safe, the control gets at least this part of that one's share.
CONTROL_PART = 0.75


class Contest(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The state of the contest between the arms.

    An arm is a candidate, dropped, harmful or retired. ``winner`` is the certified arm, if any.
    ``revision`` grows with every change, so the larger of two is the newer. ``stage`` grows when
    new totals begin, and tells the periods that were planned for them from those that were not.
    """

    rules: Rules
    arms: Count
    revision: Count = 0
    stage: Count = 0
    periods: Count = 0
    requests: Count = 0
    seconds: Moment = 0.0
    imbalance: float = 0.0
    comparisons: tuple[Comparison, ...] = ()
    repeats_left: Count = 0
    dropped: dict[Count, Exit] = {}
    retired: tuple[Count, ...] = ()
    winner: Count | None = None
    periods_to_decision: Count | None = None
    requests_to_decision: Count | None = None
    watch: Watch | None = None
    entries: Count = 0  # Arms that were added, or came back after a retirement.
    reopenings: Count = 0
    settled: dict[Count, Exit] = {}  # The candidates that the winner is within the tolerance of.
    bench: Bench | None = None  # Until the minimum duration has passed.
    left_out: LeftOut = msgspec.field(default_factory=LeftOut)
    tried_on: dict[Count, Count] = {}  # By arm, the requests that ``left_out`` is about.
    dispute: Hold | None = None  # What that has against the leader.
    disputed_until: Moment = 0.0  # The dispute stands at least until ``seconds`` gets here.
    dates: tuple[Moment, Moment] | None = None  # Of the requests up to any certificate, when live.
    measures: Measures | None = None  # If the rules have a launch.
    harmful: dict[Count, Stop] = {}

    @cached_property
    def present(self) -> list[int]:
        """The arms that may still be served."""
        out = {*self.retired, *self.harmful}
        return [arm for arm in range(self.arms) if arm not in out]

    @cached_property
    def candidates(self) -> list[int]:
        return [arm for arm in self.present if arm not in self.dropped]

    @cached_property
    def unproven(self) -> dict[int, Hold]:
        """The arms that are not shown to be safe. They drop no other, and are not certified."""
        if self.measures is None or not self.rules.guardrails:
            return {}
        return self.measures.doubts(self.rules, self.present)

    @property
    def leader(self) -> int:
        """The winner, or else the candidate that seems best."""
        if self.winner is not None:
            return self.winner
        return leader_of(self._standings, self.candidates)

    @property
    def error_bound(self) -> float:
        """A bound on the chance that any certificate so far was wrong.

        Each contest risks δ for its best arm, and for each arm that retirements may make the best.
        With guardrails, an added arm can make any pair of the first arms matter.
        """
        protected = (1 + self.reopenings) * (1 + len(self.retired))
        bound = self.rules.delta * (protected + self.entries / (self.entries + 1))
        if self.measures and self.rules.guardrails and self.arms > self.measures.metrics[0].field:
            bound += self.rules.error_of_each_kind
        return min(bound, 1.0)

    def is_sound(self) -> bool:
        """Whether the parts agree about the arms. Evidence from another process may not."""
        if self.arms > limits.ARMS:
            return False
        field, present = set(self.candidates), set(self.present)
        settled = self.settled.items()
        entrants = [
            arm
            for each in self.comparisons
            if not each.is_repeat
            for arm in each.arms[: each.entrants]
        ]
        return (
            bool(field)
            and sorted(entrants) == sorted(field)
            and all(field.issuperset(comparison.arms) for comparison in self.comparisons)
            and all(
                {*each.arms} <= {*self.comparisons[0].arms}
                for each in self.comparisons
                if each.is_repeat
            )
            and all(present >= {arm, *exit.behind} for arm, exit in self.dropped.items())
            and len(list(defeats(self.dropped))) == len(self.dropped)
            and self.winner in {None, *field}
            and (self.watch is None or present.issuperset(self.watch.rivals))
            and all(each.is_sound() for each in self.comparisons)
            and len(set(self.retired)) == len(self.retired)
            and max(*self.retired, *self.harmful, 0, 0) < self.arms
            and self._has_sound_measures()
            and all(arm in field and [*exit.behind] == [self.winner] for arm, exit in settled)
            and (self.bench is None or self.bench.fits(self.arms))
            and (self.dispute is None or self.dispute.fits(self.arms))
            and max(self.tried_on, default=0) < self.arms
        )

    def _has_sound_measures(self) -> bool:
        launch, measures = self.rules.launch, self.measures
        if launch is None or measures is None:
            return launch is None and measures is None
        return self.rules.delta > 0 and measures.fits(self.arms, launch)

    def require_sound(self) -> None:
        """For a message that holds evidence. A decoder refuses it on the ValueError."""
        if not self.is_sound():
            raise ValueError("the parts of the evidence do not agree")

    def allocation(self) -> Allocation:
        """The shares for the next period."""
        return self._allocation

    @cached_property
    def _allocation(self) -> Allocation:
        if self.winner is None:
            shares = contest_shares(self._standings, self.candidates)
            shares = with_bench(shares, self.bench.arms) if self.bench else shares
            shares = self._with_control(shares)
        else:
            shares = np.zeros(self.arms)
            if self.watch and self.watch.rivals:
                shares[list(self.watch.rivals)] = self.rules.watch / len(self.watch.rivals)
            shares[self.winner] = 1 - shares.sum()
        return Allocation(pack(shares), self.stage, self.winner is not None, self.rules.is_exact)

    def _with_control(self, shares: Floats) -> Floats:
        """Guardrails compare with the control, so it is served even if it has been dropped."""
        launch = self.rules.launch
        if launch is None or launch.control not in self.present or not self.unproven:
            return shares
        needed = CONTROL_PART * shares[list(self.unproven)].max()
        shares[launch.control] = max(shares[launch.control], needed)
        return shares / float(shares.sum())

    def exception(self, totals: PairTotals, places: int) -> int | None:
        """An arm that is shown to beat the leader in one of so many segments and sites.

        There is none after a reopening, since a site's totals go back to before the change.
        """
        if self._spent is not None or self.reopenings or not self.rules.delta:
            return None
        leader = self.leader

        def threshold(arm: int) -> float:
            """An ordered pair belongs to the later of its arms."""
            later, field = max(arm, leader), totals.field
            pairs = field * (field - 1) if later < field else 2 * later
            return log(max(pairs, 1) * places / (self.rules.delta * part_of_error(later, field, 1)))

        usable = set(self.present) - {leader, *self.unproven}
        contrasts = totals.contrasts(leader, threshold, is_amount=self.rules.is_amount)
        leads = {
            arm: low
            for arm, contrast in contrasts.items()
            if arm in usable and (low := contrast.difference[1]) > 0
        }
        return max(leads, key=leads.__getitem__, default=None)

    def gaps(self) -> dict[int, PairGap]:
        """How far each other arm is behind the leader. Retired arms are left out.

        A dropped arm's gap stays as it was. If another arm leads by now, the gap of the arm that
        beat it is added.
        """
        return dict(self._gaps)

    @cached_property
    def _gaps(self) -> dict[int, PairGap]:
        leader = self.leader
        gaps = self._gaps_behind(leader, set(self.candidates) - {leader})
        gaps |= {arm: exit.behind[leader] for arm, exit in self.settled.items()}
        for arm, ahead, gap in defeats(self.dropped):
            gaps[arm] = gap if ahead == leader else gap + gaps[ahead]
        if self.rules.is_steady and self.winner is not None:  # The certificate has shown as much.
            gaps = {arm: replace(gap, low=max(gap.low, 0.0)) for arm, gap in gaps.items()}
        return dict(sorted(gaps.items()))

    def compared(self) -> dict[int, Compared]:
        """For each arm that has a gap, the requests over which it was compared."""
        leader = self.leader
        compared: dict[int, Compared] = {}
        for comparison, _, rows in self._pairs_with(leader, set(self.candidates) - {leader}):
            compared |= dict.fromkeys([comparison.arms[row] for row in rows], comparison.compared)
        for arm, exit in (self.dropped | self.settled).items():
            compared[arm] = exit.compared or Compared(exit.requests)
        return dict(sorted(compared.items()))

    def holds(self) -> tuple[Hold, ...]:
        """The reasons why no arm is being dropped or certified now."""
        if self.winner is not None:
            return ()
        if self.arms - len(self.retired) == 1:
            return (Hold("alone", self.leader),)
        holds = [] if self._spent is None else [Hold("minimum", seconds=self._spent)]
        return (*holds, *filter(None, (self.unproven.get(self.leader), self.dispute)))

    def means(self) -> Floats:
        """Each arm's mean reward, or NaN if it is retired or has no period counted yet.

        A dropped arm's is that of the arm that beat it, less their gap. So the means can be
        compared even if the level of the rewards has moved since.
        """
        return np.clip(self._means, 0, 1)

    @cached_property
    def _standings(self) -> Standings:
        return estimate(self.comparisons, self.arms)

    @cached_property
    def _means(self) -> Floats:
        means = self._standings.means.copy()
        for arm, ahead, gap in defeats(self.dropped):
            means[arm] = means[ahead] - gap.mean
        return means

    @cached_property
    def _spent(self) -> float | None:
        """How much of the minimum duration the newest candidate has had. None once that is all."""
        minimum = self.rules.min_duration
        spent = min(each.spent(minimum) for each in self.comparisons if not each.is_repeat)
        return spent if spent < minimum * NEARLY else None

    def _gaps_behind(self, ahead: int, behind: set[int]) -> dict[int, PairGap]:
        gaps: dict[int, PairGap] = {}
        for comparison, own, rows in self._pairs_with(ahead, behind):
            arms = [comparison.arms[row] for row in rows]
            gaps.update(zip(arms, comparison.gaps(own, rows), strict=True))
        return gaps

    def _pairs_with(
        self, arm: int, others: set[int]
    ) -> Iterator[tuple[Comparison, int, list[int]]]:
        """A pair of candidates is in the comparison where the later one entered. It gives rows."""
        for comparison in self.comparisons:
            if arm in comparison.arms and not comparison.is_repeat:
                own = comparison.arms.index(arm)
                paired = comparison.arms[
                    : None if own < comparison.entrants else comparison.entrants
                ]
                yield comparison, own, [row for row, other in enumerate(paired) if other in others]
