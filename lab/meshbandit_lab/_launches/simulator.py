"""Simulates a served experiment: the agents' own statistics, with each period drawn at once.

Traffic is steady, and a visitor's events come at once. So a site learns from a period when it
ends, while the root counts each metric only when its window has passed.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np

from meshbandit._base import limits
from meshbandit._config import Metric
from meshbandit._policies.split import (
    Allocation,
    Evidence,
    PeriodTime,
    PeriodTotals,
    Rules,
    draw_arms,
    guess,
)
from meshbandit._stats import Floats, Integers, LeftOut, Moments, Regression, Residuals
from meshbandit_lab._launches.visitors import Visitors

DAY_SECONDS = 86_400
_SEEN = 256  # The visitors of a period from whom sites learn their covariates' usual sizes.


@dataclass(frozen=True)
class SimulatedExperiment:
    """``metrics`` are those of the rules' launch, if they have one. No window means no wait."""

    rules: Rules
    metrics: Sequence[Metric]
    visitors: Visitors
    per_day: float = DAY_SECONDS
    first_period: int = 100  # In requests, as is the next.
    most_requests: int = limits.HORIZON
    growth: float = 0.05  # A period's length as a share of the run so far.
    quick_until: int = 0  # Up to so many requests, each period is thrice the run so far.
    change: tuple[int, Visitors] | None = None  # Who comes instead, after so many requests.

    def requests_in(self, seconds: float) -> int:
        return ceil(seconds * self.per_day / DAY_SECONDS)

    def period_end(self, served: int) -> int:
        """One period ends with the minimum duration, as real ones are short by then."""
        growth = 3 if 4 * served <= self.quick_until else self.growth
        end = served + ceil(growth * served) if served else self.first_period
        minimum = self.requests_in(self.rules.min_duration)
        return min(end, self.most_requests, minimum if served < minimum else end)

    def run(self, random: np.random.Generator) -> Iterator[Evidence]:
        """The evidence after each count, up to a certificate or the last request."""
        evidence, served = Evidence.begin(self.visitors.arms, self.rules), 0
        (aside,) = random.spawn(1)  # The same visitors come with covariates as without.
        sites = [_Sites(metric, self.visitors) for metric in self.metrics]
        waiting: list[deque[_Period]] = [deque() for _ in sites]
        while served < self.most_requests:
            end, allocation = self.period_end(served), evidence.allocation()
            is_changed = self.change is not None and served >= self.change[0]
            visitors = self.change[1] if self.change and is_changed else self.visitors
            drawn = _Drawn(visitors, *visitors.draw(end - served, allocation.shares, random))
            time = PeriodTime((end - served) * DAY_SECONDS / self.per_day)
            for place, own in enumerate(sites):
                totals = own.serve(place, drawn, allocation.shares, evidence, aside)
                due = end + self.requests_in(own.metric.window or 0)
                waiting[place].append(_Period(due, allocation, totals, time))
            served = end
            for place, periods in enumerate(waiting):
                while periods and (periods[0].due <= served or served == self.most_requests):
                    evidence = periods.popleft().counted_in(evidence, place)
                    yield evidence
                    if evidence.winner is not None:
                        return

    def outcome(self, random: np.random.Generator) -> Evidence:
        return deque(self.run(random), maxlen=1)[0]


class _Period(NamedTuple):
    """One metric's totals. They are ``due`` when so many requests have been served."""

    due: int
    allocation: Allocation
    totals: PeriodTotals
    time: PeriodTime

    def counted_in(self, evidence: Evidence, metric: int) -> Evidence:
        if metric:
            return evidence.count_metric(metric, self.allocation, self.totals)
        return evidence.count(self.allocation, self.totals, self.time)


class _Drawn(NamedTuple):
    """A period's requests, with a row for all that are alike."""

    visitors: Visitors
    kinds: Integers
    arms: Integers
    times: Floats


class _Sites:
    """What every site knows of one metric."""

    def __init__(self, metric: Metric, visitors: Visitors) -> None:
        sites, covariates = int(visitors.sites.max()) + 1, len(visitors.covariates)
        self.metric, self._seen = metric, Moments.zeros(sites, visitors.arms)
        self._regressions = [
            Regression.begin(covariates) for _ in range(sites if covariates else 0)
        ]

    def serve(
        self,
        place: int,
        drawn: _Drawn,
        shares: Floats,
        evidence: Evidence,
        random: np.random.Generator,
    ) -> PeriodTotals:
        """The whole mesh's totals."""
        (visitors, kinds, arms, times), scale = drawn, self.metric.scale
        sites, values = visitors.sites[kinds], scale.to_unit(visitors.values[place, arms, kinds])
        rewards = values.clip(0, 1)
        means = np.full(len(shares), np.nan) if place else evidence.means()
        guesses = guess(self._seen, means, at_first=scale.to_unit(0.0))
        shifts = np.zeros(len(kinds))
        if self._regressions:
            served = guesses[:, shares > 0]
            lowest, highest = -served.min(axis=1), 1 - served.max(axis=1)
            shifts = self._shifts(drawn, rewards, random).clip(lowest[sites], highest[sites])
        residuals = rewards - guesses[sites, arms] - shifts

        def totals_of(times: Floats) -> PeriodTotals:
            mean_guesses = np.bincount(sites, times, len(guesses)) @ guesses / max(times.sum(), 1)
            summed = Residuals.of(len(shares), arms, residuals, shifts, times)
            return PeriodTotals.of(shares, mean_guesses, summed)

        cells = sites * len(shares) + arms
        counts, sums = (np.bincount(cells, each, guesses.size) for each in (times, times * rewards))
        self._seen.counts += counts.reshape(guesses.shape)
        self._seen.sums += sums.reshape(guesses.shape)
        segments = () if place else (totals_of(times * each[kinds]) for each in visitors.segments)
        left_out = LeftOut.of_excess(len(shares), arms, (values - rewards) / shares[arms], times)
        return replace(totals_of(times), left_out=left_out, segments=tuple(segments))

    def _shifts(self, drawn: _Drawn, rewards: Floats, random: np.random.Generator) -> Floats:
        """Each site predicts from its earlier periods, and then learns from this one."""
        visitors, shifts = drawn.visitors, np.zeros(len(rewards))
        sites = visitors.sites[drawn.kinds]
        for site, regression in enumerate(self._regressions):
            regression.fade()
            fit, rows = regression.fit(), np.flatnonzero(sites == site)
            covariates, times = visitors.covariates[:, drawn.kinds[rows]].T, drawn.times[rows]
            features = fit.features_of_many(covariates)
            shifts[rows] = features @ fit.slopes
            if len(rows):
                seen = draw_arms(times, random.random(min(_SEEN, round(times.sum()))))
                regression.see_many(covariates[seen])
                regression.add_many(features, rewards[rows], times)
        return shifts
