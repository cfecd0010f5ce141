"""What makes an arm best: ``--weights``, ``--threshold`` and ``--drift``."""

import numpy as np
import pytest
from support import problem_of

from meshbandit import InputError
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "means.csv").write_text("site,a,b\nbig,0.6,0.5\nsmall,0.1,0.9\n")
    (tmp_path / "weights.csv").write_text("site,weight\nsmall,1\nbig,9\n")
    rows = ["big,a,100"] * 3 + ["big,a,90000", "big,b,300", "big,b,100", "small,a,900", "small,b,1"]
    (tmp_path / "log.csv").write_text("\n".join(["site,arm,reward", *rows]))


def test_a_file_of_weights_decides_the_best_arm_and_chooses_split():
    assert problem_of(means="means.csv").global_means == pytest.approx([0.35, 0.7])
    problem = problem_of(means="means.csv", weights="weights.csv")
    assert problem.global_means == pytest.approx([0.55, 0.54])
    assert (list(problem.policies), problem.weights.name) == (["split"], "weights.csv")
    assert problem.rates == pytest.approx([1, 1 / 9])


def test_traffic_is_each_sites_rows_and_a_threshold_needs_no_range():
    problem = problem_of(rewards="log.csv", weights="traffic", threshold=200, minimize=True)
    assert problem.rates == pytest.approx([1, 1 / 3])
    assert problem.global_means == pytest.approx([0.75 * 0.75, 0.75 * 0.5 + 0.25])


def test_live_split_weighs_by_traffic_and_other_live_runs_are_as_they_were():
    live = {"live": True, "arm_names": "a,b"}
    assert problem_of(**live, policy="split").weights.name == "traffic"
    assert list(problem_of(**live, weights="traffic").policies) == ["split"]
    assert problem_of(**live, policy="tally").weights.name == "equal"


def test_splits_times_take_units_as_flags_and_in_brackets():
    problem = problem_of(live=True, arm_names="a,b", policy="split[period=15m]", min_duration="7d")
    (policy,) = problem.policies.values()
    assert (policy.period, policy.min_duration) == (900, 604_800)


def test_a_scenario_finds_its_weights_beside_itself(tmp_path, monkeypatch):
    (tmp_path / "scenario.toml").write_text('means = "means.csv"\nweights = "weights.csv"\n')
    monkeypatch.chdir("/")
    assert load_problem(load_scenario(tmp_path / "scenario.toml", {})).global_means[0] > 0.5


def test_a_site_may_have_no_weight(tmp_path):
    (tmp_path / "weights.csv").write_text("site,weight\nsmall,0\nbig,2\n")
    assert problem_of(means="means.csv", weights="weights.csv").global_means.tolist() == [0.6, 0.5]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("big,1\nsmall,-2", "negative|below 0|0 or more"),
        ("big,0\nsmall,0", "all|every"),
        ("big,1", "small"),
        ("big,1\nsmall,1\ntiny,1", "tiny"),
    ],
)
def test_bad_weights_are_refused_with_the_cause(tmp_path, rows, cause):
    (tmp_path / "weights.csv").write_text(f"site,weight\n{rows}\n")
    with pytest.raises(InputError, match=f"weights.csv.*({cause})"):
        problem_of(means="means.csv", weights="weights.csv")


LIVE = {"means": None, "live": True, "arm_names": "a,b"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"weights": "weights.csv", "policy": "tally"}, "needs --policy split"),
        ({"weights": "trafic"}, "not equal or traffic"),
        ({"weights": "traffic"}, "needs traffic to count"),
        ({**LIVE, "weights": "weights.csv"}, "by traffic, not --weights weights.csv"),
        ({**LIVE, "weights": "equal", "policy": "split"}, "by traffic, not --weights equal"),
        ({"traffic": 5, "policy": ["split", "tally"]}, "look for different arms"),
        ({"policy": "split", "min_duration": "1d"}, "needs a clock"),
        ({"policy": "split", "period": 5}, "only with --live"),
        ({"watch": 0.05}, "a setting of split"),
        ({"threshold": 0.5}, "--threshold is used only with --rewards"),
        ({"drift": "daily", "policy": "split"}, "day.*write it as daily"),
        ({"drift": "weekly[by=1]", "policy": "split"}, "write it as daily"),
        ({"drift": "trend[arm=a]", "policy": "split"}, "changes nothing"),
        ({"drift": "trend[by=0.1,arm=c]", "policy": "split"}, "'c' is not known"),
        ({"drift": "trend[by=0.1,slope=2]", "policy": "split"}, "no setting 'slope'"),
        ({"drift": "change[at=100000,by=0.1]", "policy": "split"}, "not before the horizon"),
        ({"drift": "daily[day=24,by=0.1]", "policy": "split", "horizon": 10**9}, "longer day"),
        ({"drift": "trend[traffic=1]", "policy": "tally"}, "cannot be simulated with"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        problem_of(**{"means": "means.csv", **settings})


def test_drift_is_in_the_users_units_and_the_truth_is_that_at_the_end():
    drift = "change[at=400,arm=a,site=big,by=-0.2] + daily[day=240,by=0.05]"
    problem = problem_of(
        means="means.csv", range="0:2", minimize=True, policy="split", horizon=960, drift=drift
    )
    means = problem.scale.from_unit(problem.drift.means)
    before, after = problem.drift.step_of(np.array([400, 401]))
    assert (means[:, 0, 0] - means[:, 0, 1])[[before, after]] == pytest.approx([0.1, -0.1])
    assert np.ptp(means[:, 1, 1]) == pytest.approx(0.1, rel=0.01)
    assert problem.scale.from_unit(problem.global_means) == pytest.approx([0.25, 0.7])
