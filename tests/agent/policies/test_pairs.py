"""Tally's test on a pair of arms: the proof's claim, its error rate, and what it saves."""

import json
from functools import partial
from itertools import product
from math import log
from unittest.mock import patch

import numpy as np
import pytest
from msgspec.structs import replace
from support import DATA, ROOT, run_mesh

from meshbandit._config.policy import PolicySettings
from meshbandit._policies.tally import simulator
from meshbandit._policies.tally.pairs import PairTest
from meshbandit._policies.tally.planner import Planner, deviations_from_mean
from meshbandit._stats import Moments
from meshbandit_lab import simulate

DECIDE = "tally[goal=decide]"


def simulate_by_intervals(*scenario, **settings):
    """With the test that runs of journal format 1 keep."""
    with patch.object(simulator, "Planner", partial(simulator.Planner, test="intervals")):
        (result,) = simulate(*scenario, **settings | {"workers": 1}).values()
    return result


def every_outcome(chances, pulls):
    """An arm's totals for each way that these pulls at each site can fall, and its chance."""
    rewards = np.array(list(product((0.0, 1.0), repeat=pulls * len(chances))))
    rewards = rewards.reshape(-1, pulls, len(chances))
    earlier = np.cumsum(rewards, axis=1) - rewards
    earlier = Moments.of(np.arange(pulls)[:, None], earlier, earlier)
    deviations = deviations_from_mean(Moments.of(1, rewards, rewards), earlier)
    count = np.full(len(rewards), rewards[0].size, float)
    chance = np.where(rewards, chances, 1 - np.array(chances)).prod(axis=(1, 2))
    return np.array([count, rewards.sum(axis=(1, 2)), deviations.sum(axis=(1, 2))]), chance


@pytest.mark.parametrize("pulls", [(1, 1), (2, 2), (3, 1), (2, 3)])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([0.5, 0.5], [0.5, 0.5]),
        ([0.0, 1.0], [0.9, 0.1]),
        ([0.01, 0.03], [0.04, 0.0]),
        ([0.99, 0.95], [1.0, 0.99]),
        ([0.7, 0.9], [0.2, 0.3]),
    ],
)
def test_at_the_true_difference_the_expected_wealth_is_at_most_one(first, second, pulls):
    (high, one), (low, other) = every_outcome(first, pulls[0]), every_outcome(second, pulls[1])
    rows, columns = np.divmod(np.arange(len(one) * len(other)), len(other))
    arms = Moments(*high[:, rows]), Moments(*low[:, columns])
    for uses_deviations in (True, False):
        test = PairTest(equal_counts=pulls[0] == pulls[1], uses_deviations=uses_deviations)
        wealth = np.exp(test.log_wealth(*arms, np.mean(second) - np.mean(first)))
        assert wealth @ (one[rows] * other[columns]) <= 1 + 1e-12


def dropped_on_a_tie(goal, chances, arms):
    """By arm, the share of trials that drop it, with δ = 0.4. ``chances`` is by site."""
    trials, random = 300, np.random.default_rng(0)
    settings = PolicySettings("tally", goal=goal, delta=0.4)
    planner = Planner(len(chances), arms, settings, shape=(trials,), is_live=True)
    seen, means = Moments.zeros(len(chances), trials, arms), np.array(chances)[:, None, None]
    for batch in range(1, 50):
        plan = planner.plan
        drawn = random.binomial(plan, means).astype(float)
        deviations = deviations_from_mean(rewards := Moments.of(plan, drawn, drawn), seen)
        planner.absorb(drawn.sum(axis=0), deviations.sum(axis=0), np.zeros_like(plan), batch)
        seen += rewards
    return (planner.left_at > 0).mean(axis=0)


@pytest.mark.parametrize("goal", ["decide", "reward"])
@pytest.mark.parametrize("chances", [[0.5, 0.5], [0.0, 1.0, 0.5], [0.004, 0.0], [0.99] * 4])
def test_one_of_two_equal_arms_is_dropped_within_its_half_of_delta(goal, chances):
    # Errors do happen at this δ, so the count can see them.
    assert 0 < dropped_on_a_tie(goal, chances, arms=2).max() <= 0.2


def test_duels_drop_a_given_one_of_many_equal_arms_within_delta():
    assert 0.02 < dropped_on_a_tie("decide", [0.1, 0.7], arms=8).max() <= 0.4


