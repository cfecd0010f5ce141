"""How often a launch decision errs, where an error is likeliest."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.launches import cases
from benchmarks.launches.cases import DELTA, RATE, amount
from benchmarks.measuring import Figure
from meshbandit._config import Margin, Metric, Scale
from meshbandit._policies.split import Evidence, estimates_of
from meshbandit_lab._launches import SimulatedExperiment, Visitors

TRIALS = 2_000


class Situation(NamedTuple):
    """``errors`` names those that the evidence makes now. Each kind has the chance ``allowed``."""

    experiment: SimulatedExperiment
    errors: Callable[[Evidence], Iterator[str]]
    allowed: float = DELTA

    def erring(self, trials: int) -> Counter[str]:
        """The trials that ever made each kind of error."""
        found = Counter[str]()
        for trial in range(trials):
            looks = self.experiment.run(np.random.default_rng([2, trial]))
            found.update({error for evidence in looks for error in self.errors(evidence)})
        return found


def _trial(
    visitors: Visitors, *metrics: Metric, growth: float = 0.3, **more: Any
) -> SimulatedExperiment:
    return cases.experiment(visitors, metrics, most_requests=50_000, growth=growth, **more)


def _drops(evidence: Evidence) -> Iterator[str]:
    return (f"arm {arm} was dropped" for arm in evidence.dropped)


def _skewed_tie() -> Situation:
    """The second arm makes a tenth of the sales, at ten times the price."""
    visitors = Visitors.of([[[0, 100, 100], [0, 0, 1_000]]], [0.98, 0.018, 0.002])
    return Situation(_trial(visitors, amount(1_000)), _drops)


def _useless_covariate() -> Situation:
    """At two sites. Some of its values are missing, and some absurd."""
    visitors = Visitors.mixed([cases.shoppers([1, 1], 0.1), cases.shoppers([1, 1], 0.5)], [3, 1])
    noise = np.random.default_rng(0).standard_cauchy((1, len(visitors.chances)))
    noise[0, ::7], noise[0, ::50] = np.nan, 1e30
    return Situation(_trial(replace(visitors, covariates=noise), amount(500)), _drops)


def _changing_covariate() -> Situation:
    """It is nearly the reward itself at first, and then its opposite."""
    visitors = cases.shoppers([1, 1])
    before, after = (
        replace(visitors, covariates=sign * visitors.values[0, :1]) for sign in (1, -3)
    )
    return Situation(_trial(before, amount(500), change=(1_000, after)), _drops)


def _guarded(rates: list[float], margin: Margin, *, minimize: bool, is_harmless: bool) -> Situation:
    """The second arm sells far better, so only the guardrail is between it and a certificate."""

    def errors(evidence: Evidence) -> Iterator[str]:
        if is_harmless and evidence.harmful:
            yield "called harmful"
        if not is_harmless and 1 in evidence.present and 1 not in evidence.unproven:
            yield "called safe"

    guardrail = Metric("guardrail", "guardrail", Scale(minimize=minimize), margin=margin)
    visitors = Visitors.of_rates([0.1, 0.3], rates)
    return Situation(_trial(visitors, RATE, guardrail), errors, DELTA / 3)


def _segments() -> Situation:
    """The arms tie in each of 20 segments, so every exception is wrong."""

    def errors(evidence: Evidence) -> Iterator[str]:
        found = estimates_of(evidence).launch
        assert found is not None
        return ("an exception" for _ in found.exceptions)

    groups = [Visitors.of_rates([rate, rate]) for rate in np.linspace(0.05, 0.6, 20)]
    visitors = Visitors.mixed(groups, np.geomspace(1, 10, 20), as_segments=True)
    return Situation(_trial(visitors, RATE, first_period=400, growth=0.6), errors)


def _lifts() -> Situation:
    """Revenue that rises, a latency that falls, and revenue less refunds that falls."""
    spend = cases.shoppers([1.0], 0.5).values[0, 0].clip(0, 400)
    latency = np.random.default_rng(0).uniform(100, 900, len(spend))
    net = spend - 60 * (np.arange(len(spend)) % 10 == 0)
    factors = {"a lift": 1.2, "a minimised lift": 0.9, "a lift with refunds": 0.7}
    metrics = amount(500), amount(1_000, 50, minimize=True), amount(500, -100)
    rows = zip(factors.values(), (spend, latency, net), strict=True)
    values = [np.zeros((2, len(spend))), *(np.outer([1, factor], row) for factor, row in rows)]

    def errors(evidence: Evidence) -> Iterator[str]:
        if evidence.revision % 4 or (found := estimates_of(evidence).launch) is None:
            return  # It is enough to look when a period's four metrics are all in.
        for name, metric, contrasts in zip(factors, metrics, found.contrasts[1:], strict=True):
            if ratio := contrasts[1].in_units(metric.scale).ratio:
                _, low, high = ratio
                if low is not None and low > factors[name]:
                    yield f"{name}, low end"
                if high < factors[name]:
                    yield f"{name}, high end"

    return Situation(_trial(Visitors.of(values), RATE, *metrics, growth=0.4), errors)


SITUATIONS: dict[str, Callable[[], Situation]] = {
    "a skewed tie": _skewed_tie,
    "a useless covariate": _useless_covariate,
    "a covariate that changes its meaning": _changing_covariate,
    "harm at the margin": lambda: _guarded(
        [0.01, 0.015], Margin(0.005), minimize=True, is_harmless=False
    ),
    "harm at a margin in percent": lambda: _guarded(
        [0.1, 0.12], Margin(0.2, True), minimize=True, is_harmless=False
    ),
    "a loss at a margin in percent": lambda: _guarded(
        [0.5, 0.475], Margin(0.05, True), minimize=False, is_harmless=False
    ),
    "harm at half a margin in percent": lambda: _guarded(
        [0.1, 0.11], Margin(0.2, True), minimize=True, is_harmless=True
    ),
    "20 segments with no exception": _segments,
    "the intervals of lifts": _lifts,
}


def validity(folder: Path) -> Iterator[Figure | str]:
    for name, make in SITUATIONS.items():
        situation = make()
        found = situation.erring(TRIALS)
        most = round(situation.allowed * TRIALS)
        yield Figure(f"{name}, commonest error", [max(found.values(), default=0)], at_most=most)
        yield f"  of {TRIALS:,} trials: {dict(found)}"
