"""The minimum duration, the bench and the watch, on the evidence alone."""

import numpy as np
import pytest

from benchmarks.split import traffic
from meshbandit._policies.split.evidence.contest import Rules
from meshbandit._policies.split.evidence.duration import Traffic
from meshbandit._policies.split.evidence.evidence import Evidence
from meshbandit._policies.split.evidence.period import PeriodTime
from meshbandit._policies.split.live.messages import PeriodHeader, SharedState
from meshbandit._policies.split.live.root import with_totals
from meshbandit_lab import simulate

HOUR, DAY, WEEK = 3_600, 86_400, 604_800
RULES = Rules(delta=0.05, min_duration=WEEK)


def days_spent(hourly):
    seen = Traffic.begin(WEEK)
    for requests in hourly:
        seen = seen.after(requests, HOUR)
    return seen.spent(WEEK) / DAY


@pytest.mark.parametrize(
    ("hourly", "days"),
    [
        ([100] * 168, 7),
        ([1] + [0] * 200 + [100] * 24, 1),  # A test request.
        ([100] * 24 + [0] * 144 + [100] * 24, 3),  # Of an idle stretch, one night counts.
        ([50] * 168 + [5_000] * 3, 1 / 8),  # A week at a hundredth of the traffic.
        (([100] * 9 + [0] * 15) * 7 + [100] * 3, 7 + 1 / 8),  # Office hours.
        ([100] * 84 + [3_000] + [100] * 83, 7),  # A burst.
        ([100] * 2_000, 2_000 / 24),
    ],
)
def test_only_real_traffic_spends_the_minimum(hourly, days):
    assert days_spent(hourly) == pytest.approx(days, abs=0.13)


def test_a_period_in_which_the_mesh_stalled_spends_little_of_it():
    evidence = Evidence.begin(2, RULES)
    allocation, totals = traffic.serve(
        evidence, np.array([0.1, 0.9]), 500, np.random.default_rng(0)
    )
    header = PeriodHeader(allocation, 0.0, 8 * DAY)
    after = with_totals(SharedState(evidence, 0.0), header, totals, 1_201).evidence
    assert after.winner is None and after.holds()[0].seconds == 1_201


def hours(evidence, means_at, count, random, requests=2_000, first=0):
    for hour in range(first, first + count):
        period = traffic.serve(evidence, np.array(means_at(hour)), requests, random)
        evidence = evidence.count(*period, PeriodTime(HOUR))
    return evidence


def test_benched_arms_share_a_tenth_and_one_that_catches_up_gets_its_share_back():
    random = np.random.default_rng(0)
    evidence = hours(Evidence.begin(3, RULES), lambda hour: [0.1, 0.0, 0.0], 6, random)
    assert evidence.allocation().shares == pytest.approx([0.9, 0.05, 0.05])
    evidence = hours(evidence, lambda hour: [0.1, 0.2, 0.0], 12, random)
    assert evidence.allocation().shares[1] > 0.4 and evidence.candidates == [0, 1, 2]


def test_equal_arms_are_seldom_benched():
    random, benched = np.random.default_rng(0), 0
    for _ in range(20):
        benched += bool(
            hours(Evidence.begin(2, RULES), lambda hour: [0.1, 0.1], 24, random).bench.arms
        )
    assert benched <= 2


def test_the_watch_does_not_ring_for_a_rival_that_is_ahead_only_at_night():
    def cycle(hour):
        return [0.04, 0.1] if hour % 24 < 8 else [0.1, 0.04]

    random = np.random.default_rng(0)
    evidence = Evidence.begin(2, Rules(delta=0.05, min_duration=WEEK, watch=0.1))
    evidence = hours(evidence, cycle, 3 * 168, random, requests=20_000)
    assert (evidence.winner, evidence.reopenings) == (0, 0)
    evidence = hours(evidence, lambda hour: [0.04, 0.1], 2 * 168 + 2, random)
    assert (evidence.winner, evidence.reopenings) == (1, 1)


@pytest.mark.parametrize("settings", [{}, {"arms": 40}, {"tolerance": 0.1}])
def test_a_winners_intervals_agree_with_its_certificate(settings):
    for seed in range(5):
        results = simulate(policy="split", trials=1, seed=seed, horizon=10**6, **settings)
        summary = results["split"].summary()
        assert summary["decided"]
        assert min(gap["low"] for gap in summary["gaps"].values()) >= -summary["tolerance"]