def test_a_planner_that_was_stored_without_duels_goes_on_testing_pairs():
    def slots(is_older):
        planner = Planner(2, 6, PolicySettings("tally", goal="decide"))
        while not planner.is_over:
            if planner.counts[0] >= 20 and is_older:
                planner.restore(replace(planner.snapshot(), duels=None))
            sums = 2 * planner.plan * np.array([0.4] * 5 + [0.5])
            planner.absorb(sums, planner.plan / 2, np.zeros(6, int), int(planner.counts.sum()))
        assert planner.leader == 5 and (planner.snapshot().duels is None) == is_older
        return planner.decided_at

    assert 1.1 < slots(is_older=True) / slots(is_older=False) < 1.5


def test_stakes_that_do_not_cancel_the_common_level_win_nothing():
    """The first arm has twice the successes, but only because it has twice the samples."""
    high, low = (Moments(*np.array([[n], [0.9 * n], [0.09 * n]])) for n in (2e6, 1e6))
    for equal_counts in (True, False):
        assert PairTest(equal_counts=equal_counts, uses_deviations=True).log_wealth(high, low) < 0


def test_a_lead_is_found_at_any_ratio_of_the_counts():
    ratios = np.geomspace(1e-4, 1e4, 41)
    counts = 1e4 * np.maximum(ratios, 1), 1e4 / np.minimum(ratios, 1)
    arms = (Moments(n, mean * n, 0.25 * n) for n, mean in zip(counts, (0.52, 0.48), strict=True))
    assert (PairTest(equal_counts=False, uses_deviations=True).log_wealth(*arms) > log(200)).all()


@pytest.mark.parametrize(
    "case",
    [
        {"means": DATA / "ten-arms.csv"},
        {"means": DATA / "ring32.csv", "topology": "ring:2"},
        {"means": [[0.6, 0.4], [0.45, 0.55]]},
        {"means": [[0.002, 0.001, 0.0005]] * 4},
        {"means": [[0.99, 0.97, 0.95, 0.98]] * 4},
    ],
    ids=["ten-arms", "ring32", "two sites", "near 0", "near 1"],
)
def test_it_certifies_in_little_more_than_half_the_slots_of_separate_intervals(case):
    settings = {"policy": DECIDE, "horizon": 10**7, "trials": 60, "workers": 1}
    pairs = simulate(**settings, **case)[DECIDE]
    intervals = simulate_by_intervals(**settings, **case)
    assert pairs.decided_at.mean() <= 0.55 * intervals.decided_at.mean()
    assert pairs.wrong.mean() <= 0.05


@pytest.mark.parametrize("topology", ["ring:2", "complete"])
def test_the_sharper_test_changes_no_pull_of_a_run_for_reward(topology):
    settings = {"means": DATA / "ring32.csv", "topology": topology, "trials": 10, "workers": 1}
    pairs = simulate(policy="tally", **settings)["tally"]
    intervals = simulate_by_intervals(policy="tally", **settings)
    assert np.array_equal(pairs.regret, intervals.regret)
    assert np.array_equal(pairs.messages, intervals.messages)


@pytest.mark.parametrize("goal", ["decide", "reward"])
def test_a_tolerance_accepts_a_near_tie_and_not_an_arm_beyond_it(goal):
    settings = {"goal": goal, "tolerance": 0.05, "horizon": 10**7, "trials": 100, "workers": 1}
    (result,) = simulate(means=[[0.5, 0.499, 0.449]] * 3, policy="tally", **settings).values()
    assert not np.isnan(result.decided_at).any()
    assert result.wrong.mean() <= 0.05 and set(result.best_arm.tolist()) >= {0, 1}


def test_separate_intervals_repeat_a_result_of_the_release():
    folder = ROOT / "tests/samples/1/simulate"
    _, stored = json.loads((folder / "summary.json").read_text())["results"]
    again = simulate_by_intervals(folder / "scenario.toml", policy="tally")
    for key in ("decided_trials", "decided_at", "regret"):
        assert again.summary()[key] == stored[key]
    assert again.summary()["communication"].items() >= stored["communication"].items()


@pytest.mark.parametrize("policy", [DECIDE, "tally[goal=decide,tolerance=0.1]"])
async def test_sites_over_sockets_wait_as_simulated_ones_do(tmp_path, policy):
    rewards = {"rewards": DATA / "three-sites.csv", "replay": "in-order"}
    settings = {"policy": [policy], "topology": "directed-ring", "horizon": 5_000, **rewards}
    run = await run_mesh(tmp_path, **settings)
    trial = simulate(trials=1, **settings)[policy].summary()
    assert run["decided"]
    for name in ("pulls", "decided_at", "eliminated", "regret"):
        assert run[name] == trial[name], name
