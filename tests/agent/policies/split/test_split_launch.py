"""Launch decisions: each step of their proofs, and what a guardrail does to the contest."""

from itertools import product
from math import log

import numpy as np
import pytest

from meshbandit._config import Launch, Margin, Metric, PolicySettings, Scale
from meshbandit._mesh.messages import Contrast
from meshbandit._policies.split import Evidence, PeriodTime, PeriodTotals, served_rules
from meshbandit._policies.split.evidence import PairTotals
from meshbandit._policies.split.evidence.bets import bets_for
from meshbandit._stats import Moments, Regression, Residuals

GOAL = Metric("goal", "goal", Scale())
ERRORS = Metric("errors", "errors", Scale(minimize=True), margin=Margin(0.01))
GUARDED = Launch((GOAL, ERRORS), control=0)


def begin(arms, launch=GUARDED, scale=GOAL.scale, **settings):
    return Evidence.begin(arms, served_rules(PolicySettings(**settings), arms, launch, scale))


def expected(evidence, rates, requests):
    """The next period, in which coins give exactly what is expected of them."""
    allocation, rates = evidence.allocation(), np.array(rates)
    counts = requests * allocation.shares
    residuals = Residuals.of_binary(Moments.of(counts, counts * rates, counts * rates), rates)
    return allocation, PeriodTotals.of(allocation.shares, rates, residuals)


def with_errors(evidence, rates, requests):
    return evidence.count_metric(1, *expected(evidence, 1 - np.array(rates), requests))


def one_request(arms, arm, residual, shift=0.0):
    residuals = Residuals.zeros(arms)
    residuals.add(arm, residual, shift, 1)
    return residuals


@pytest.mark.parametrize("share", [0.5, 0.4801, 0.2, 0.001])
def test_the_knots_cost_is_never_below_the_exact_one_nor_above_the_coarse_one(share):
    bets, residuals = bets_for(2, True), np.linspace(-1, 1, 401)
    squares = Residuals.of(401, np.arange(401), residuals).squares
    costs, kept = bets.exact_costs(squares, np.full(401, 1 / share)), bets.sizes < share
    entered = residuals[:, None, None] * [[1], [-1]] * bets.sizes[kept] / share
    exact, is_mild = entered - np.log1p(entered), bets.sizes[kept] <= share / 2
    assert (costs[..., kept] >= exact * (1 - 1e-6)).all() and np.isinf(costs[..., ~kept]).all()
    assert (costs[..., kept] <= 1.02 * exact)[..., is_mild].all()
    assert (costs <= bets.costs(residuals**2, 1 / share)[:, None] * (1 + 1e-6)).all()


def test_no_request_raises_the_expected_wealth_of_any_bet_with_a_shift_and_a_side_scaled_down():
    random, bets, highest = np.random.default_rng(0), bets_for(2, True), 0
    for _ in range(60):
        shares, guesses = random.dirichlet(np.full(3, 3)), random.random(3) ** random.choice([1, 5])
        shift = random.uniform(-guesses.min(), 1 - guesses.max())
        rewards = np.column_stack([np.zeros(3), random.random(3), np.ones(3)])
        chances = random.dirichlet([1, 1, 0.3], 3)
        sides = random.permutation([1, random.choice([0, random.random(), 1])]) * [1, -1]
        wealth = 0
        for arm, outcome in product(range(3), repeat=2):
            request = one_request(3, arm, rewards[arm, outcome] - guesses[arm] - shift, shift)
            totals = PeriodTotals.of(shares, guesses, request)
            costs = totals.costs(bets, np.arange(3), shares, 2)
            luck = (totals.scores - (rewards * chances).sum(axis=1))[:2] @ sides
            factor = np.exp(bets.sizes * luck - costs[0, 0] - costs[1, 1])
            wealth += shares[arm] * chances[arm, outcome] * factor
        assert (wealth <= 1 + 1e-12).all()
        highest = max(highest, wealth[6])
    assert highest > 0.999  # The cost is no higher than it must be.


def test_many_requests_add_up_as_single_ones_do():
    random, single, sites = np.random.default_rng(0), Residuals.zeros(3), Regression.begin(2)
    arms, times = random.integers(3, size=50), random.integers(1, 4, 50)
    residuals, shifts, *features = random.uniform(-1, 1, (4, 50))
    residuals[:2], features, many = (-1, 1), np.transpose(features), Regression.begin(2)
    for row in range(50):
        single.add(arms[row], residuals[row], shifts[row], times[row])
        for _ in range(times[row]):
            sites.add(features[row], shifts[row], None)
            sites.add(features[row], residuals[row], instead_of=shifts[row])
    many.add_many(features, residuals, times)
    assert Residuals.of(3, arms, residuals, shifts, times).table == pytest.approx(single.table)
    assert many.products == pytest.approx(sites.products)


