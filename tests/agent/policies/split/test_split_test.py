"""Split's test: each step of its proof, and each shortcut that would break it."""

from itertools import product
from math import log

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.split import errors, traffic
from meshbandit._policies.split.evidence.bets import bets_for
from meshbandit._policies.split.evidence.contest import Rules
from meshbandit._policies.split.evidence.evidence import Evidence
from meshbandit._policies.split.evidence.packing import pack
from meshbandit._policies.split.evidence.period import (
    Allocation,
    PeriodTime,
    PeriodTotals,
    site_totals,
)
from meshbandit._stats import Moments
from meshbandit_lab import simulate

RULES = Rules(delta=0.05)


def expected(means, shares, requests, **more):
    """A period in which coins give exactly what is expected of them."""
    means, shares = np.array(means), np.array(shares)
    squares = requests * shares * means * (1 - means)
    return Allocation(pack(shares), stage=1), PeriodTotals(
        requests, requests * means, squares, **more
    )


def test_no_request_raises_the_expected_wealth_of_any_bet():
    random, bets = np.random.default_rng(0), bets_for(3)
    for _ in range(100):
        means, guesses = random.random((2, 3)) ** random.choice([1, 5], (2, 1))
        shares, wealth = random.dirichlet(np.ones(3)), 0
        for arm, reward in product(range(3), (0.0, 1.0)):
            drawn = np.eye(3)[arm]
            totals = site_totals(shares, guesses, Moments.of(drawn, drawn * reward, drawn * reward))
            costs = bets.costs(totals.squares, 1 / shares)
            excess = (totals.scores - means) @ [1, -1, 0]
            chance = shares[arm] * (means[arm] if reward else 1 - means[arm])
            wealth += chance * np.exp(bets_for(2).sizes * excess - costs[0] - costs[1])
        assert (wealth <= 1 + 1e-12).all()


@pytest.mark.parametrize("arms", [2, 10])
def test_an_arm_is_dropped_just_when_its_interval_clears_zero(arms):
    shares, squares = np.full(arms, 1 / arms), np.full(arms, 300.0)

    def after(lead):
        totals = PeriodTotals(10_000, 5_000 - lead * np.eye(arms)[1], squares)
        return Evidence.begin(arms, RULES).count(Allocation(pack(shares), stage=1), totals)

    def log_wealth(lead):
        stakes = bets_for(2).sizes * arms
        kept = stakes < 1
        costs = 2 * 300 * (-np.log(1 - stakes[kept]) - stakes[kept])
        parts = np.exp(bets_for(arms).log_parts)
        assert parts.sum() == pytest.approx(1)
        return log(parts[kept] @ np.exp(bets_for(2).sizes[kept] * lead - costs))

    least = next(lead for lead in range(5_000) if log_wealth(lead) >= log((arms - 1) / 0.05))
    assert (1 in after(least).dropped, 1 in after(least - 1).dropped) == (True, False)
    margin = 10_000 * after(0).gaps()[1].high
    assert log_wealth(margin) == pytest.approx(log((arms - 1) / 0.05), abs=1e-3)
    assert after(least).gaps()[1].low >= 0 > after(least - 1).gaps()[1].low


def test_an_arm_that_is_always_ahead_overall_stays_though_it_gained_while_a_share_was_small():
    evidence = Evidence.begin(2, Rules(delta=0.05, min_duration=2))
    evidence = evidence.count(*expected([0.6, 0.4], [0.999, 0.001], 100_000), PeriodTime(1))
    for _ in range(19):
        evidence = evidence.count(*expected([0.4, 0.6], [0.5, 0.5], 5_000), PeriodTime(1))
        assert 0 not in evidence.dropped


def test_a_bet_as_large_as_a_share_stays_lost():
    quiet, decisive = expected([0, 0], [0.9995, 0.0005], 1), expected([1, 0], [0.5, 0.5], 500)
    assert Evidence.begin(2, RULES).count(*decisive).winner == 0
    assert Evidence.begin(2, RULES).count(*quiet).count(*decisive).winner is None


@pytest.mark.parametrize("rounding", ["slack", "imbalance"])
def test_a_lead_that_rounding_could_explain_drops_nothing(rounding):
    start = Evidence.begin(2, RULES)
    assert start.count(*expected([1, 0], [0.5, 0.5], 500, **{rounding: 500})).winner is None
    assert start.count(*expected([1, 0], [0.5, 0.5], 500, **{rounding: 400})).winner == 0


def test_rounding_is_charged_at_both_ends_of_each_stretch_of_periods():
    def after(comparison, earlier, imbalance, is_decided=False):
        allocation, totals = expected([0.5, 0.5], [0.5, 0.5], 10, imbalance=imbalance)
        return comparison.count(
            replace(allocation, is_decided=is_decided), totals, PeriodTime(), 0, earlier
        )

    first = after(after(Evidence.begin(2, RULES).comparisons[0], 0, 1), 1, 2)
    resumed = after(after(first, 2, 2, is_decided=True), 2, 4)
    assert [each.slack + each.imbalance for each in (first, resumed)] == [2, 2 + 2 + 4]


def test_sites_that_disagree_do_not_break_a_tie():
    """Dealing the requests to the sites at random would drop the arm in a third of the trials."""
    settings = {"means": [[1, 0], [0, 1]], "horizon": 150, "trials": 25, "workers": 1}
    result = simulate(policy="split", **settings)["split"]
    assert np.isfinite(result.eliminated_at).sum() <= 2
    assert (result.pulls.sum(axis=2) == 150).all()


