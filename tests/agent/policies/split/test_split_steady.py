"""Split's test for steady means: the proof's steps, its error rate, and where it is used."""

from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace
from support import DATA

from benchmarks.split import errors, traffic
from meshbandit._policies.split.evidence import (
    Allocation,
    Evidence,
    PeriodTotals,
    Rules,
    comparison,
)
from meshbandit._policies.split.evidence.duels import Duels
from meshbandit._policies.split.evidence.packing import pack, unpack
from meshbandit._policies.split.schedule import balanced, deal, period_totals
from meshbandit._stats import Moments
from meshbandit_lab import simulate


def split(**settings):
    return simulate(**{"policy": "split", "trials": 1, "workers": 1, **settings})["split"]


@pytest.mark.parametrize("is_exact", [True, False])
def test_no_request_raises_the_expected_wealth_against_the_best_arm(is_exact):
    """The request is one that a quiet site serves only by chance."""
    random, arms = np.random.default_rng(0), np.arange(3)
    for _ in range(40):
        means, guesses, earlier = random.random((3, 3)) ** random.choice([1, 5], (3, 1))
        means[0] = means[1:].max()
        shares, due, wealth = random.dirichlet(np.ones(3)), min(2 * random.random(), 1.0), 0
        allocation = Allocation(pack(shares), is_exact=is_exact)
        outcomes = [(np.zeros(3), 0.0, 1 - due)] + [
            (np.eye(3)[arm], reward, due * shares[arm] * abs(1 - reward - means[arm]))
            for arm, reward in product(arms, (0.0, 1.0))
        ]
        for drawn, reward, chance in outcomes:
            rewards = Moments.of(drawn, drawn * reward, drawn * reward)
            totals = period_totals(allocation, guesses, rewards, is_binary=True)
            served = np.array([0, drawn.sum()])
            totals = balanced(totals, guesses, np.array([0, due]), served, is_steady=True)
            duels = Duels.begin(3, 3.0).count(arms, shares, totals, earlier)
            wealth += chance * np.exp(unpack(duels.table).reshape(3, -1)[0])
        assert (wealth <= 1 + 1e-12).all() and wealth.max() > 0.999


def test_a_deal_at_random_gives_each_site_its_due_on_average():
    due = np.outer([3, 10], [1, 0.5, 0.01])[..., None].repeat(20_000, axis=-1)
    (requests,) = deal(due, True, np.random.default_rng(0))
    assert requests.mean(axis=-1) == pytest.approx([7, 3.5, 0.07], abs=0.01)
    assert np.ptp(requests, axis=-1).tolist() == [0, 1, 1]


@pytest.mark.parametrize("is_steady", [True, False])
def test_the_imbalance_covers_what_rounding_does_to_any_gap(is_steady):
    random = np.random.default_rng(0)
    for _ in range(300):
        rates, gaps = random.random(5) ** 3, random.choice([0, 1], 5)
        due, means = np.outer([0, random.integers(1, 50)], rates), np.eye(2)[gaps]
        (requests,) = deal(due, is_steady, random)
        totals = PeriodTotals(requests.sum(), requests @ means, np.zeros(2))
        totals = balanced(totals, means, due, np.outer([0, 1], requests), is_steady)
        bias = (totals.scores - requests.sum() * np.average(means, 0, rates)) @ [1, -1]
        assert abs(bias) <= totals.imbalance + 1e-9


@pytest.mark.parametrize("situation", errors.STEADY_TIES)
def test_a_tied_arm_is_seldom_dropped(situation):
    """The benchmark ``split-steady`` does the same with 1,000 trials."""
    random, rules = np.random.default_rng(0), replace(errors.STEADY, delta=0.2)
    runs = (errors.STEADY_TIES[situation](rules, random) for _ in range(15))
    assert sum(map(errors.drops_the_first_arm, runs)) <= 3


@pytest.mark.long
def test_the_error_rate_on_a_tie_is_within_delta():
    random = np.random.default_rng(0)
    runs = (errors.STEADY_TIES["five arms near 1"](errors.STEADY, random) for _ in range(1_000))
    assert 0 < sum(map(errors.drops_the_first_arm, runs)) <= 50