def test_a_ratio_is_outside_its_interval_just_when_a_test_rejects_it():
    random = np.random.default_rng(0)
    for mean, base, below, above in random.random((200, 4)) * [1, 1, 0.3, 0.3]:
        contrast = Contrast(1, mean, base, below, above)
        if contrast.ratio is None:
            assert base <= above
            continue
        _, low, high = contrast.ratio
        for ratio in np.geomspace(0.01, 100, 30):
            assert contrast.exceeds(ratio) == (ratio < (low or 0))
            assert contrast.falls_short_of(ratio) == (ratio > high)


@pytest.mark.parametrize(("field", "is_amount"), [*product([1, 2, 5, 64], [False, True])])
def test_the_weights_of_the_bets_add_up_to_one(field, is_amount):
    assert np.exp(bets_for(field, True, is_amount).log_parts).sum() == pytest.approx(1)


def test_with_guardrails_every_pair_across_a_cut_is_protected():
    for arms in range(2, 9):
        pairs = max(better * (arms - better) for better in range(arms))
        assert begin(arms).comparisons[0].threshold == pytest.approx(log(3 * pairs / 0.05))


def test_an_added_arm_raises_the_bound_by_more_where_there_are_guardrails():
    assert begin(3, None).with_arms(4, []).error_bound == pytest.approx(0.05 * 1.5)
    assert begin(3).with_arms(4, []).error_bound == pytest.approx(0.05 * (1.5 + 1 / 3))


def test_safety_is_judged_afresh_on_all_totals():
    evidence = with_errors(begin(2), [0.01, 0.01], 20_000)
    assert not evidence.unproven
    evidence = with_errors(evidence, [0.01, 0.024], 20_000)
    assert [*evidence.unproven] == [1] and not evidence.harmful


def test_what_an_arm_had_beaten_comes_back_when_it_proves_harmful():
    evidence = with_errors(begin(3), [0.01] * 3, 40_000)
    late = expected(evidence, [0.99, 0.99, 0.5], 10_000)
    evidence = evidence.count(*expected(evidence, [0.2, 0.2, 0.4], 5_000))
    assert evidence.winner == 2
    evidence = evidence.count_metric(1, *late)
    assert (evidence.winner, evidence.candidates, [*evidence.harmful]) == (None, [0, 1], [2])
    assert evidence.is_sound() and evidence.error_bound > 0.05


def test_periods_that_were_open_at_a_certificate_count_in_the_lifts_if_it_is_withdrawn():
    def compared(evidence):
        return evidence.measures.metrics[0].contrasts(0, 3.0)[1].requests

    evidence = with_errors(begin(3), [0.01] * 3, 40_000)
    period = expected(evidence, [0.1, 0.2, 0.4], 5_000)
    late = expected(evidence, [0.99, 0.99, 0.5], 10_000)
    certified = evidence.count(*period).count(*period)
    assert (certified.winner, compared(certified)) == (2, 5_000)
    assert compared(certified.count_metric(1, *late)) == 10_000


def test_lifts_and_exceptions_from_before_a_reopening_do_not_contradict_the_new_winner():
    evidence = begin(2, Launch((GOAL,), control=0), watch=0.05)
    period = expected(evidence, [0.4, 0.2], 100_000)
    evidence, at_a_site = evidence.count(*period), PairTotals(2).count(*period)
    assert evidence.winner == 0
    for _ in range(10):
        period = expected(evidence, [0.2, 0.4], 5_000)
        evidence, at_a_site = evidence.count(*period), at_a_site.count(*period)
    assert (evidence.winner, evidence.reopenings) == (1, 1)
    assert evidence.measures.metrics[0].contrasts(0, 3.0)[1].difference[0] == pytest.approx(0.2)
    assert evidence.exception(at_a_site, places=2) is None


def test_the_errors_of_exceptions_add_up_to_delta_however_many_arms_are_added():
    errors = {}

    class Asked(PairTotals, frozen=True):
        def contrasts(self, base, threshold, is_amount):
            errors.update(
                {(arm, base): np.exp(-threshold(arm)) for arm in range(12) if arm != base}
            )
            return {}

    for leader in range(12):
        evidence = begin(12, Launch((GOAL,)))
        evidence = evidence.count(*expected(evidence, 0.5 + 0.1 * np.eye(12)[leader], 100))
        evidence.exception(Asked(3), places=1)
    first = sum(error for pair, error in errors.items() if max(pair) < 3)
    assert (first, sum(errors.values())) == pytest.approx((0.05, 0.05 * (1 + 9 / 10)))


def test_the_bench_does_not_lose_the_bets_that_a_certificate_needs():
    """One visitor in 50 gives a hundredth of the range, so only large bets win in time."""
    evidence = begin(2, None, Scale(0, 100), min_duration=7)
    for _ in range(7):
        allocation, means = evidence.allocation(), np.array([0.0002, 0.0008])
        times = 4_000 * np.outer([0.98, 0.02], allocation.shares).ravel()
        residuals = np.outer([-1, 49], means).ravel()
        summed = Residuals.of(2, np.arange(4) % 2, residuals, 0.0, times)
        totals = PeriodTotals.of(allocation.shares, means, summed)
        evidence = evidence.count(allocation, totals, PeriodTime(1))
    assert evidence.winner == 1
