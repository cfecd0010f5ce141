"""All that a split experiment has learned, as one immutable value. Nothing here is random.

Every site holds a copy, so any site can carry on as the root.
"""

from collections.abc import Collection
from functools import cached_property
from math import log

import numpy as np
from msgspec.structs import replace

from meshbandit._base import Hold, InputError, limits
from meshbandit._policies.split.evidence.bench import SHARE, Bench
from meshbandit._policies.split.evidence.comparison import Comparison
from meshbandit._policies.split.evidence.contest import NEARLY, Contest
from meshbandit._policies.split.evidence.duels import Duels
from meshbandit._policies.split.evidence.exits import Exit, after_retiring
from meshbandit._policies.split.evidence.measures import Measures, Stop
from meshbandit._policies.split.evidence.period import NO_TIME, Allocation, PeriodTime, PeriodTotals
from meshbandit._policies.split.evidence.rules import Rules
from meshbandit._policies.split.evidence.watch import Watch
from meshbandit._stats import BothScores, Flags, Integers

CHALLENGERS = 2  # The safe arms with the highest scores, which are tested against all the others.
MANY_ARMS = 16  # From here on, comparisons are repeated as the field narrows.
REPEAT_ERROR = 0.5  # The part of δ that those repeats share.

# An arm that late rewards have brought back will look poor again until its new ones come. So it is
# safe until the experiment is this many times as old, by when most of them have.
LATE_PATIENCE = 4


