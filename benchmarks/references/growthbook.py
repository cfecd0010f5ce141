"""GrowthBook's sequential test as a peer of split. It runs in an environment with gbstats 0.8.0.

It reads the global means, δ and the number of trials as JSON, and prints the mean requests that it
needs at its best tuning. It sees all data at once, splits them equally, and looks as often as
split does. It decides when the leader's interval against every other arm is above zero.

The level of each test is 2δ/(K − 1). That is Bonferroni's correction, doubled in the peer's favour
because its test is two-sided and only one side can give a wrong answer.
"""

import json
import sys
from typing import Any

import numpy as np

_FIRST_LOOK, _GROWTH = 50, 1.05  # Requests of each arm. The test is asymptotic, so it needs some.
_LOOKS = 350


def _is_decided(wins: Any, count: int, config: Any) -> bool:
    from gbstats.frequentist.tests import SequentialTwoSidedTTest
    from gbstats.models.statistics import ProportionStatistic

    leader, *others = (ProportionStatistic(n=count, sum=float(each)) for each in -np.sort(-wins))
    return all(
        SequentialTwoSidedTTest(other, leader, config).compute_result().ci[0] > 0
        for other in others
    )


def _run(means: Any, alpha: float, tuning: float, trials: int) -> dict[str, float]:
    from gbstats.frequentist.tests import SequentialConfig

    config = SequentialConfig(
        alpha=alpha, difference_type="absolute", sequential_tuning_parameter=tuning
    )
    counts = np.round(_FIRST_LOOK * _GROWTH ** np.arange(_LOOKS)).astype(np.int64)
    requests, wrong = [], 0
    for trial in range(trials):
        steps = np.diff(counts, prepend=0)[:, None]
        wins = np.random.default_rng(trial).binomial(steps, means).cumsum(axis=0)
        # To save time, skip the looks at which even a fixed test at 2 sigma would not decide.
        second, first = np.sort(wins, axis=1)[:, -2:].T / counts
        spread = first * (1 - first) + second * (1 - second)
        looks = np.flatnonzero((first - second) ** 2 * counts > 4 * spread)
        look = next(look for look in looks if _is_decided(wins[look], int(counts[look]), config))
        requests.append(int(counts[look]) * len(means))
        wrong += int(wins[look].argmax() != means.argmax())
    return {"tuning": tuning, "requests": float(np.mean(requests)), "wrong": wrong}


def main() -> None:
    order = json.load(sys.stdin)
    means, trials = np.array(order["means"]), order["trials"]
    alpha = 2 * order["delta"] / (len(means) - 1)
    # The tuning is the pair's sample size at which the interval is tightest. Try far around that.
    usual = 2 * _run(means, alpha, 5_000, trials)["requests"] / len(means)
    runs = [_run(means, alpha, usual * 2.0**power, trials) for power in range(-4, 3)]
    best = min(runs, key=lambda run: run["requests"])
    if best in (runs[0], runs[-1]):
        sys.exit(f"the best tuning may lie outside those that were tried: {runs}")
    print(json.dumps(best))


if __name__ == "__main__":
    main()
