"""Tally's planner: exact sums come up a spanning tree, and the next batch's plan goes down.

One agent, the root, runs it; so does the simulator. Every site pulls each arm as often as the plan
says, which weighs the sites alike. Nothing here is random.
"""

from math import log

import numpy as np

from meshbandit._base import Hold
from meshbandit._config import PolicySettings
from meshbandit._mesh.messages import Estimates
from meshbandit._policies import DEFAULT_ERROR
from meshbandit._policies.tally.pairs import PairTest
from meshbandit._policies.tally.stored import Duels, StoredPlanner, Test
from meshbandit._stats import (
    BothScores,
    Flags,
    Floats,
    Integers,
    LeftOut,
    Moments,
    challengers,
    confidence,
    relative_entropy,
    wright_omega,
)

DECIDE_GROWTH = 0.10  # Smaller decides nearer to the first possible slot, with more messages.
BATCH_GROWTH = 0.2  # The leader's pulls as a share of all samples so far: the same trade-off.
CAUTION = 0.5  # Less explores less, which lowers typical regret and fattens its tail.
FLOOR = 2.0  # Every arm has this times ln t samples over all sites, so bad luck cannot bury it.
LIVE_SHARE = 0.05  # Of the leader's count, for each candidate. More certifies sooner, at a cost.


