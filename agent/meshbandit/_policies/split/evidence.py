"""All that a split experiment has learned, as one immutable value. Nothing here is random.

It goes down the tree with each plan, so any site can carry on as the root. Arms have permanent
numbers: an added arm takes the next one, and a retired arm keeps its own.
"""

from collections.abc import Collection
from functools import cached_property
from math import log
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from meshbandit._base import InputError, limits
from meshbandit._numerics import Floats
from meshbandit._policies.split.comparison import Comparison, Count, Gap
from meshbandit._policies.split.estimates import Standings, contest_shares, estimate, leader_of
from meshbandit._policies.split.exits import Exit, after_retiring, defeats
from meshbandit._policies.split.packing import pack
from meshbandit._policies.split.period import Allocation, PeriodTotals
from meshbandit._policies.split.watch import Watch
from meshbandit._protocol import Moment

CHALLENGERS = 2  # The arms with the highest scores, which are tested against all the others.
MANY_ARMS = 16  # From here on, comparisons are repeated as the field narrows.
REPEAT_ERROR = 0.5  # The part of δ that those repeats share.

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    """The experiment's settings. ``tolerance`` is a share of the range of rewards."""

    delta: _Share
    tolerance: float = 0.0
    min_duration: float = 0.0  # In seconds.
    watch: _Share = 0.0