class Evidence(Contest, frozen=True, kw_only=True):
    """A contest with the steps that change it. Each returns a new value."""

    @classmethod
    def begin(cls, arms: int, rules: Rules) -> "Evidence":
        return cls(rules=rules, arms=arms)._open_contest()

    def count(
        self, allocation: Allocation, totals: PeriodTotals, time: PeriodTime = NO_TIME
    ) -> "Evidence":
        """Add the whole mesh's totals of the deciding metric in a period, and act on them.

        Periods must be counted in the order in which they were planned, each with the allocation
        that it was served under, however much the evidence has changed since.
        """
        minimum = self.rules.min_duration
        counted = replace(
            self._measured(allocation, totals, time),
            revision=self.revision + 1,
            periods=self.periods + 1,
            requests=self.requests + totals.requests,
            seconds=self.seconds + time.seconds,
            imbalance=totals.imbalance,
            comparisons=tuple(
                comparison.count(allocation, totals, time, minimum, self.imbalance)
                for comparison in self.comparisons
            ),
            left_out=self.left_out + totals.left_out if totals.left_out else self.left_out,
            tried_on=self._tried_after(allocation, totals.requests),
        )._withdraw_if_overtaken()
        if counted.winner is None:
            tested = counted._drop_beaten()._certify()._repeat_if_narrowed()
            return tested._revise_bench(allocation, totals, time.seconds)
        if self.watch is None:
            return counted
        rounding = totals.slack + totals.imbalance + self.imbalance
        allowance = self.rules.tolerance * totals.requests + rounding
        watch = self.watch.count(
            counted.winner, allocation, totals, allowance, time.seconds, minimum
        )
        if watch.is_ringing:
            return replace(counted, reopenings=self.reopenings + 1)._open_contest()
        return replace(counted, watch=watch)

    def count_metric(self, metric: int, allocation: Allocation, totals: PeriodTotals) -> "Evidence":
        """As ``count``, for any other metric. Each has its periods counted in its own time."""
        assert self.measures is not None
        measures = self.measures.count(metric, allocation, totals)
        counted = replace(self, revision=self.revision + 1, measures=measures)
        if metric not in self.rules.guardrails or not (totals.requests or totals.left_out):
            return counted
        if harmful := measures.harmful(self.rules, metric, self.present):
            stop = Stop(metric, self.requests)
            counted = replace(counted, harmful=self.harmful | dict.fromkeys(harmful, stop))
            counted = counted._after_change(self.arms, set(harmful))
        if counted.winner in counted.unproven:  # Late events have cast doubt on it.
            counted = counted._undecided()
        return counted._drop_beaten()._certify() if counted.winner is None else counted

    def _measured(
        self, allocation: Allocation, totals: PeriodTotals, time: PeriodTime
    ) -> "Evidence":
        """A certificate fixes the dates and the deciding metric's lifts, as it does the gaps."""
        measures, dates = self.measures, self.dates
        is_fixed = self.winner is not None
        if not is_fixed and totals.requests and time.began is not None and time.ended is not None:
            dates = dates[0] if dates else self.comparisons[0].since or time.began, time.ended
        measures = measures and measures.count_deciding(allocation, totals, is_fixed=is_fixed)
        return replace(self, measures=measures, dates=dates)

    def with_arms(self, arms: int, retired: Collection[int]) -> "Evidence":
        """Catch up with a list of ``arms`` arms, some of them retired. It is safe to repeat."""
        arms = max(arms, self.arms)
        leaving = set(retired) - set(self.retired)
        if arms == self.arms and not leaving:
            return self
        if not leaving <= set(range(arms)) or len({*leaving, *self.retired, *self.harmful}) == arms:
            raise InputError("only an arm of the experiment can be retired, and not its last one")
        all_retired = (*self.retired, *sorted(leaving))
        changed = replace(self, revision=self.revision + 1, retired=all_retired)
        changed = changed._after_change(arms, leaving)
        return changed._certify() if changed.winner is None else changed

    def _after_change(self, arms: int, leaving: set[int]) -> "Evidence":
        """Let any new arms enter, and those that only a leaving arm had beaten."""
        dropped = self.dropped
        for arm in sorted(leaving):
            dropped = after_retiring(dropped, arm)
        entrants = [arm for arm, exit in dropped.items() if not exit.behind]
        entrants += [arm for arm in range(self.arms, arms) if arm not in leaving]
        changed = replace(
            self._without(leaving),
            arms=arms,
            bench=None,
            dropped={arm: exit for arm, exit in dropped.items() if exit.behind},
            watch=self.watch and self.watch.without(leaving),
            settled={arm: exit for arm, exit in self.settled.items() if arm not in leaving},
            dispute=None,
        )
        if entrants or self.winner in leaving:
            changed = changed._undecided()
        return changed._enter(sorted(entrants)) if entrants else changed

    @cached_property
    def _both_scores(self) -> BothScores | None:
        """None while nothing has been left out."""
        if not self.left_out:
            return None
        counts = np.array([self.tried_on.get(arm, 0) for arm in range(self.arms)])
        return BothScores(self._means, self.left_out, counts, self.rules.tolerance)

    @property
    def _awaits_late_rewards(self) -> bool:
        return self.seconds < self.disputed_until

    def _tried_after(self, allocation: Allocation, requests: int) -> dict[int, int]:
        if allocation.is_decided or not requests:
            return self.tried_on
        tried = np.flatnonzero(allocation.shares[: self.arms]).tolist()
        return self.tried_on | {arm: self.tried_on.get(arm, 0) + requests for arm in tried}

    def _withdraw_if_overtaken(self) -> "Evidence":
        """If what was left out puts other arms ahead, void any certificate and let them compete."""
        both, earlier = self._both_scores, self.dispute
        if both is None:
            return self
        overtakers = both.overtakers(self.leader).tolist()
        if not overtakers:
            # An arm that has come back has no mean until a period with it has been counted.
            is_open = earlier and earlier.rival is not None and np.isnan(self._means[earlier.rival])
            return self if is_open or self._awaits_late_rewards else replace(self, dispute=None)
        dispute = both.hold(self.leader, overtakers[0])
        disputed = replace(self, dispute=dispute)
        back = sorted(self.dropped.keys() & overtakers)
        if self.winner is None and not back:
            return disputed
        dropped = self.dropped
        for arm in back:
            dropped = after_retiring(dropped, arm)  # What it had beaten stays beaten.
        disputed = replace(disputed._undecided(), dropped=dropped)
        if dispute.cause == "late":
            disputed = replace(disputed, disputed_until=LATE_PATIENCE * self.seconds)
        return disputed._enter(back) if back else disputed

    def _revise_bench(
        self, allocation: Allocation, totals: PeriodTotals, seconds: float
    ) -> "Evidence":
        if self.winner is not None or self._spent is None:
            return replace(self, bench=None) if self.bench else self
        field, both = self.candidates, self._both_scores
        bench = self.bench or Bench.begin(self.arms)
        bench = bench.count(allocation, totals, field, seconds / self.rules.min_duration)
        # The bench loses an arm its large bets, so the smaller ones must be enough to drop it.
        share = SHARE / max(len(field) - 1, 1)
        beaten = {
            each.arms[row]
            for each in self.comparisons
            for row in np.flatnonzero(each.beats(self._challengers(each), share=share).any(axis=0))
        }
        spared = set(both.overtakers(self.leader).tolist()) if both else set()
        return replace(self, bench=bench.revised(field, beaten, spared))

    def _open_contest(self) -> "Evidence":
        """Start from nothing, with every arm that is not retired."""
        launch = self.rules.launch
        measures = launch and Measures.begin(self.arms, launch)
        fresh = replace(self._undecided(), dropped={}, measures=measures)
        field = fresh.candidates
        loses_bets = len(field) >= MANY_ARMS and not self.rules.is_steady
        repeats = int(log(len(field) / 2, 4) + 1e-9) if loses_bets else 0
        threshold = self.rules.drop_threshold(len(field), 1 - REPEAT_ERROR if repeats else 1.0)
        first = Comparison.begin(fresh.stage, field, (), threshold, self.rules)
        if self.rules.is_steady:
            first = replace(first, duels=Duels.begin(len(field), -log(self.rules.delta)))
        return replace(fresh, comparisons=(first,), repeats_left=repeats)._certify()

    def _repeat_if_narrowed(self) -> "Evidence":
        """Begin new totals as the field narrows, because small shares lost the large bets."""
        if not self.repeats_left or self.winner is not None:
            return self
        field = self.comparisons[0].arms
        if not 2 <= len(field) <= 2 * 4 ** (self.repeats_left - 1):
            return self
        threshold = self.rules.drop_threshold(len(field), REPEAT_ERROR * 2.0**-self.repeats_left)
        repeat = Comparison.begin(self.stage + 1, field, (), threshold, self.rules, is_repeat=True)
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
        error = self.rules.error_of_each_kind * (1 / (self.entries + 1) - 1 / (entries + 1))
        entry = Comparison.begin(self.stage, entrants, others, log(pairs / error), self.rules)
        comparisons.append(entry)
        return replace(
            self, comparisons=(*comparisons,), entries=entries, repeats_left=0, bench=None
        )

    def _drop_beaten(self) -> "Evidence":
        """One comparison at a time, so that arms which beat each other in turn cannot all go."""
        evidence = self
        for stage in [comparison.stage for comparison in self._mature()]:
            for comparison in evidence.comparisons:
                if comparison.stage == stage:
                    evidence = evidence._drop_beaten_in(comparison)
        return evidence

    def _drop_beaten_in(self, comparison: Comparison) -> "Evidence":
        challengers = self._challengers(comparison)
        beats = comparison.beats(challengers)
        if not beats.any():
            return self
        exits: dict[int, Exit] = {}
        dispute = self.dispute
        for challenger, beaten in zip(challengers.tolist(), beats, strict=True):
            won, doubt = self._defeats(comparison, challenger, beaten, 0.0)
            dispute = dispute or doubt
            for arm, exit in won.items():
                earlier = exits[arm].behind if arm in exits else {}
                exits[arm] = replace(exit, behind=earlier | exit.behind)
        return replace(self._without(exits), dropped=self.dropped | exits, dispute=dispute)

    def _defeats(
        self, comparison: Comparison, row: int, beaten: Flags, tolerance: float
    ) -> tuple[dict[int, Exit], Hold | None]:
        """The beaten rows that stay beaten with what was left out, and why any other does not."""
        arms, both, doubt = comparison.arms, self._both_scores, None
        if comparison.is_repeat and beaten.any():
            whole = self.comparisons[0]
            places = np.array([whole.arms.index(arm) for arm in arms])
            beaten = beaten & whole.confirms(places[[row]], tolerance)[0, places]
        if both is not None:
            doubted = beaten & ~both.confirms(arms[row], tolerance)[list(arms)]
            if self._awaits_late_rewards and self.dispute and self.dispute.arm == arms[row]:
                doubted |= beaten & np.equal(arms, self.dispute.rival or 0)
            doubt = both.hold(arms[row], arms[doubted.argmax()]) if doubted.any() else None
            beaten = beaten & ~doubted
        rows = np.flatnonzero(beaten).tolist()
        exits = {}
        for other, gap in zip(rows, comparison.gaps(row, rows), strict=True):
            # A test of pairs has shown this much. The interval's end is found only approximately.
            low = gap.low if comparison.duels else max(gap.low, -tolerance)
            behind = {arms[row]: replace(gap, low=low)}
            exits[arms[other]] = Exit(self.periods, self.requests, behind, comparison.compared)
        return exits, doubt

    def _certify(self) -> "Evidence":
        """The leader wins if it has rivals, and none of them can be better by the tolerance."""
        field, tolerance = self.candidates, self.rules.tolerance
        if len(self.retired) == self.arms - 1 or (len(field) > 1 and not tolerance):
            return self
        leader, dispute = self.leader, self.dispute
        if leader in self.unproven:
            return self
        settled: dict[int, Exit] = {}
        for comparison in self._mature():
            if leader in comparison.arms:
                row = comparison.arms.index(leader)
                beaten = comparison.beats(np.array([row]), tolerance)[0]
                won, doubt = self._defeats(comparison, row, beaten, tolerance)
                settled, dispute = won | settled, dispute or doubt
        if len(settled) < len(field) - 1:
            return self if dispute is self.dispute else replace(self, dispute=dispute)
        rivals = [arm for arm in self.present if arm != leader]
        is_watched = self.rules.watch > 0 and rivals
        return replace(
            self,
            stage=self.stage + 1,
            winner=leader,
            settled=settled,
            dispute=None,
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
            settled={},
            bench=None,
            measures=self.measures and self.measures.resumed(),
        )

    def _without(self, gone: Collection[int]) -> "Evidence":
        """Forget the totals of some arms, and any comparison that has nothing left to test."""
        remaining = [comparison.without(gone) for comparison in self.comparisons]
        return replace(
            self,
            comparisons=tuple(comparison for comparison in remaining if comparison.entrants),
        )

    def _mature(self) -> list[Comparison]:
        minimum = self.rules.min_duration
        return [c for c in self.comparisons if c.requests and c.spent(minimum) >= minimum * NEARLY]

    def _challengers(self, comparison: Comparison) -> Integers:
        rows = np.argsort(-comparison.scores, kind="stable")
        if self.unproven:
            rows = rows[~np.isin(np.array(comparison.arms)[rows], list(self.unproven))]
        return rows[:CHALLENGERS]