@pytest.mark.parametrize("situation", errors.TIES)
def test_a_tied_arm_is_seldom_dropped_and_intervals_seldom_miss(situation):
    """The benchmark ``split-validity`` does the same with 2,000 trials."""
    random, rules = np.random.default_rng(0), Rules(delta=0.2)
    runs = [list(errors.TIES[situation](rules, random)) for _ in range(15)]
    assert (np.sum([errors.mistakes(run) for run in runs], axis=0) <= 4).all()
    assert np.median([run[-1].requests for run in runs]) > 1_000


def test_mistakes_are_noticed_where_the_arms_do_not_tie():
    run = traffic.contest(traffic.steady([0.2, 0.8]), RULES, 1_000, np.random.default_rng(0))
    assert errors.mistakes(run) == (True, True)


def test_nothing_is_dropped_before_the_least_duration():
    evidence = Evidence.begin(2, Rules(delta=0.05, min_duration=3_600, tolerance=0.1))
    for _ in range(6):
        assert evidence.winner is None and not evidence.dropped
        evidence = evidence.count(*expected([0.9, 0.1], [0.5, 0.5], 1_000), PeriodTime(600))
    assert (evidence.winner, evidence.requests_to_decision) == (0, 6_000)


def test_a_tolerance_ends_a_tie_and_leaves_both_arms_as_candidates():
    tie = expected([0.5, 0.5], [0.5, 0.5], 10_000)
    assert Evidence.begin(2, RULES).count(*tie).winner is None
    assert Evidence.begin(2, Rules(delta=0.05, tolerance=0.01)).count(*tie).winner is None
    evidence = Evidence.begin(2, Rules(delta=0.05, tolerance=0.05)).count(*tie)
    assert (evidence.winner, evidence.candidates) == (0, [0, 1])
    assert evidence.allocation().shares.tolist() == [1, 0]


def test_a_dropped_arms_gap_stays_while_the_level_of_the_rewards_moves():
    evidence = Evidence.begin(3, RULES).count(*expected([0.8, 0.8, 0.6], [1 / 3] * 3, 3_000))
    gap = evidence.gaps()[2]
    evidence = evidence.count(*expected([0.3, 0.3, 0], [0.5, 0.5, 0], 12_000))
    assert evidence.gaps()[2] == gap and gap.low < 0.2 < gap.high
    assert evidence.means() == pytest.approx([0.4, 0.4, 0.2])


def test_a_close_rival_gets_more_than_a_distant_one_and_the_leader_most():
    evidence = Evidence.begin(3, Rules(delta=0.05, min_duration=1))
    assert evidence.allocation().shares == pytest.approx(np.array([2**0.5, 1, 1]) / (2 + 2**0.5))
    shares = evidence.count(*expected([0.1, 0.5, 0.49], [1 / 3] * 3, 3_000)).allocation().shares
    assert shares[1] > shares[2] > 3 * shares[0] > 0.1


def test_with_many_arms_later_totals_win_back_the_bets_that_small_shares_lost():
    means = np.array([0.6, 0.55, *np.linspace(0.05, 0.3, 198)])
    *_, evidence = traffic.contest(traffic.steady(means), RULES, 10**7, np.random.default_rng(0))
    assert evidence.winner == 0 and evidence.requests < 50_000  # Without them, about 80,000.


class TestWatching:
    def test_the_other_arms_share_the_watched_traffic(self):
        evidence = traffic.certified(1, 3, Rules(delta=0.05, watch=0.05))
        assert evidence.allocation().shares == pytest.approx([0.025, 0.95, 0.025])

    def test_an_arm_that_overtakes_the_winner_reopens_the_contest_and_wins_it(self):
        random, means = np.random.default_rng(0), np.array([0.5, 0.6, 0.1])
        evidence = traffic.certified(0, 3, Rules(delta=0.05, watch=0.05))
        for _ in range(40):
            evidence = evidence.count(*traffic.serve(evidence, means, 2_000, random))
        assert (evidence.winner, evidence.reopenings, evidence.error_bound) == (1, 1, 0.1)

    @pytest.mark.parametrize(("tolerance", "rings"), [(0.1, False), (0.02, True)])
    def test_a_rival_within_the_tolerance_raises_no_alarm(self, tolerance, rings):
        evidence = traffic.certified(0, 2, Rules(delta=0.05, watch=0.05, tolerance=tolerance))
        means, random = np.array([0.5, 0.58]), np.random.default_rng(0)
        assert bool(traffic.requests_to_alarm(evidence, means, 20_000, 30, random)) == rings

    def test_a_tied_rival_seldom_raises_an_alarm(self):
        evidence = traffic.certified(0, 2, Rules(delta=0.2, watch=0.1))
        means, random = np.full(2, 0.5), np.random.default_rng(0)
        alarms = [traffic.requests_to_alarm(evidence, means, 500, 50, random) for _ in range(30)]
        assert sum(alarm is not None for alarm in alarms) <= 6

    def test_periods_planned_under_the_watch_stay_out_of_the_new_contest(self):
        evidence = traffic.certified(0, 2, Rules(delta=0.05, watch=0.05))
        period = traffic.serve(evidence, np.array([0.1, 0.9]), 20_000, np.random.default_rng(0))
        reopened = evidence.count(*period).count(*period)
        assert (reopened.winner, reopened.reopenings, reopened.dropped) == (None, 1, {})
        assert reopened.requests == evidence.requests + 40_000
