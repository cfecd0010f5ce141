"""Simulations of split, with weights and drift, and what every policy says about requests."""

import numpy as np
import pytest
from support import problem_of

from meshbandit_lab import simulate
from meshbandit_lab._simulation import describe

MEANS = [[0.6, 0.3], [0.1, 0.9]]  # The first arm is best only if the first site counts more.


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "weights.csv").write_text("site,weight\nsite-0,10\nsite-1,1\n")
    return tmp_path / "weights.csv"


def split(**settings):
    return simulate(**{"policy": "split", "trials": 1, "workers": 1, **settings})["split"]


def test_weights_set_each_sites_requests_the_winner_and_the_regret(weights):
    result = split(means=MEANS, weights=weights, horizon=20_000)
    summary, gap = result.summary(), (10 * 0.3 - 0.8) / 11
    assert result.pulls[0].sum(axis=1).tolist() == [20_000, pytest.approx(2_000, abs=10)]
    assert result.regret[0, :, -1] == pytest.approx(gap * result.pulls[0, :, 1])
    assert (summary["best_arm"], summary["decided"], summary["wrong_trials"]) == ("arm-0", True, 0)
    assert summary["objective"] == "mean over sites, weighted by weights.csv"
    assert summary["gaps"]["arm-1"]["low"] < gap < summary["gaps"]["arm-1"]["high"]
    assert summary["requests_to_decision"] == pytest.approx(1.1 * summary["decided_at"], abs=10)
    assert summary["site_means"]["site-1"]["arm-1"] > summary["site_means"]["site-1"]["arm-0"]
    assert [each["shares"]["arm-0"] for each in summary["share_history"]][-2:] == [0.5, 1]
    assert split(means=MEANS, horizon=20_000).summary()["best_arm"] == "arm-1"


def test_messages_grow_with_periods_and_not_with_requests():
    tie = {"means": [[0.5, 0.5]] * 3, "delta": 1e-9}
    short, long = (split(**tie, horizon=horizon).messages[0] for horizon in (10**3, 10**6))
    assert long < 3 * short


def test_late_rewards_put_off_the_decision_by_their_delay_and_no_more():
    prompt, late = (split(means=[[0.9, 0.1]] * 2, delay=delay).summary() for delay in (0, 5_000))
    assert 5_000 < late["decided_at"] < 5_000 + 10 * prompt["decided_at"]
    assert late["waiting_requests"] >= 2 * 5_000


def test_the_least_duration_waits_out_an_arm_that_is_best_only_in_the_morning():
    settings = {"means": [[0.5, 0.55]] * 2, "drift": "daily[day=4800,by=0.4,arm=arm-0]"}
    assert split(**settings, horizon=9_600).wrong.all()
    patient = split(**settings, horizon=9_600, min_duration="1d")
    assert not patient.wrong.any() and patient.decided_at[0] >= 4_800


def test_a_watch_follows_a_change_and_regret_is_against_the_best_arm_of_the_time():
    settings = {"means": [[0.6, 0.3]] * 2, "horizon": 20_000}
    settings["drift"] = "change[at=10000,arm=arm-1,by=0.6]"
    blind, watching = split(**settings), split(**settings, watch=0.05)
    assert blind.wrong.all() and blind.regret[0, 0, -1] == pytest.approx(0.3 * 10_000, rel=0.05)
    assert not watching.wrong.any() and watching.regret[0, 0, -1] < 2_000
    assert (watching.summary()["reopenings"], watching.summary()["error_bound"]) == (1, 0.1)


def test_traffic_that_drifts_is_the_weights():
    result = split(means=MEANS, horizon=10_000, drift="change[at=0,site=site-1,traffic=-0.9]")
    assert result.pulls[0].sum(axis=1).tolist() == [10_000, 1_000]
    assert (result.summary()["weights"], result.summary()["best_arm"]) == ("traffic", "arm-0")


def test_every_policy_compares_shares_under_a_threshold_and_counts_its_requests(tmp_path):
    """The arm that is nearly always fast has by far the worse mean."""
    cells = {"spiky": [50] * 9 + [10**7], "steady": [150] * 3 + [250] * 7}
    rows = [f"{site},{arm},{ms}" for site in "xy" for arm in cells for ms in cells[arm]]
    (tmp_path / "log.csv").write_text("\n".join(["site,arm,reward", *rows]))
    results = simulate(
        rewards=tmp_path / "log.csv",
        threshold=200,
        minimize=True,
        policy=["drrb[radius=tight]", "tally[goal=decide]", "split", "central"],
        horizon=3_000,
        trials=1,
        workers=1,
    )
    for name, result in results.items():
        summary = result.summary()
        assert summary["best_arm"] == "spiky" and "at or below 200" in summary["objective"]
        assert summary["estimates"]["spiky"]["mean"] == pytest.approx(0.9, abs=0.2)
        wanted = None if name == "central" else 2 * summary["decided_at"]
        assert summary["requests_to_decision"] == wanted


def test_check_predicts_the_requests_of_split_alone_when_there_are_weights(tmp_path, weights):
    (tmp_path / "means.csv").write_text("site,a,b\nsite-0,0.6,0.3\nsite-1,0.1,0.9\n")
    settings = {"means": tmp_path / "means.csv", "weights": weights}
    facts = describe(problem_of(**settings))
    (prediction,) = facts["predictions"]
    measured = np.median(split(**settings, trials=15).requests_to_decision)
    assert (facts["best_arm"], facts["gap"]) == ("a", pytest.approx(0.2))
    assert prediction["test"] == "steady"
    assert prediction["requests_to_decision"] == pytest.approx(measured, rel=0.4)