class Planner:
    """Turns each batch's totals into intervals, a leader and the next plan.

    Arms are on the last axis. At the root ``shape`` is ``()``; in the simulator it is the trials.

    >>> planner = Planner(agents=2, arms=2, settings=PolicySettings("tally", goal="decide"))
    >>> while not planner.is_over:
    ...     sums = 2 * planner.plan * np.array([0.2, 0.8])
    ...     planner.absorb(sums, np.zeros(2), np.zeros(2, int), int(planner.counts.sum()))
    >>> int(planner.leader), planner.counts.tolist()
    (1, [6, 6])
    """

    def __init__(
        self,
        agents: int,
        arms: int,
        settings: PolicySettings,
        share: float = 1.0,
        shape: tuple[int, ...] = (),
        is_live: bool = False,
        test: Test = "pairs",
    ) -> None:
        self._settings, self._is_live = settings, is_live
        self.keeps_counts_equal = keeps_counts_equal(settings, test)
        self._pair_test: PairTest | None = None
        if test == "pairs":
            self._pair_test = PairTest(
                equal_counts=self.keeps_counts_equal,
                uses_deviations=settings.interval == "variance",
            )
        # A wrong certificate is rare, but stopping on it would cost the gap in every later slot.
        # So a run for reward goes on checking, unless it is live or a near miss is acceptable.
        self.stops = settings.goal == "decide" or settings.tolerance > 0 or is_live
        self.agents = agents
        self.error = tally_error(settings, share)
        self.counts: Integers = np.zeros((*shape, arms), np.int64)  # At each site.
        self.plan: Integers = self.counts + first_plan(arms)
        self.sums: Floats = np.zeros(self.counts.shape)
        self.deviations: Floats = np.zeros_like(self.sums)
        nothing = Moments.zeros(*self.counts.shape)
        # A duel does not show which arm is the better one, and a tolerance needs that.
        has_duels = self.keeps_counts_equal and not settings.tolerance
        self._duels = Duels(nothing, nothing) if has_duels else None
        self.low: Floats = np.zeros_like(self.sums)
        self.high: Floats = np.ones_like(self.sums)
        self.left_at: Integers = np.zeros_like(self.counts)
        self.leader: Integers = np.zeros(shape, np.int64)
        self.decided_at: Integers = np.zeros(shape, np.int64)  # 0 while undecided.
        self.hold: Hold | None = None  # What the left-out rewards have against the leader.
        self._is_stuck = False  # They clearly favour an arm that is beaten, so samples cannot help.

    @property
    def is_over(self) -> Flags:
        return ((self.decided_at > 0) | self._is_stuck) & self.stops

    @property
    def means(self) -> Floats:
        means: Floats = np.clip(self.sums / (np.maximum(self.counts, 1.0) * self.agents), 0, 1)
        return means

    def snapshot(self) -> StoredPlanner:
        return StoredPlanner(
            counts=self.counts,
            plan=self.plan,
            sums=self.sums,
            deviations=self.deviations,
            low=self.low,
            high=self.high,
            left_at=self.left_at,
            leader=self.leader,
            decided_at=self.decided_at,
            duels=self._duels,
        )

    def restore(self, state: StoredPlanner) -> None:
        self.counts, self.plan = state.counts, state.plan
        self.sums, self.deviations = state.sums, state.deviations
        self.low, self.high, self.left_at = state.low, state.high, state.left_at
        self.leader, self.decided_at, self._duels = state.leader, state.decided_at, state.duels

    def absorb(
        self,
        sums: Floats,
        deviations: Floats,
        spare: Integers,
        slot: Integers | int,
        left_out: LeftOut | None = None,
    ) -> None:
        """Take the totals of the current plan.

        ``spare`` is how many further pulls of each arm every site has made while it waited. Their
        rewards are unseen so far, so a later plan may use them as if they were new. ``left_out``
        is the sum of the sites' averages. Only a lone run has any.
        """
        self._add_to_duels(sums, deviations)
        self.counts = self.counts + self.plan
        self.sums = self.sums + sums
        self.deviations = self.deviations + deviations
        total = self.counts.astype(np.float64) * self.agents
        self._bound(total)
        both, self.hold = None, None
        if left_out:
            sites = np.full(len(self.plan), self.agents)
            both = BothScores(self.means, left_out, sites, self._settings.tolerance)
        candidates = self._eliminate(slot, both)
        if self._settings.goal == "decide":
            wanted = np.ceil(DECIDE_GROWTH * self.counts).astype(np.int64) * candidates
        else:
            wanted = self._explore(total, candidates)
        # A run that never stops gains nothing by ruling an arm out early. It goes on taking an
        # arm's spare pulls, which cost nothing, as long as its interval reaches the best one's.
        in_play = candidates if self.stops else self.high >= self.low.max(axis=-1, keepdims=True)
        wanted = np.maximum(wanted, self._usable(spare, in_play) * in_play)
        self.plan = np.where(self.is_over[..., None], 0, wanted)

    def _add_to_duels(self, sums: Floats, deviations: Floats) -> None:
        """Challengers go by the earlier batches, so the first batch has none."""
        if self._duels is None:
            return
        is_compared = (self.plan > 0) & (self.counts > 0)
        chosen = challengers(np.where(is_compared, self.means, -np.inf))
        own = Moments.of(self.plan * float(self.agents), sums, deviations)
        theirs = Moments(
            own.counts, *(np.take_along_axis(x, chosen, -1) for x in (sums, deviations))
        )
        times = is_compared.astype(np.float64)
        self._duels = Duels(self._duels.own + own * times, self._duels.challengers + theirs * times)

    def _usable(self, spare: Integers, candidates: Flags) -> Integers:
        """How many of the spare pulls the next plan takes."""
        if self.keeps_counts_equal:
            spare = np.where(candidates, spare, spare.max()).min(axis=-1, keepdims=True)
        if self._is_live or not self.keeps_counts_equal:
            # At most doubling takes the oldest spare pulls first, whose late rewards are in.
            spare = np.minimum(spare, self.counts)
        return spare

    def _bound(self, total: Floats) -> None:
        uses_variance = self._settings.interval == "variance"
        threshold = log((1 + uses_variance) * total.shape[-1] / self.error)
        self.low, self.high = confidence.bernoulli_interval(self.sums, self.sums, total, threshold)
        if uses_variance:
            radius = confidence.bernstein_radius(self.deviations, total, threshold)
            self.low = np.maximum(self.low, self.means - radius)
            self.high = np.minimum(self.high, self.means + radius)

    def _eliminate(self, slot: Integers | int, both: BothScores | None) -> Flags:
        # While the goal is reward an arm may come back: a wrong verdict would cost for ever.
        eligible = (self.left_at == 0) | (self._settings.goal == "reward")
        surest = np.where(eligible, self.low, -1).argmax(axis=-1)
        beaten = self._beaten_by(surest, eligible, 0.0)
        if both is not None:
            self._note_if_stuck(both, int(surest), beaten | ~eligible)
        candidates: Flags = eligible & ~self._confirmed(both, surest, beaten, 0.0)
        now = np.maximum(np.expand_dims(slot, -1), 1)
        self.left_at = np.where(candidates, 0, np.where(self.left_at, self.left_at, now))
        earlier_leader = self.leader
        self.leader = np.where(candidates, self.means, -1).argmax(axis=-1)
        rivals = candidates & ~self._leads()
        if (tolerance := self._settings.tolerance) > 0:
            beaten = self._beaten_by(self.leader, rivals, tolerance)
            rivals &= ~self._confirmed(both, self.leader, beaten, tolerance)
        decided = ~rivals.any(axis=-1)
        if both is not None and len(overtakers := both.overtakers(int(self.leader))):
            self.hold, decided = both.hold(int(self.leader), int(overtakers[0])), np.False_
        elif np.all(decided):
            self.hold = None
        is_same = (self.decided_at > 0) & (self.leader == earlier_leader)
        self.decided_at = np.where(is_same, self.decided_at, now[..., 0]) * decided
        return candidates

    def _confirmed(
        self, both: BothScores | None, arm: Integers, beaten: Flags, allowance: float
    ) -> Flags:
        """Those of the beaten arms that stay beaten with what was left out."""
        if both is None:
            return beaten
        doubted = beaten & ~both.confirms(int(arm), allowance)
        if doubted.any():
            self.hold = both.hold(int(arm), int(doubted.argmax()))
        return beaten & ~doubted

    def _note_if_stuck(self, both: BothScores, surest: int, beaten: Flags) -> None:
        rivals = [arm for arm in both.overtakers(surest).tolist() if beaten[arm]]
        is_clear = any(both.confirms(arm)[surest] for arm in rivals)
        self._is_stuck = is_clear and not self._is_live

    def _beaten_by(self, arm: Integers, among: Flags, allowance: float) -> Flags:
        """The arms whose means are shown to lie below that arm's mean plus the allowance.

        In duels, it is those that seem to, and are shown to lie below some arm's.
        """

        def of_arm(values: Floats) -> Floats:
            chosen = np.take_along_axis(values, np.expand_dims(arm, -1), axis=-1)
            return np.broadcast_to(chosen, values.shape)

        if self._pair_test is None:
            return among & (self.high < of_arm(self.low) + allowance)
        beaten = among & (self.means < of_arm(self.means) + allowance)  # Only these can be.
        if (duels := self._duels) is None:
            totals = self.counts.astype(np.float64) * self.agents, self.sums, self.deviations
            high = Moments(*(of_arm(each)[beaten] for each in totals))
            low, tests = Moments(*totals)[beaten], self.counts.shape[-1]
        else:
            beaten &= duels.own.counts > 0
            high, low, tests = duels.challengers[beaten], duels.own[beaten], 1
        beaten[beaten] = self._pair_test.log_wealth(high, low, allowance) >= log(tests / self.error)
        return beaten

    def _explore(self, total: Floats, candidates: Flags) -> Integers:
        """Bring each arm to about the count at which IMED (Honda and Takemura 2015) leaves it.

        That is the M with M·d + ln M = ln(CAUTION·M*), for the leader's count M* after this batch
        and the divergence d that it would take for the arm to be as good as the leader. No arm more
        than doubles at once, so one that leads by luck costs little.

        Those counts grow too slowly to rule an arm out. A live run has no other end, so there the
        candidates also keep up with a share of the leader's count.
        """
        leads, counts = self._leads(), self.counts
        samples = counts.sum(axis=-1, keepdims=True)
        led = _largest(total, leads) / self.agents
        lead = np.minimum(led, np.ceil(BATCH_GROWTH * samples))
        best = _largest(self.means, leads)
        divergence = np.maximum(_least_divergence(self.means, self.deviations / total, best), 1e-18)
        target = (
            wright_omega(np.log(CAUTION * (led + lead) * self.agents * divergence)) / divergence
        )
        target = np.maximum(target, FLOOR * np.log(samples)) / self.agents
        missing = np.ceil(
            np.maximum(target, LIVE_SHARE * self._is_live * led * candidates) - counts
        )
        wanted: Integers = np.where(leads, lead, np.clip(missing, 0, counts)).astype(np.int64)
        return wanted

    def _leads(self) -> Flags:
        leads: Flags = np.arange(self.counts.shape[-1]) == self.leader[..., None]
        return leads


