"""Gaussian rewards: their draws, drrb's radius for them, and the paper's lower bounds."""

from math import log, sqrt

import numpy as np
import pytest
from scipy.stats import kstest
from support import ROOT, problem_of, run_mesh

from meshbandit import InputError
from meshbandit._policies.drrb import ces
from meshbandit._serving import Rewards
from meshbandit._site.plugins import load
from meshbandit._stats import Purpose, streams
from meshbandit_lab import bounds, simulate
from meshbandit_lab._simulation import describe

GAUSSIAN = {"noise": "gaussian", "workers": 1}


def only(**settings):
    (result,) = simulate(**GAUSSIAN | settings).values()
    return result


def test_single_rewards_and_totals_are_normal():
    rewards, cells = Rewards("gaussian", np.array([0.3]), np.arange(2), 2.0), np.zeros(5_000, int)
    single = rewards.single(cells, streams(0, Purpose.REWARD, [0]), np.arange(5_000))
    assert kstest(single, "norm", (0.3, 2)).pvalue > 0.01
    drawn = rewards.totals(cells, cells, cells + 7, np.random.default_rng(0))
    sums, squares = drawn.sums, drawn.squares
    assert kstest(sums, "norm", (2.1, 2 * sqrt(7))).pvalue > 0.01
    assert kstest((squares - sums**2 / 7) / 4, "chi2", (6,)).pvalue > 0.01


def test_sigma_is_in_the_users_units():
    means = np.array([[0.2, 0.6], [0.5, 0.7]])
    unit = only(means=means, sigma=0.3, trials=2, horizon=2_000)
    scaled = only(means=100 * means, range="0:100", sigma=30, trials=2, horizon=2_000)
    assert scaled.regret == pytest.approx(100 * unit.regret)


@pytest.mark.parametrize(("topology", "sigma"), [("path", 300), ("complete", 3), ("star", 50)])
def test_an_estimate_leaves_its_radius_as_seldom_as_promised(topology, sigma):
    sites, level = 12, log(1 / 0.05)
    problem = problem_of(agents=sites, topology=topology)
    mixing = problem.mixing(problem.policies["drrb"])
    random, means = np.random.default_rng(0), (np.arange(sites) < sites / 2)[:, None]
    estimates, misses = np.zeros((sites, 2_000)), []
    for samples in range(1, 40):
        rewards = means + sigma * random.standard_normal(estimates.shape)
        estimates = ces.update(mixing.matrix @ estimates, rewards, samples)
        terms = samples, sites, mixing.lambda2, sqrt(sites)
        radii = ces.gaussian_radius(*terms, level, sigma), ces.radius(*terms, level)
        misses.append([(estimates - 0.5 > radius).mean(axis=1).max() for radius in radii])
    valid, for_bounded_rewards = np.max(misses, axis=0)
    assert valid <= 0.05 < for_bounded_rewards


def test_drrb_seldom_certifies_one_of_two_equal_arms_under_loud_noise():
    result = only(agents=3, arms=2, gap=0, sigma=20, delta=0.05, trials=400, horizon=600)
    assert (~np.isnan(result.decided_at)).mean() <= 0.05


def test_check_predicts_only_what_can_run():
    settings = {"noise": "gaussian", "arms": 3, "policy": "central"}
    (predicted,) = describe(problem_of(**settings))["predictions"]
    measured = only(**settings | {"policy": predicted["policy"]}, trials=10)
    assert predicted["decided_at"] == pytest.approx(measured.decided_at.mean(), rel=0.25)
    assert "No policy can part" in describe(problem_of(**settings, gap=0))["recommendation"]


def slope(policy, horizons, trials):
    """How regret grows with ln T, as a multiple of Theorem 4's rate and of Theorem 3's."""
    size, gaps = {"agents": 4}, [0, 0.45]
    early, late = (
        only(policy=policy, arms=2, topology="complete", horizon=horizon, trials=trials, **size)
        for horizon in horizons
    )
    assert not early.wrong.any() and not late.wrong.any()
    growth = late.regret[..., -1].mean() - early.regret[..., -1].mean()
    return [
        growth / np.diff([bound(gaps, horizon=each, **size).individual for each in horizons])[0]
        for bound in (bounds.round_robin_lower_bound, bounds.regret_lower_bound)
    ]


def test_theorem_4_holds_for_drrb_which_is_eight_times_above_it():
    assert slope("drrb", (10**4, 10**12), trials=60)[0] == pytest.approx(8, rel=0.15)


@pytest.mark.system
def test_theorem_3_holds_even_for_a_central_learner():
    of_theorem_4, of_theorem_3 = slope("central", (10**2, 10**9), trials=20)
    assert of_theorem_3 > 1 and of_theorem_4 == pytest.approx(1, rel=0.35)


@pytest.mark.parametrize(
    "policy",
    [
        "tally",
        "split",
        "drrb[radius=tight]",
        "gossip-ucb",
        "dis-ucb",
        "dpe2",
        "central[sampler=coins]",
    ],
)
def test_a_policy_that_needs_bounded_rewards_refuses(policy):
    with pytest.raises(InputError, match=r"needs bounded rewards.*plain drrb, central can take it"):
        only(policy=policy)


def test_a_users_policy_says_whether_it_takes_them():
    greedy = load(f"{ROOT}/examples/policy/greedy.py:Greedy", "--policy")
    assert only(policy=greedy, trials=1, horizon=20).regret.shape[:2] == (1, 8)
    with pytest.raises(InputError, match="does not set takes_gaussian_rewards"):
        only(policy=type("Bounded", (greedy,), {"takes_gaussian_rewards": False}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"noise": "beta", "sigma": 2}, "only with --noise gaussian"), ({"sigma": 1e9}, "a factor")],
)
def test_bad_sigma(settings, message):
    with pytest.raises(InputError, match=message):
        only(**settings)


async def test_a_run_over_sockets_equals_the_first_trial(tmp_path):
    settings = {"agents": 3, "arms": 2, "horizon": 1_000, "noise": "gaussian", "sigma": 0.7}
    summary, simulated = await run_mesh(tmp_path, **settings), only(**settings, trials=1).summary()
    assert summary["decided"]
    assert [summary[name] for name in ("estimates", "decided_at", "pulls")] == [
        simulated[name] for name in ("estimates", "decided_at", "pulls")
    ]