class Evidence(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The state of the contest between the arms. Methods that change it return a new value.

    An arm is a candidate, dropped or retired. ``winner`` is the certified arm, if there is one.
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

    @classmethod
    def begin(cls, arms: int, rules: Rules) -> "Evidence":
        return cls(rules=rules, arms=arms)._open_contest()

    @property
    def candidates(self) -> list[int]:
        out = {*self.dropped, *self.retired}
        return [arm for arm in range(self.arms) if arm not in out]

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
        """
        protected = (1 + self.reopenings) * (1 + len(self.retired))
        return min(self.rules.delta * (protected + self.entries / (self.entries + 1)), 1.0)

    def is_sound(self) -> bool:
        """Whether the parts agree about the arms. Evidence from another process may not."""
        if self.arms > limits.ARMS:
            return False
        field, present = set(self.candidates), set(range(self.arms)) - set(self.retired)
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
            and all(present >= {arm, *exit.behind} for arm, exit in self.dropped.items())
            and len(list(defeats(self.dropped))) == len(self.dropped)
            and self.winner in {None, *field}
            and (self.watch is None or present.issuperset(self.watch.rivals))
            and all(each.is_sound() for each in self.comparisons)
            and len(present) + len(self.retired) == self.arms
        )

    def require_sound(self) -> None:
        """For a message that holds evidence. A decoder refuses it on the ValueError."""
        if not self.is_sound():
            raise ValueError("the parts of the evidence do not agree")

    def allocation(self) -> Allocation:
        """The shares for the next period."""
        if self.winner is None:
            shares = contest_shares(self._standings, self.candidates)
        else:
            shares = np.zeros(self.arms)
            if self.watch and self.watch.rivals:
                shares[list(self.watch.rivals)] = self.rules.watch / len(self.watch.rivals)
            shares[self.winner] = 1 - shares.sum()
        return Allocation(pack(shares), self.stage, self.winner is not None)

    def gaps(self) -> dict[int, Gap]:
        """How far each other arm is behind the leader. Retired arms are left out.

        A dropped arm's gap stays as it was. If another arm leads by now, the gap of the arm that
        beat it is added.
        """
        leader = self.leader
        gaps = self._gaps_behind(leader, set(self.candidates) - {leader})
        for arm, ahead, gap in defeats(self.dropped):
            gaps[arm] = gap if ahead == leader else gap + gaps[ahead]
        return dict(sorted(gaps.items()))

    def means(self) -> Floats:
        """Each arm's mean reward, or NaN if it is retired or has no period counted yet.

        A dropped arm's is that of the arm that beat it, less their gap. So the means can be
        compared even if the level of the rewards has moved since.
        """
        means = self._standings.means.copy()
        for arm, ahead, gap in defeats(self.dropped):
            means[arm] = means[ahead] - gap.mean
        return np.clip(means, 0, 1)

    def count(
        self, allocation: Allocation, totals: PeriodTotals, seconds: float = 0.0
    ) -> "Evidence":
        """Add the whole mesh's totals of a period that lasted ``seconds``, and act on them.

        Periods must be counted in the order in which they were planned, each with the allocation
        that it was served under, however much the evidence has changed since.
        """
        counted = replace(
            self,
            revision=self.revision + 1,
            periods=self.periods + 1,
            requests=self.requests + totals.requests,
            seconds=self.seconds + seconds,
            imbalance=totals.imbalance,
            comparisons=tuple(
                comparison.count(allocation, totals, seconds, self.imbalance)
                for comparison in self.comparisons
            ),
        )
        if self.winner is None:
            return counted._drop_beaten()._certify()._repeat_if_narrowed()
        if self.watch is None:
            return counted
        rounding = totals.slack + totals.imbalance + self.imbalance
        allowance = self.rules.tolerance * totals.requests + rounding
        watch = self.watch.count(self.winner, allocation, totals, allowance)
        if watch.is_ringing:
            return replace(counted, reopenings=self.reopenings + 1)._open_contest()
        return replace(counted, watch=watch)

    def with_arms(self, arms: int, retired: Collection[int]) -> "Evidence":
        """Catch up with a list of ``arms`` arms, some of them retired. It is safe to repeat."""
        arms = max(arms, self.arms)
        leaving = set(retired) - set(self.retired)
        if arms == self.arms and not leaving:
            return self
        if not leaving <= set(range(arms)) or len(leaving) + len(self.retired) == arms:
            raise InputError("only an arm of the experiment can be retired, and not its last one")
        dropped = self.dropped
        for arm in sorted(leaving):
            dropped = after_retiring(dropped, arm)
        entrants = [arm for arm, exit in dropped.items() if not exit.behind]
        entrants += [arm for arm in range(self.arms, arms) if arm not in leaving]
        changed = replace(
            self._without(leaving),
            revision=self.revision + 1,
            arms=arms,
            dropped={arm: exit for arm, exit in dropped.items() if exit.behind},
            retired=(*self.retired, *sorted(leaving)),
            watch=self.watch and self.watch.without(leaving),
        )
        if entrants or self.winner in leaving:
            changed = changed._undecided()
        if entrants:
            changed = changed._enter(sorted(entrants))
        return changed._certify() if changed.winner is None else changed

    @cached_property
    def _standings(self) -> Standings:
        return estimate(self.comparisons, self.arms)

    def _open_contest(self) -> "Evidence":
        """Start from nothing, with every arm that is not retired."""
        fresh = replace(self._undecided(), dropped={})
        field = fresh.candidates
        rivals, delta = max(len(field) - 1, 1), self.rules.delta
        repeats = int(log(len(field) / 2, 4) + 1e-9) if len(field) >= MANY_ARMS else 0
        threshold = log(rivals / (delta * (1 - REPEAT_ERROR) if repeats else delta))
        first = Comparison.begin(
            fresh.stage, field, (), threshold, log(len(field) * rivals / delta)
        )
        return replace(fresh, comparisons=(first,), repeats_left=repeats)._certify()

    def _repeat_if_narrowed(self) -> "Evidence":
        """Begin new totals as the field narrows, because small shares lost the large bets."""
        if not self.repeats_left or self.winner is not None:
            return self
        field = self.comparisons[0].arms
        if not 2 <= len(field) <= 2 * 4 ** (self.repeats_left - 1):
            return self
        error = self.rules.delta * REPEAT_ERROR * 2.0**-self.repeats_left
        repeat = Comparison.begin(self.stage + 1, field, (), log((len(field) - 1) / error), None)
        return replace(
            self,
            stage=self.stage + 1,
            comparisons=(*self.comparisons, repeat),
            repeats_left=self.repeats_left - 1,
        )

    def _enter(self, entrants: list[int]) -> "Evidence":
        """Begin totals for new candidates. The j-th entry may spend δ/(j(j + 1)) on its pairs."""
        field, comparisons = self.candidates, list(self.comparisons)
        # The evidence must fit in one message. To make room, the latest entrants start again.
        while comparisons and sum(len(c.arms) for c in comparisons) + len(field) > limits.ARMS:
            latest = comparisons.pop()
            if not latest.is_repeat:
                entrants = sorted({*entrants, *latest.arms[: latest.entrants]})
        others = sorted(set(field) - set(entrants))
        pairs = max(len(entrants) * (len(entrants) - 1 + 2 * len(others)), 1)
        entries = self.entries + len(entrants)
        threshold = log(pairs / (self.rules.delta * (1 / (self.entries + 1) - 1 / (entries + 1))))
        entry = Comparison.begin(self.stage, entrants, others, threshold, threshold)
        return replace(self, comparisons=(*comparisons, entry), entries=entries, repeats_left=0)

    def _drop_beaten(self) -> "Evidence":
        """One comparison at a time, so that arms which beat each other in turn cannot all go."""
        evidence = self
        for stage in [comparison.stage for comparison in self._mature()]:
            for comparison in evidence.comparisons:
                if comparison.stage == stage:
                    evidence = evidence._drop_beaten_in(comparison)
        return evidence

    def _drop_beaten_in(self, comparison: Comparison) -> "Evidence":
        challengers = np.argsort(-comparison.scores, kind="stable")[:CHALLENGERS]
        beats = comparison.beats(challengers)
        if not beats.any():
            return self
        behind: dict[int, dict[int, Gap]] = {}
        for challenger, beaten in zip(challengers, beats, strict=True):
            ahead = comparison.arms[challenger]
            losers = {comparison.arms[row] for row in np.flatnonzero(beaten)}
            for arm, gap in self._gaps_behind(ahead, losers).items():
                behind.setdefault(arm, {})[ahead] = gap
        exits = {arm: Exit(self.periods, self.requests, gaps) for arm, gaps in behind.items()}
        return replace(self._without(exits), dropped=self.dropped | exits)

    def _certify(self) -> "Evidence":
        """Name the leader as the winner if no candidate can be better by the tolerance."""
        unsettled = set(self.candidates)
        if len(unsettled) > 1 and not self.rules.tolerance:
            return self
        leader = self.leader
        unsettled.remove(leader)
        for comparison in self._mature():
            if leader in comparison.arms:
                row = np.array([comparison.arms.index(leader)])
                settled = np.flatnonzero(comparison.beats(row, self.rules.tolerance)[0])
                unsettled -= {comparison.arms[other] for other in settled}
        if unsettled:
            return self
        rivals = sorted(set(range(self.arms)) - {leader, *self.retired})
        is_watched = self.rules.watch > 0 and rivals
        return replace(
            self,
            stage=self.stage + 1,
            winner=leader,
            periods_to_decision=self.periods,
            requests_to_decision=self.requests,
            watch=Watch.begin(self.stage + 1, rivals, self.rules.delta) if is_watched else None,
        )

    def _undecided(self) -> "Evidence":
        return replace(
            self,
            stage=self.stage + 1,
            winner=None,
            periods_to_decision=None,
            requests_to_decision=None,
            watch=None,
        )

    def _without(self, gone: Collection[int]) -> "Evidence":
        """Forget the totals of some arms, and any comparison that has nothing left to test."""
        remaining = [comparison.without(gone) for comparison in self.comparisons]
        return replace(
            self,
            comparisons=tuple(comparison for comparison in remaining if comparison.entrants),
        )

    def _mature(self) -> list[Comparison]:
        return [c for c in self.comparisons if c.requests and c.seconds >= self.rules.min_duration]

    def _gaps_behind(self, ahead: int, behind: set[int]) -> dict[int, Gap]:
        """A pair of candidates has its interval in the comparison where the later one entered."""
        gaps: dict[int, Gap] = {}
        for comparison in self.comparisons:
            if ahead in comparison.arms and not comparison.is_repeat:
                own = comparison.arms.index(ahead)
                rows = [
                    row
                    for row, arm in enumerate(comparison.arms)
                    if arm in behind and min(row, own) < comparison.entrants
                ]
                arms = [comparison.arms[row] for row in rows]
                gaps.update(zip(arms, comparison.gaps(own, rows), strict=True))
        return gaps
