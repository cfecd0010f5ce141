"""Regret against each site's own best arm."""

import numpy as np
import pytest
from support import ROOT

from meshbandit import InputError
from meshbandit._policies import built_in
from meshbandit_lab import simulate, sweep

PF_UCB = f"{ROOT}/examples/policy/personal.py:PfUcb"
MEANS = np.array([[0.9, 0.1, 0.7], [0.1, 0.9, 0.7], [0.2, 0.2, 0.7]])
SMALL = {"means": MEANS, "topology": "complete", "trials": 2, "workers": 1}


@pytest.mark.parametrize("policy", built_in())
def test_every_policy_pulls_as_before_and_is_held_to_the_blended_means(policy):
    usual, personal = (
        simulate(**SMALL, policy=policy, horizon=300, personal=alpha)[policy] for alpha in (0, 0.75)
    )
    blended = 0.75 * MEANS + 0.25 * MEANS.mean(axis=0)
    gaps = blended.max(axis=1, keepdims=True) - blended
    assert (personal.pulls == usual.pulls).all()
    assert personal.regret[..., -1] == pytest.approx((personal.pulls * gaps).sum(axis=-1))
    assert (np.diff(personal.regret) >= -1e-9).all()
    assert not personal.wrong.any()  # Its certificate is still about the global means.


@pytest.mark.parametrize(("alpha", "best"), [(0, [2, 2, 2]), (0.3, [2, 2, 2]), (1, [0, 1, 2])])
def test_a_personalised_policy_certifies_each_sites_own_arm_and_stops_losing(alpha, best):
    result = simulate(**SMALL, policy=PF_UCB, horizon=10**7, personal=alpha)[PF_UCB]
    assert result.site_arm.tolist() == [best] * 2
    assert not result.wrong.any() and not result.warnings()
    assert (result.regret[..., -1] == result.regret[..., -6]).all()
    assert result.regret.max() < 3_000
    assert result.summary()["communication"]["rounds"] < 12


def test_a_sweeps_figures_say_that_regret_is_personalised():
    table = sweep(vary={"personal": [0, 1]}, **SMALL, policy=PF_UCB, horizon=500, progress=False)
    assert table.figure("regret").axes[0].get_ylabel() == "personalised regret per site"
    assert {row["personal"] for row in table.curves()} == {0, 1}


def test_it_cannot_go_with_drift():
    with pytest.raises(InputError, match="cannot go with --drift"):
        simulate(policy="split", personal=0.5, drift="trend[by=0.1]", trials=1)
