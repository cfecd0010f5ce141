"""The intervals against their definitions, and the error rates that the proofs promise."""

from dataclasses import replace
from decimal import Decimal, localcontext
from math import factorial, lgamma, log

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import problem_of

from benchmarks.regret import HARD_CASES, hard_case
from meshbandit._policies.drrb.radius import make_radius
from meshbandit._policies.lockstep import batch_context
from meshbandit._stats.confidence import (
    bernoulli_interval,
    bernoulli_upper,
    bernstein_radius,
    separated,
)
from meshbandit_lab import simulate
from meshbandit_lab._simulation import job_of

units = st.one_of(st.floats(0, 1), st.sampled_from([0.0, 1.0, 1e-9, 0.5]))
counts = st.integers(0, 30).map(lambda power: int(2.1**power))
thresholds = st.floats(0.7, 60)


def log_ratio(total, count, mean):
    mixture = lgamma(1 + total) + lgamma(1 + count - total) - lgamma(2 + count)
    return mixture - total * log(mean) - (count - total) * log(1 - mean)


@settings(max_examples=400)
@given(units, counts, thresholds)
def test_an_intervals_ends_are_where_the_ratio_reaches_the_threshold(mean, count, threshold):
    total = np.array([mean * count])
    (low,), (high,) = bernoulli_interval(total, total, count, threshold)
    assert 0 <= low <= mean + 1e-12 and mean - 1e-12 <= high <= 1
    for end in (low, high):
        if 1e-6 < end < 1 - 1e-6:
            assert log_ratio(total[0], count, end) == pytest.approx(threshold, abs=0.01)


def precise_log_gamma(x):
    """Stirling's series, less its constant ln √(2π), far enough out to be right within 1e-22."""
    shifted = Decimal(1)
    while x < 200:
        shifted, x = shifted * x, x + 1
    series = 1 / (12 * x) - 1 / (360 * x**3) + 1 / (1260 * x**5) - 1 / (1680 * x**7)
    return (x - Decimal("0.5")) * x.ln() - x + series - shifted.ln()


def test_rounding_never_moves_a_bound_inward():
    """Against arithmetic of 50 digits. The bound itself is a float, and may be off by two steps."""
    random = np.random.default_rng(0)
    counts = np.round(10 ** random.uniform(0, 15, 2_000))
    shares = random.random(len(counts)) ** random.choice([1, 10, 100], len(counts))
    totals = counts * np.where(random.random(len(counts)) < 0.5, shares, 1 - shares)
    totals[::2] = np.floor(totals[::2])
    with localcontext(prec=50):
        of_one = precise_log_gamma(Decimal(1))
        exact = Decimal(factorial(20)).ln()
        assert abs(precise_log_gamma(Decimal(21)) - of_one - exact) < 1e-22
        for total, count in zip(totals, counts, strict=True):
            threshold = random.uniform(0.7, 60)
            (upper,) = bernoulli_upper(np.array([total]), count, threshold)
            mean = Decimal(upper + 2 * np.spacing(upper))
            if mean < 1:
                wins, losses = Decimal(total), Decimal(count) - Decimal(total)
                mixture = precise_log_gamma(1 + wins) + precise_log_gamma(1 + losses)
                mixture -= precise_log_gamma(2 + wins + losses) + of_one
                ratio = mixture - wins * mean.ln() - losses * (1 - mean).ln()
                assert ratio >= threshold and mean > wins / (wins + losses), (total, count)


@settings(max_examples=100)
@given(units, counts, thresholds)
def test_the_quick_screen_never_changes_the_elimination_test(top, count, threshold):
    means, tops = np.linspace(0, 1, 400) ** 2 * top, np.full(400, top)
    low, high = bernoulli_interval(tops * count, means * count, count, threshold)
    assert (separated(means, np.array([top]), count, threshold) == (high < low)).all()


SITES = {
    "alike": ([0.5] * 4, 1.0),
    "at the extremes": ([0, 0, 1, 0.5], 1.0),
    "rare large rewards": ([0.005] * 4, 1.0),
    "quiet": ([0.3, 0.6], 0.05),
}


@pytest.mark.parametrize("case", SITES)
def test_each_interval_covers_the_mean_at_all_times_with_the_promised_chance(case):
    (chances, size), error, trials, steps = SITES[case], 0.2, 500, 300
    rewards = size * (np.random.default_rng(0).random((steps, trials, len(chances))) < chances)
    own, taken = np.cumsum(rewards, axis=0), np.arange(1, steps + 1)[:, None]
    centres = np.concatenate([np.full_like(rewards[:1], 0.5), (own / taken[..., None])[:-1]])
    deviations = np.cumsum((rewards - centres) ** 2, axis=0).sum(axis=-1)
    totals, count, truth = own.sum(axis=-1), taken * float(len(chances)), size * np.mean(chances)
    low, high = bernoulli_interval(totals, totals, count, log(1 / error))
    radius = bernstein_radius(deviations, count, log(1 / error))
    assert ((low > truth) | (high < truth)).any(axis=0).mean() <= error
    assert (abs(totals / count - truth) > radius).any(axis=0).mean() <= error
    # The same check fails an interval that is not valid at all times, so it has teeth.
    plain = 1.28 * np.sqrt(rewards.var(axis=0).sum(axis=-1) / len(chances) / count)
    assert (abs(totals / count - truth) > plain).any(axis=0).mean() > error


@pytest.mark.parametrize("case", HARD_CASES)
def test_tally_certifies_a_wrong_arm_less_often_than_delta(tmp_path, case):
    settings = {"policy": "tally[goal=decide]", "delta": 0.2, "horizon": 10**9, "trials": 40}
    (result,) = simulate(**settings, **hard_case(tmp_path, case)).values()
    assert not np.isnan(result.decided_at).any()
    assert result.wrong.mean() <= 0.2


@pytest.mark.parametrize("policy", ["drrb[radius=tight]", "tally[goal=decide]", "tally"])
def test_tied_arms_are_told_apart_less_often_than_delta(policy):
    (result,) = simulate(
        agents=4, arms=2, gap=0, policy=policy, delta=0.2, horizon=2_000, trials=500
    ).values()
    assert (~np.isnan(result.decided_at)).mean() <= 0.2


def test_without_a_horizon_delta_falls_with_the_square_of_the_slot():
    problem = problem_of()
    job = job_of(problem, problem.policies["drrb"])
    context = batch_context(job, np.arange(1))
    fixed = make_radius(context, job.policy, 0, 1)
    endless = make_radius(replace(context, horizon=None), job.policy, 0, 1)
    assert endless.radius(50, job.horizon) == pytest.approx(fixed.radius(50, 0))
    assert endless.radius(50, 500) < fixed.radius(50, 500)
    first = next(n for n in range(1, 999) if endless.radius(n, job.arms * n) < 0.5)
    summed = job.arms * (1 / (job.arms * first + 2.0 * np.arange(10**6)) ** 2).sum()
    assert summed <= endless.error_bound() < 1.2 * summed
