"""Feeds split's evidence one period at a time, for situations that ``simulate`` cannot express.

Rewards are 0 or 1, at one site. Tests use these functions too, with fewer trials.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from meshbandit._numerics import Floats
from meshbandit._policies.split import Allocation, Evidence, PeriodTotals, Rules, guess, site_totals

Random = np.random.Generator


def serve(
    evidence: Evidence, means: Floats, requests: int, random: Random
) -> tuple[Allocation, PeriodTotals]:
    """One period under the shares that the evidence sets now."""
    allocation = evidence.allocation()
    counts = random.multinomial(requests, allocation.shares)
    wins = random.binomial(counts, means[: evidence.arms]).astype(np.float64)
    guesses = np.nan_to_num(evidence.means(), nan=0.5)
    return allocation, site_totals(allocation.shares, guesses, counts, wins, wins)


def contest(means: Floats, rules: Rules, requests: int, random: Random) -> Iterator[Evidence]:
    """The evidence after each period, up to a certificate. Periods grow by a fifth."""
    evidence = Evidence.begin(len(means), rules)
    while evidence.winner is None and evidence.requests < requests:
        size = max(evidence.requests // 5, 2 * len(means))
        evidence = evidence.count(*serve(evidence, means, size, random))
        yield evidence


def an_interval_misses(means: Floats, rules: Rules, requests: int, random: Random) -> bool:
    """Whether any gap's interval, after any period, leaves out the true gap."""
    for evidence in contest(means, rules, requests, random):
        truths = means[evidence.leader] - means
        if any(not gap.low <= truths[arm] <= gap.high for arm, gap in evidence.gaps().items()):
            return True
    return False


def contest_with_late_losses(rules: Rules, periods: int, random: Random) -> Evidence:
    """Two arms of mean ½. A reward of 1 comes at once, and a 0 only when a long window has passed.

    So the periods that went well are settled first. They are counted in order all the same, and a
    guess takes what it can see, in which a choice that still waits is a 0.
    """
    window, evidence = 15, Evidence.begin(2, rules)
    waiting: deque[tuple[int, Allocation, PeriodTotals]] = deque()
    pulls, seen = np.zeros((2, 2))
    for period in range(periods):
        allocation = evidence.allocation()
        counts = random.multinomial(2 + int(pulls.sum()) // 10, allocation.shares)
        wins = random.binomial(counts, 0.5).astype(np.float64)
        totals = site_totals(
            allocation.shares, guess(pulls, seen, evidence.means()), counts, wins, wins
        )
        waiting.append((period + window * bool((wins < counts).any()), allocation, totals))
        pulls, seen = pulls + counts, seen + wins
        while waiting and waiting[0][0] <= period:
            evidence = evidence.count(*waiting.popleft()[1:])
    return evidence


def loses_an_arm_to_changes(
    protected: Sequence[int], rules: Rules, random: Random
) -> Evidence | None:
    """Four tied arms: two from the start, two added later, and one retired between the entries.

    ``protected`` breaks the tie, best first, and its first arm is the one that is retired. Gives
    the evidence if the best arm that is not retired was ever dropped. Periods are counted three
    periods late, so every change finds some open.
    """
    changes = {8: (3, ()), 20: (3, protected[:1]), 24: (4, protected[:1])}
    evidence, means = Evidence.begin(2, rules), np.full(4, 0.5)
    waiting: deque[tuple[Allocation, PeriodTotals]] = deque()
    for period in range(50):
        if period in changes:
            evidence = evidence.with_arms(*changes[period])
        waiting.append(serve(evidence, means, int(20 * 1.15**period), random))
        if len(waiting) > 3:
            evidence = evidence.count(*waiting.popleft())
        present = (arm for arm in protected if arm < evidence.arms and arm not in evidence.retired)
        if next(present) in evidence.dropped:
            return evidence
    return None


def certified(winner: int, arms: int, rules: Rules) -> Evidence:
    """Evidence that has just certified an arm, and begins to watch it."""
    *_, evidence = contest(np.eye(arms)[winner], rules, 10**6, np.random.default_rng(0))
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
