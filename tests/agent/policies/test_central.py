"""The yardstick that uses the rewards as they are."""

import numpy as np
import pytest
from scipy.stats import norm
from support import problem_of

from meshbandit import InputError
from meshbandit._policies.baselines.central import _Coins, _SiteRewards, chances_of_normals
from meshbandit_lab import simulate
from meshbandit_lab._simulation import job_of

BOTH = ["central", "central[sampler=rewards]"]


def regrets(**settings):
    table = simulate(
        **{"policy": BOTH, "trials": 8, "horizon": 500, "workers": 1} | settings
    ).table()
    return [row["regret"] for row in table]


def test_quiet_rewards_at_sites_that_differ_are_learnt_far_sooner_than_coins(tmp_path):
    rows = [
        f"s{site},a{arm},{0.2 + 0.2 * site + 0.03 * arm + noise}"
        for site in range(4)
        for arm in range(3)
        for noise in (-0.01, 0.01)
    ]
    (path := tmp_path / "t.csv").write_text("\n".join(["site,arm,reward", *rows]))
    coins, rewards = regrets(rewards=path)
    assert rewards < coins / 4


@pytest.mark.parametrize("counts", [[0, 0, 0], [1, 0, 2], [5, 40, 300]])
def test_on_coins_at_one_site_the_two_samplers_have_one_posterior(counts):
    problem = problem_of(agents=1, arms=3, policy="central")
    job, counts, chances = job_of(problem, problem.policies["central"]), np.array(counts), []
    generators = [np.random.default_rng(0)]
    for sampler in (_Coins(job, generators), _SiteRewards(job, range(1), generators)):
        sampler.pull(0, 0 * counts, counts, np.random.default_rng(1))
        chances.append(sampler.chances(counts[None]))
    assert chances[1] == pytest.approx(chances[0])


def test_it_finds_the_global_best_where_most_sites_prefer_another():
    means = [[0.5, 0.4]] * 3 + [[0.1, 1.0]]
    (result,) = simulate(means=means, noise="beta", policy=BOTH[1], trials=5, horizon=300).values()
    assert (result.best_arm == 1).all()


def test_tiny_chances_of_normals_are_resolved():
    chances = chances_of_normals(np.array([[0.75, -0.25]]), np.array([[0.001, 0.2]]))
    assert chances[0, 1] == pytest.approx(norm.sf(5), rel=0.1)


def test_an_unknown_sampler_is_refused():
    with pytest.raises(InputError, match="sampler"):
        simulate(policy="central[sampler=dice]")
