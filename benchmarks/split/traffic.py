"""Feeds split's evidence one period at a time, with rewards of 0 or 1.

That is quicker than ``simulate``, shows the evidence after every period, and allows situations
which ``simulate`` cannot express. Tests use these functions too, with fewer trials.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._policies.split.evidence import (
    Allocation,
    Evidence,
    PeriodTotals,
    Rules,
    guess,
    site_totals,
)
from meshbandit._policies.split.schedule import period_totals
from meshbandit._stats import Floats, Integers, Moments

Random = np.random.Generator
# For a period's number: each site's part of the traffic, and the means by site and arm.
World = Callable[[int], tuple[Floats, Floats]]


def serve(
    evidence: Evidence, means: Floats, requests: int, random: Random
) -> tuple[Allocation, PeriodTotals]:
    """One period at one site, under the shares that the evidence sets now."""
    allocation = evidence.allocation()
    counts = random.multinomial(requests, allocation.shares)
    rewards = _tossed(counts, means[: evidence.arms], random)
    guesses = np.nan_to_num(evidence.means(), nan=0.5)
    return allocation, site_totals(allocation.shares, guesses, rewards)


def _tossed(counts: Integers, means: Floats | float, random: Random) -> Moments:
    wins = random.binomial(counts, means)
    return Moments.of(counts, wins, wins)


def steady(means: ArrayLike) -> World:
    """Sites with equal traffic, whose means never change. One row of means is one site."""
    table = np.atleast_2d(np.array(means, np.float64))
    return lambda period: (np.full(len(table), 1 / len(table)), table)


def contest(world: World, rules: Rules, requests: int, random: Random) -> Iterator[Evidence]:
    """The evidence after each period, up to a certificate. Periods grow by a fifth."""
    seen = Moments.zeros(*world(0)[1].shape)
    evidence = Evidence.begin(seen.counts.shape[1], rules)
    while evidence.winner is None and evidence.requests < requests:
        (traffic, means), allocation = world(evidence.periods), evidence.allocation()
        size = max(evidence.requests // 5, 2 * evidence.arms)
        counts = random.multinomial(np.rint(size * traffic).astype(int), allocation.shares)
        rewards = _tossed(counts, means, random)
        totals = period_totals(allocation, guess(seen, evidence.means()), rewards, is_binary=True)
        seen += rewards
        evidence = evidence.count(allocation, totals)
        yield evidence


def contest_with_a_late_rival(
    rules: Rules, random: Random, requests: int = 10**7
) -> Iterator[Evidence]:
    """Gaps that drift so as to mislead duels. The first arm is always the best so far.

    It leads the second while 14 poor arms keep the shares small, and so the stakes. Once those are
    out and the stakes are large, the second makes up all that it has lost, and then they tie.
    """
    evidence, lead = Evidence.begin(16, rules), 0.0
    while evidence.winner is None and evidence.requests < requests:
        allocation, size = evidence.allocation(), max(evidence.requests // 5, 32)
        gap = 0.15 if len(evidence.candidates) > 2 else -min(lead / size, 0.3)
        means = np.array([0.6, 0.6 - gap] + [0.1] * 14)
        rewards = _tossed(random.multinomial(size, allocation.shares), means, random)
        totals = period_totals(allocation, means, rewards, is_binary=True)
        evidence, lead = evidence.count(allocation, totals), lead + size * gap
        yield evidence


def contest_with_late_losses(rules: Rules, periods: int, random: Random) -> Iterator[Evidence]:
    """Two arms of mean ½. A reward of 1 comes at once, and a 0 only when a long window has passed.

    So the periods that went well are settled first. They are counted in order all the same, and a
    guess takes what it can see, in which a choice that still waits is a 0.
    """
    window, evidence = 10, Evidence.begin(2, rules)
    waiting: deque[tuple[int, Allocation, PeriodTotals]] = deque()
    seen = Moments.zeros(2)
    for period in range(periods):
        allocation = evidence.allocation()
        counts = random.multinomial(2 + seen.total_count // 5, allocation.shares)
        rewards = _tossed(counts, 0.5, random)
        totals = site_totals(allocation.shares, guess(seen, evidence.means()), rewards)
        waiting.append((period + window * bool((rewards.sums < counts).any()), allocation, totals))
        seen += rewards
        while waiting and waiting[0][0] <= period:
            evidence = evidence.count(*waiting.popleft()[1:])
            yield evidence


def loses_an_arm_to_changes(protected: Sequence[int], rules: Rules, random: Random) -> bool:
    """Four tied arms: two from the start, two added later, and one retired between the entries.

    ``protected`` breaks the tie, best first, and its first arm is the one that is retired. Says
    whether the best arm that is not retired was ever dropped. Periods are counted three
    periods late, so every change finds some open.
    """
    changes = {5: (3, ()), 12: (3, protected[:1]), 14: (4, protected[:1])}
    evidence, means = Evidence.begin(2, rules), np.full(4, 0.5)
    waiting: deque[tuple[Allocation, PeriodTotals]] = deque()
    for period in range(28):
        if period in changes:
            evidence = evidence.with_arms(*changes[period])
        waiting.append(serve(evidence, means, int(20 * 1.25**period), random))
        if len(waiting) > 3:
            evidence = evidence.count(*waiting.popleft())
        present = (arm for arm in protected if arm < evidence.arms and arm not in evidence.retired)
        if next(present) in evidence.dropped:
            return True
    return False


def certified(winner: int, arms: int, rules: Rules) -> Evidence:
    """Evidence that has just certified an arm, and begins to watch it."""
    *_, evidence = contest(steady(np.eye(arms)[winner]), rules, 10**6, np.random.default_rng(0))
    return evidence


def requests_to_alarm(
    evidence: Evidence, means: Floats, size: int, periods: int, random: Random
) -> int | None:
    """How many requests pass before the watch reopens the contest, if it does in these periods."""
    for period in range(1, periods + 1):
        evidence = evidence.count(*serve(evidence, means, size, random))
        if evidence.winner is None:
            return period * size
    return None
