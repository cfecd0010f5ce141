"""Three weeks in which an early answer is wrong or a late one is costly, at 5,000 requests an hour.

    PYTHONPATH=tests python -m faults.weeks 100

prints how often each ends with the right arm, and its regret with and without the bench.
"""

import sys
from unittest.mock import patch

import numpy as np

from faults.shop import DAY, HOUR, Shop, tracker_at
from meshbandit._policies.split.evidence import bench
from meshbandit._stats import Moments, Residuals

PER_HOUR = 5_000
# Each arm's rate at some time since a Saturday began. The second arm is the best over a week.
WEEKS = {
    "mornings": lambda age: [0.07, 0.04] if age % DAY < 8 * HOUR else [0.04, 0.075],
    "weekend": lambda age: [0.07, 0.05] if age % (7 * DAY) < 2 * DAY else [0.04, 0.067],
    "broken": lambda age: [0.0, 0.035],
}


def trial(name, seed, *, benches=True):
    """The certified arm, and the regret of the first week."""
    shop, random, regret = Shop(seed), np.random.default_rng(seed), 0.0
    requests = round(PER_HOUR * shop.slow_tick_seconds / HOUR / len(shop.sites))
    with patch.object(bench, "SHARE", bench.SHARE if benches else 1.0):
        while shop.age < (14 if benches else 7) * DAY and not _is_decided(shop):
            rates = np.array(WEEKS[name](shop.age))
            for site in shop.sites:
                counts = _serve_at_once(tracker_at(site).sampler, requests, rates, random)
                regret += counts @ (rates[1] - rates) * (shop.age < 7 * DAY)
            shop.wait(shop.slow_tick_seconds)
    return shop.status()["best_arm"] if _is_decided(shop) else None, regret


def _is_decided(shop):
    view = shop.sites[0].experiment().estimates()
    return view is not None and view.decided_at is not None


def _serve_at_once(sampler, requests, rates, random):
    """Adds to the open period what so many single choices and rewards would, in far less time."""
    counts = random.multinomial(requests, sampler.shares)
    sales, period = random.binomial(counts, rates), sampler.current
    rewards = Moments.of(counts, sales, sales)
    period.rewards += rewards
    period.residuals[0] += Residuals.of_binary(rewards, np.array(period.guesses))
    sampler.books[0].state.seen += rewards
    return counts


def outcome(name, trials):
    """The trials that certified the right arm, and the mean regret with and without the bench."""
    winners, regrets = zip(*(trial(name, seed) for seed in range(trials)), strict=True)
    unbenched = [trial(name, seed, benches=False)[1] for seed in range(-(-trials // 10))]
    return winners.count("b"), np.mean(regrets), np.mean(unbenched)


if __name__ == "__main__":
    for name in WEEKS:
        right, regret, unbenched = outcome(name, int(sys.argv[1]))
        print(f"{name}: {right} right, regret {regret:,.0f}, and {unbenched:,.0f} with no bench")
