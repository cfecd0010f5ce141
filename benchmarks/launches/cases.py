"""The experiments that these benchmarks and their tests simulate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from meshbandit._config import Launch, Margin, Metric, PolicySettings, Scale, Segment
from meshbandit._policies.split import Evidence, served_rules
from meshbandit._stats import Floats
from meshbandit_lab._launches import SimulatedExperiment, Visitors

DELTA = 0.05
RATE = Metric("rate", "rate", Scale())
ERRORS = Metric("errors", "errors", Scale(minimize=True), margin=Margin(0.005))


def amount(high: float, low: float = 0.0, *, minimize: bool = False) -> Metric:
    return Metric("amount", "amount", Scale(low, high, minimize))


def experiment(
    visitors: Visitors, metrics: Sequence[Metric] = (RATE,), min_duration: float = 0, **more: Any
) -> SimulatedExperiment:
    """With the rules that an agent would have. The first arm is the control, if one is needed."""
    segments = tuple(Segment("group", str(each)) for each in range(len(visitors.segments)))
    launch = Launch((*metrics,), 0, (), segments) if len(metrics) > 1 or segments else None
    settings = PolicySettings("split", delta=DELTA, min_duration=min_duration)
    rules = served_rules(settings, visitors.arms, launch, metrics[0].scale)
    return SimulatedExperiment(rules, metrics, visitors, **more)


def outcomes(case: SimulatedExperiment, trials: int) -> list[Evidence]:
    return [case.outcome(np.random.default_rng([1, trial])) for trial in range(trials)]


def requests_of(results: Sequence[Evidence]) -> Floats:
    return np.array([each.requests for each in results], float)


def guarded(errors_of_the_best: float, **more: Any) -> SimulatedExperiment:
    """The third arm sells best, and the second next best. All others have 1% errors."""
    rates = [0.040, 0.046, 0.052, 0.041], [0.01, 0.01, errors_of_the_best, 0.01]
    return experiment(Visitors.of_rates(*rates), (RATE, ERRORS), **more)


def shoppers(
    factors: Sequence[float], buying: float = 0.2, price: float = 40.0, seed: int = 0
) -> Visitors:
    """Skewed spend, times a factor for each arm. The covariate is spend in an earlier time."""
    random = np.random.default_rng(seed)
    keenness = random.gamma(0.7, 1 / 0.7, 400)
    orders = random.poisson(buying * keenness, (2, 400))
    before, spend = orders * price * keenness**0.5 * random.lognormal(0, 0.4, (2, 400))
    return Visitors.of([np.outer(factors, spend)], covariates=before)
