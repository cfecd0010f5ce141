"""`meshbandit plan`: its answers, how it reads a past log, and what it refuses."""

import json

import numpy as np
import pytest
from support import cli

from benchmarks.launches import cases, plans
from meshbandit._base import InputError
from meshbandit._config import Scale
from meshbandit_deploy._cli.planning import plan_of, show_plan
from meshbandit_lab._launches import PastValues, Visitors, planning


@pytest.fixture
def few_trials(monkeypatch):
    for name, trials in (("_TRIALS", 12), ("_PAIRS", 12), ("_PILOTS", 3)):
        monkeypatch.setattr(planning, name, trials)


@pytest.fixture
def log(tmp_path):
    visitors = cases.shoppers([1], 1.0)
    rows = np.vstack([visitors.values[0, 0], visitors.covariates, np.arange(400) % 7]).T
    np.savetxt(tmp_path / "log.csv", rows, "%.2f", ",", header="spend,before,day", comments="")
    return tmp_path / "log.csv"


def test_four_runs_in_five_decide_within_the_requests_that_it_names():
    words = ["--baseline", 0.2, "--lift", "8%", "--arms", 2, "--per-day", 500, "--json"]
    facts = json.loads(cli("plan", *words).stdout)
    requests, days = facts["requests"], facts["days"]
    assert requests["50"] < requests["80"] < requests["95"] and [*days] == ["50", "80", "95"]
    assert days["80"] == pytest.approx(requests["80"] / 500 + 1, abs=0.011)
    visitors = Visitors.of_rates([0.2, 0.216])
    case = cases.experiment(visitors, quick_until=6_400, most_requests=requests["80"], growth=0.08)
    assert 0.75 <= np.mean([each.winner == 1 for each in cases.outcomes(case, 250)]) <= 0.9


@pytest.mark.long
@pytest.mark.timeout(1_800)
@pytest.mark.parametrize("name", plans.CASES)
def test_its_80_percent_is_met_by_75_to_90_percent_of_runs(name, tmp_path):
    shares, _ = plans.shares_in_time(name, tmp_path, 250)
    assert 0.75 <= shares["80"] <= 0.9


def test_a_clear_lift_waits_for_the_minimum_duration_and_the_window(few_trials):
    flags = {"baseline": "10%", "lift": "50%", "per_day": "30000"}
    assert set(plan_of(flags)["days"].values()) == {8}
    shorter = plan_of(flags | {"min_duration": "2d", "reward_window": "12h"})
    assert (shorter["days"]["95"], shorter["requests"]["95"]) == (2.5, 60_000)
    unpaced = plan_of(flags | {"per_day": None})
    assert unpaced["days"]["50"] is None and unpaced["requests"]["50"] < 5_000


def test_a_lift_that_is_too_small_is_out_of_reach(few_trials, capsys):
    facts = plan_of({"baseline": "0.01", "lift": "0.0001%"})
    show_plan(facts, as_json=False)
    assert facts["requests"]["50"] is None and "out of reach" in capsys.readouterr().out


def test_a_log_gives_a_range_and_what_a_covariate_saves(log, few_trials, capsys):
    flags = {"rewards": str(log), "metric": "spend", "lift": "20%"}
    useful, useless = (plan_of(flags | {"covariates": name}) for name in ("before", "day"))
    assert useful["covariates_save"] > 0.2 and useless["covariates_save"] == 0
    assert useful["range"] == useful["log"]["advised"]["range"] == [0, 2_000]
    show_plan(plan_of(flags | {"range": "0:100"}), as_json=False)
    printed = capsys.readouterr().out
    assert "Use the range 0:2000" in printed and "The plan is for the range 0:100," in printed
    assert "A few values" not in printed


def test_a_range_that_a_few_values_set_is_questioned(tmp_path, few_trials, capsys):
    values = [0] * 4_000 + [20, 45] * 200 + [99_999]
    (path := tmp_path / "log.csv").write_text("\n".join(["reward", *map(str, values)]))
    show_plan(plan_of({"rewards": str(path), "lift": "50%"}), as_json=False)
    assert "A few values set that range: compare the range 0:50," in capsys.readouterr().out


@pytest.mark.parametrize(
    ("values", "advised"),
    [
        ([0] * 99 + [1], (0, 1)),
        ([1, 2, 4, 5, 5], (0, 5)),
        ([0, 80, 90, -15] * 100 + [500], (-10, 100)),
        ([0.001, 0.004], (0, 0.005)),
    ],
)
def test_the_advised_range_is_round_and_clips_little(values, advised):
    assert PastValues.of_log(np.array(values, float)).advised_range() == advised


@pytest.mark.parametrize("lift", [0.1, -0.1])
@pytest.mark.parametrize("kind", ["rate", "rating", "revenue"])
def test_the_simulated_visitors_have_the_logs_mean_and_noise_and_the_lift(kind, lift):
    random = np.random.default_rng(0)
    spend = random.lognormal(2, 1.5, 9_000) * (random.random(9_000) < 0.2)
    values = {"rate": 1.0 * (spend > 0), "rating": 1.0 + np.arange(9_000) % 5, "revenue": spend}[
        kind
    ]
    visitors = PastValues.of_log(values).visitors(Scale(0, 1e4, lift < 0), 3, lift)
    means = visitors.values[0] @ visitors.chances
    assert means == pytest.approx(values.mean() * np.array([1, 1, 1 + lift]))
    assert visitors.values[0, 0] ** 2 @ visitors.chances == pytest.approx((values**2).mean(), 0.01)
    assert kind == "revenue" or set(visitors.values.ravel()) == set(values)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"baseline": None}, "give either"),
        ({"baseline": "33"}, "--baseline cannot be"),
        ({"baseline": "0.97"}, "past 1"),
        ({"lift": "0.05"}, "give a percentage"),
        ({"lift": "nan%"}, "give a percentage"),
        ({"lift": "-5%"}, "give --minimize"),
        ({"arms": "65"}, "--arms cannot be"),
        ({"covariates": "before"}, "only with --rewards"),
        ({"min_duration": "1d"}, "only with --per-day"),
    ],
)
def test_bad_flags_are_refused_with_their_cause(flags, cause):
    with pytest.raises(InputError, match=cause):
        plan_of({"baseline": "0.03", "lift": "5%"} | flags)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,spend\n1,5\n", "no column 'reward'"),
        ("id,reward\n1,5\n2,\n3,0\n", "line 3: 'reward' has no value"),
        ("id,reward\n1,5\n2,lots\n3,0\n", "is not a number"),
        ("reward\n0\n0\n", "must vary"),
        ("id,reward\n" + "a,1.25\nb,0\n" * 12 + "Total,15\n", "line 26: 'reward' is the sum"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        plan_of({"rewards": str(tmp_path / "log.csv"), "lift": "5%"})