def test_quiet_sites_that_disagree_with_a_busy_one_do_not_break_a_tie(tmp_path):
    """Early periods are too short for a whole request at a quiet site."""
    result = split(**errors.uneven_tie(tmp_path), horizon=100, trials=25)
    assert np.isfinite(result.eliminated_at).sum() <= 2
    assert result.pulls.sum(axis=2)[:, 1:].mean() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(("confirmation", "misled"), [(None, range(3)), (0, range(5, 31))])
@pytest.mark.parametrize("rules", [errors.STEADY, Rules(delta=0.05, is_exact=True)])
def test_gaps_that_drift_seldom_drop_the_best_arm_so_far(monkeypatch, rules, confirmation, misled):
    """They often would, if a lost duel or a lost repeat were enough."""
    if confirmation is not None:
        monkeypatch.setattr(comparison, "CONFIRMATION", confirmation)
    random = np.random.default_rng(0)
    runs = (
        traffic.contest_with_a_late_rival(rules, random, 3_000 if rules.is_steady else 20_000)
        for _ in range(30)
    )
    assert sum(map(errors.drops_the_first_arm, runs)) in misled


def test_only_a_certificate_raises_an_interval_to_zero():
    means, random = np.array([0.7, 0.68, 0.5, 0.4, 0.3]), np.random.default_rng(0)
    *open_ones, decided = traffic.contest(traffic.steady(means), errors.STEADY, 10**6, random)
    assert any(open_ones[-1].gaps()[arm].low < 0 for arm in open_ones[-1].dropped)
    assert all(0 <= gap.low <= 0.7 - means[arm] <= gap.high for arm, gap in decided.gaps().items())


def test_evidence_with_damaged_duels_is_not_sound():
    evidence = Evidence.begin(3, errors.STEADY)
    (first,) = evidence.comparisons
    assert evidence.is_sound()
    for duels in (Duels.begin(2, 3.0), Duels(3.0, pack(np.full(48, np.nan)))):
        assert not replace(evidence, comparisons=(replace(first, duels=duels),)).is_sound()


@pytest.mark.parametrize(
    ("settings", "test"),
    [
        ({}, "steady"),
        ({"link_delay": 2}, "steady"),
        ({"tolerance": 0.01}, "drift"),
        ({"rule": "live"}, "drift"),
        ({"delay": 5}, "drift"),
        ({"traffic": 3}, "drift"),
        ({"drift": "daily[day=100,by=0.05]"}, "drift"),
        ({"drift": "daily[day=100,by=0.05]", "rule": "horizon"}, "steady"),
    ],
    ids=str,
)
def test_a_result_says_which_test_it_is_about(settings, test):
    summary = split(means=[[0.9, 0.1]] * 2, horizon=500, trials=2, **settings).summary()
    assert (summary["test"], summary["decided_trials"]) == (test, 2)


def test_it_needs_far_fewer_requests_than_the_test_for_drift():
    settings = {"means": DATA / "ten-arms.csv", "trials": 15}
    steady, drift = (split(**settings, rule=rule) for rule in ("horizon", "live"))
    assert steady.requests_to_decision.mean() < 0.8 * drift.requests_to_decision.mean()
    assert not steady.wrong.any()


def test_a_served_experiment_is_simulated_at_the_exact_cost_of_each_logged_reward(tmp_path):
    """A rare large reward costs a winner less than the worst residual of its size would."""
    cells = {"a": [1.0] * 2 + [0.01] * 98, "b": [0.01]}
    rows = [f"{site},{arm},{each}" for site in "xy" for arm in cells for each in cells[arm]]
    (tmp_path / "log.csv").write_text("\n".join(["site,arm,reward", *rows]))
    settings = {"rewards": tmp_path / "log.csv", "horizon": 3_000, "delta": 1e-30}
    exact, bound = (
        split(**settings, rule=rule).summary()["gaps"]["b"] for rule in ("live", "horizon")
    )
    assert exact["mean"] - exact["low"] < 0.95 * (bound["mean"] - bound["low"])


def test_a_site_where_another_arm_is_shown_to_be_better_is_an_exception():
    means = [[0.65, 0.5]] * 3 + [[0.3, 0.7], [0.5, 0.5]]
    summary = split(means=means, horizon=10**6).summary()
    assert (summary["best_arm"], summary["exceptions"]) == ("arm-0", {"site=site-3": "arm-1"})
