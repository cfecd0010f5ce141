"""GrowthBook's sequential test of revenue, with its CUPED. It runs where gbstats 0.8.0 is.

It reads each customer's value under both arms, any covariate, δ and the number of trials as JSON,
and prints the mean requests that it needs at its best tuning. It sees all data at once, and looks
as often as split does. Its level is 2δ, because only one of its two sides can be wrong.
"""

import json
import sys
from typing import Any

import numpy as np

_FIRST_LOOK, _GROWTH = 50, 0.05  # Requests of each arm.
_TUNINGS = (1_000 * 2.0 ** np.arange(0, 7.5, 0.5)).tolist()


def _statistic(sums: Any, has_covariate: bool) -> Any:
    from gbstats.models.statistics import RegressionAdjustedStatistic, SampleMeanStatistic

    count, values, squares, before, squares_before, products = sums.tolist()
    post = SampleMeanStatistic(n=round(count), sum=values, sum_squares=squares)
    if not has_covariate:
        return post
    pre = SampleMeanStatistic(n=post.n, sum=before, sum_squares=squares_before)
    return RegressionAdjustedStatistic(
        n=post.n, post_statistic=post, pre_statistic=pre, post_pre_sum_of_products=products, theta=0
    )


def _trial(terms: Any, has_covariate: bool, alpha: float, random: Any) -> Any:
    """For each tuning, the requests to a decision, and whether that was wrong."""
    from gbstats.frequentist.tests import SequentialConfig, SequentialTwoSidedTTest

    config = SequentialConfig(alpha=alpha, difference_type="absolute")
    sums, more = np.zeros((2, terms.shape[-1])), _FIRST_LOOK
    results: dict[float, tuple[float, bool]] = {}
    while len(results) < len(_TUNINGS):
        sums += terms[[[0], [1]], random.integers(terms.shape[1], size=(2, more))].sum(axis=1)
        more = int(np.ceil(_GROWTH * sums[0, 0]))
        test = SequentialTwoSidedTTest(*(_statistic(each, has_covariate) for each in sums), config)
        if test.variance <= 0 or abs(test.critical_value) < 2:  # No tuning decides below that.
            continue
        for tuning in set(_TUNINGS) - results.keys():
            test.sequential_tuning_parameter = tuning
            low, high = test.confidence_interval
            if low > 0 or high < 0:
                results[tuning] = 2 * sums[0, 0], high < 0
    return [results[tuning] for tuning in _TUNINGS]


def main() -> None:
    order = json.load(sys.stdin)
    values, has_covariate = np.array(order["values"]), order["covariate"] is not None
    before = np.broadcast_to(order["covariate"] or 0.0, values.shape)
    terms = np.stack([values**0, values, values**2, before, before**2, before * values], axis=-1)
    random = np.random.default_rng(0)
    trials = [
        _trial(terms, has_covariate, 2 * order["delta"], random) for _ in range(order["trials"])
    ]
    requests, wrong = np.sum(trials, axis=0).T
    best = int(requests.argmin())
    if best in (0, len(_TUNINGS) - 1):
        sys.exit(f"the best tuning may lie outside those that were tried: {requests}")
    mean = requests[best] / order["trials"]
    print(json.dumps({"requests": mean, "wrong": int(wrong[best]), "tuning": _TUNINGS[best]}))


if __name__ == "__main__":
    main()