def _largest(values: Floats, among: Flags) -> Floats:
    largest: Floats = np.where(among, values, -np.inf).max(axis=-1, keepdims=True)
    return largest


def keeps_counts_equal(settings: PolicySettings, test: Test) -> bool:
    """Whether all candidates get the same pulls, also while a site waits for a message.

    A pair is told apart soonest that way. Otherwise a waiting site pulls the leader.
    """
    return settings.goal == "decide" and test == "pairs"


def first_plan(arms: int) -> Integers:
    return np.ones(arms, np.int64)


def tally_error(settings: PolicySettings, share: float) -> float:
    return share * (settings.delta or DEFAULT_ERROR)


def deviations_from_mean(batch: Moments, earlier: Moments) -> Floats:
    """Σ(x − m)² over a site's batch, with m its own mean before the batch, and ½ at first."""
    result: Floats = np.minimum(batch.deviations(earlier.means(default=0.5)), batch.counts)
    return result


def _least_divergence(means: Floats, variances: Floats, best: Floats) -> Floats:
    """How hard it is to mistake an arm of mean ``best`` for one with these means and variances.

    Among rewards up to 1 the hardest case has two values, 1 and the ``base`` below (Hoeffding 1963,
    Theorem 3). So a quiet arm is dropped soon, but never as if large rewards could not happen.
    """
    room = np.maximum(1 - means, 1e-12)
    base = np.maximum(means - variances / room, 0)
    span = np.maximum(1 - base, 1e-12)
    seen, needed = (means - base) / span, np.clip((best - base) / span, 1e-12, 1 - 1e-12)
    result: Floats = relative_entropy(seen, needed) + relative_entropy(1 - seen, 1 - needed)
    return result


def planner_view(planner: Planner, trial: tuple[int, ...] = ()) -> Estimates:
    return Estimates(
        leader=int(planner.leader[trial]),
        decided_at=int(planner.decided_at[trial]) or None,
        means=planner.means[trial].tolist(),
        low=planner.low[trial].tolist(),
        high=planner.high[trial].tolist(),
        left_at=planner.left_at[trial].tolist(),
        holds=(planner.hold,) if planner.hold else (),
    )
