"""GrowthBook's sequential test as a peer of split. It runs in an environment with gbstats 0.8.0.

It reads the global means, δ and the number of trials as JSON, and prints the mean requests that it
needs at its best. It sees all data at once, and looks as often as split does. At each look it drops
every arm against which the leader's interval is above zero, and it decides when one arm is left.

The level of each test is 2δ/(K − 1). That is Bonferroni's correction, doubled in the peer's favour
because its test is two-sided and only one side can give a wrong answer.
"""

import json
import sys
from typing import Any

import numpy as np

_FIRST_LOOK = 50  # Requests of each arm. The test is asymptotic, so it needs some.
_GROWTH = 0.05
_TUNINGS = 2.0 ** np.arange(-7, 3.5, 0.5)  # Times the requests that an untuned run needs.
_SIZES = np.geomspace(1e-4, 1e8, 1_000)  # Of a pair, over the tuning.


def _half_widths(alpha: float) -> Any:
    """gbstats' own, in standard errors. They depend only on the pair's size over the tuning."""
    from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest
    from gbstats.models.statistics import ProportionStatistic

    arm, widths = ProportionStatistic(n=10**9, sum=10**9 / 2), []
    for size in _SIZES:
        config = SequentialConfig(
            alpha=alpha, difference_type="absolute", sequential_tuning_parameter=2 * arm.n / size
        )
        result = SequentialTwoSidedTTest(arm, arm, config).compute_result()
        widths.append(result.ci[1] / result.uplift.stddev)
    return np.array(widths)


def _run(means: Any, widths: Any, tuning: float, favours_leader: bool, trials: int) -> Any:
    """The candidates get equal shares, or else the leader gets √k times each of its k rivals'."""
    random, rows = np.random.default_rng(0), np.arange(trials)[:, None]
    counts = np.full((trials, len(means)), _FIRST_LOOK)
    wins, is_in = random.binomial(counts, means), counts > 0
    while True:
        rates = wins / counts
        leader = np.where(is_in, rates, -1).argmax(axis=1)[:, None]
        variances = rates * (1 - rates) / counts
        errors = np.sqrt(variances + variances[rows, leader])
        width = np.interp(np.log((counts + counts[rows, leader]) / tuning), np.log(_SIZES), widths)
        # gbstats gives no interval where an arm has no variance.
        has_interval = (variances > 0) & (variances[rows, leader] > 0)
        is_in &= ~(has_interval & (rates[rows, leader] - rates > width * errors))
        rivals = is_in.sum(axis=1, keepdims=True) - 1
        if not rivals.any():
            break
        shares = is_in.astype(float)
        shares[rows, leader] = np.sqrt(np.maximum(rivals, 1)) if favours_leader else 1
        batch = _GROWTH * counts.sum(axis=1, keepdims=True) * (rivals > 0)
        more = np.ceil(batch * shares / shares.sum(axis=1, keepdims=True)).astype(np.int64)
        counts, wins = counts + more, wins + random.binomial(more, means)
    return {
        "requests": float(counts.sum(axis=1).mean()),
        "wrong": int((leader != means.argmax()).sum()),
        "tuning": float(tuning),
        "favours_leader": favours_leader,
    }


def main() -> None:
    order = json.load(sys.stdin)
    means, trials = np.array(order["means"]), order["trials"]
    widths = _half_widths(2 * order["delta"] / (len(means) - 1))
    # The tuning is the pair's sample size at which the interval is tightest.
    tunings = _TUNINGS * _run(means, widths, 5_000, False, trials)["requests"]
    runs = [_run(means, widths, each, rule, trials) for each in tunings for rule in (False, True)]
    best = min(runs, key=lambda run: run["requests"])
    is_flat = best["requests"] < 1.01 * _FIRST_LOOK * len(means)  # It decides at the first look.
    if best["tuning"] in (tunings[0], tunings[-1]) and not is_flat:
        sys.exit(f"the best tuning may lie outside those that were tried: {runs}")
    print(json.dumps(best))


if __name__ == "__main__":
    main()
