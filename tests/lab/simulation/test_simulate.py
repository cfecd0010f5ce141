"""The simulator, tally's behaviour in it, and what `check` predicts from both."""

import csv
import json

import numpy as np
import pytest
from distributed import LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, cli, problem_of, summary_of

from benchmarks.regret import regret_after_a_zero_batch
from meshbandit import InputError, RunError
from meshbandit._policies.baselines.central import chances_of_being_best
from meshbandit._serving import Rewards
from meshbandit._stats import Purpose, streams
from meshbandit_lab import simulate
from meshbandit_lab._simulation import describe

TEN = DATA / "ten-arms.csv"
DECIDE, TIGHT = "tally[goal=decide]", "drrb[radius=tight]"
ALL = ["drrb", TIGHT, "tally", DECIDE, "central", "gossip-ucb"]


def mean_regret(result):
    return result.regret[..., -1].mean()


@pytest.fixture(scope="module")
def ten_arms():
    return simulate(means=TEN, policy=ALL[:-1], trials=50)


def test_the_figures_of_the_design_on_ten_arms(ten_arms):
    drrb, tight, tally, decide, central = ten_arms.values()
    assert mean_regret(drrb) == pytest.approx(491, rel=0.1)
    assert mean_regret(tight) <= 270 * 1.1
    assert mean_regret(central) == pytest.approx(24, rel=0.15)
    assert mean_regret(tally) <= 1.5 * mean_regret(central)
    assert drrb.messages.mean() >= 80 * tally.messages.mean()
    assert decide.decided_at.mean() <= 2_200 * 1.1
    assert not any(each.wrong.any() for each in ten_arms.values())


@pytest.mark.parametrize("horizon", [1_000, 10**9])
def test_the_messages_to_decide_end_at_the_certificate_although_the_run_goes_on(horizon):
    facts = describe(problem_of(means=TEN, horizon=horizon))
    (tally,) = (each for each in facts["predictions"] if each["policy"] == "tally")
    until_then = simulate(means=TEN, policy="tally", horizon=tally["decided_at"], workers=1)
    measured = until_then["tally"].messages.mean()
    assert tally["messages_to_decide"] == pytest.approx(measured, rel=0.15)


def test_check_predicts_what_the_simulator_measures(ten_arms):
    facts = describe(problem_of(means=TEN))
    ten_arms = {**ten_arms, **simulate(means=TEN, policy="split", trials=20, workers=1)}
    for each in facts["predictions"]:
        measured = ten_arms[each["policy"]]
        assert each["regret"] == pytest.approx(mean_regret(measured), rel=0.25)
        assert each["messages"] == pytest.approx(measured.messages.mean(), rel=0.25)
        if each["policy"] != "tally":
            assert each["decided_at"] == pytest.approx(measured.decided_at.mean(), rel=0.25)
    assert (facts["best_arm"], facts["sites_preferring_another"], facts["warnings"]) == (
        "arm-5",
        6,
        [],
    )
    soonest = min(("split", DECIDE), key=lambda policy: ten_arms[policy].decided_at.mean())
    slower = max(("split", DECIDE), key=lambda policy: ten_arms[policy].decided_at.mean())
    is_close = ten_arms[slower].decided_at.mean() < 1.3 * ten_arms[soonest].decided_at.mean()
    assert soonest in facts["recommendation"] or (is_close and slower in facts["recommendation"])


def test_check_warns_of_a_short_horizon_and_of_ties():
    assert "horizon is too short" in describe(problem_of(horizon=3_000))["warnings"][0]
    tied = describe(problem_of(gap=0))
    assert "tied" in tied["warnings"][0] and "--tolerance" in tied["recommendation"]


def test_check_warns_that_drrb_will_not_decide_grenoble(shared_data):
    table, graph = shared_data / "rewards/grenoble.csv", shared_data / "graphs/grenoble.edgelist"
    done = cli(
        "check", "--rewards", table, "--replay=sample", "--topology", graph, "--horizon", 10**6
    )
    assert done.returncode == 0 and "drrb is unlikely to decide in 1,000,000 slots" in done.stderr
    assert "diameter 10" in done.stdout and "39 sites prefer another" in done.stdout


@given(
    st.integers(1, 7),
    st.integers(2, 5),
    st.sampled_from(["path", "star", "complete", "directed-ring", "erdos-renyi:0.6"]),
    st.integers(1, 400),
    st.sampled_from([0, 0, 7]),
    st.sampled_from(["drrb[q=0,delta=0.5]", "tally", DECIDE]),
)
def test_every_site_fills_its_horizon_and_regret_follows_from_its_pulls(
    agents, arms, topology, horizon, delay, policy
):
    means = np.random.default_rng(horizon).random((agents, arms))
    (result,) = simulate(
        means=means, topology=topology, horizon=horizon, policy=policy, delay=delay, trials=3
    ).values()
    gaps = means.mean(axis=0).max() - means.mean(axis=0)
    assert result.pulls.sum(axis=-1) == pytest.approx(horizon)
    assert result.regret[..., -1] == pytest.approx(result.pulls @ gaps)
    assert (np.diff(result.regret) >= -1e-9).all()


def test_results_do_not_depend_on_who_computes_them():
    settings = {"agents": 4, "arms": 3, "horizon": 1_500, "policy": ALL, "trials": 5}
    alone = simulate(workers=1, **settings)
    with LocalCluster(
        n_workers=1,
        threads_per_worker=3,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        remote = simulate(scheduler=cluster.scheduler_address, **settings)
    for other in (remote, simulate(workers=2, **settings)):
        for label, result in alone.items():
            assert result.summary() == other[label].summary()
            assert np.array_equal(result.regret, other[label].regret)


def test_the_tail_after_a_decision_is_free():
    results = simulate(horizon=10**12, policy=["drrb", "tally", DECIDE], trials=2)
    assert all((each.pulls.sum(axis=-1) == 10**12).all() for each in results.values())
    assert all(mean_regret(each) < 2_000 for each in results.values())


def test_tied_arms_end_through_the_tolerance_or_not_at_all():
    within = "tally[goal=decide,tolerance=0.02]"
    results = simulate(gap=0, policy=[DECIDE, within], trials=10)
    assert np.isnan(results[DECIDE].decided_at).all()
    assert (results[within].decided_at < 100_000).all() and not results[within].wrong.any()


def test_quiet_rewards_decide_far_sooner(tmp_path):
    rows = [
        f"s{site},a{arm},{0.3 + 0.1 * site + 0.01 * arm + noise}"
        for site in range(4)
        for arm in range(2)
        for noise in (-0.01, 0.01)
    ]
    (path := tmp_path / "t.csv").write_text("\n".join(["site,arm,reward", *rows]))
    policies = [DECIDE, "tally[goal=decide,interval=bernoulli]"]
    quiet, coins = simulate(rewards=path, policy=policies, horizon=10**7, trials=5).values()
    assert 5 * quiet.decided_at.mean() < coins.decided_at.mean()


def test_an_unlucky_first_batch_does_not_bury_the_best_arm():
    assert regret_after_a_zero_batch(TEN, 400).mean() < 300


def test_late_rewards_cost_about_their_delay_and_no_more():
    late = simulate(means=TEN, policy=["tally", "drrb"], delay=1_000, trials=10)
    blind = 1_000 * 0.225  # No policy can do better than take turns until the first reward.
    assert blind < mean_regret(late["tally"]) < 350
    assert 491 < mean_regret(late["drrb"]) < 491 + 2 * blind


def test_live_tally_certifies_in_the_end_and_still_loses_less_than_deciding():
    reward, decide = simulate(means=TEN, policy=["tally", DECIDE], delay=1, trials=20).values()
    assert not np.isnan(reward.decided_at).any() and not reward.wrong.any()
    assert mean_regret(reward) < 0.9 * mean_regret(decide)


@pytest.mark.parametrize("policy", ["drrb", DECIDE])
def test_the_quietest_site_sets_the_pace(policy):
    even, uneven = (
        simulate(means=TEN, policy=policy, horizon=10**7, trials=10, traffic=ratio)[policy]
        for ratio in (1, 100)
    )
    assert uneven.pulls.sum(axis=-1)[:, [0, -1]] == pytest.approx(np.tile([10**7, 10**5], (10, 1)))
    assert uneven.decided_at.mean() == pytest.approx(100 * even.decided_at.mean(), rel=0.25)


def test_central_resolves_tiny_chances_of_being_best():
    from scipy.integrate import quad
    from scipy.stats import beta

    chances = chances_of_being_best(np.array([[750_000.0, 200.0]]), np.array([[1e6, 330.0]]))
    exact = quad(lambda x: beta.pdf(x, 750_001, 250_001) * beta.sf(x, 201, 131), 0.747, 0.753)[0]
    assert exact < 1e-7
    assert chances[0, 1] == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize("count", [20, 5_000])
@pytest.mark.parametrize(
    ("draw", "values"),
    [
        ("bernoulli", [0.3]),
        ("beta", [0.3]),
        ("beta", [0.9]),
        ("sample", [0, 0.1, 0.8]),
        ("in-order", [0, 0.6]),
    ],
)
def test_a_batchs_totals_are_distributed_like_single_rewards(draw, values, count):
    rewards, cells = (
        Rewards(draw, np.array(values, float), np.array([0, len(values)])),
        np.zeros(3_000, int),
    )
    single = rewards.single(cells[:1], streams(0, Purpose.REWARD, [0]), np.arange(200_000))
    drawn = rewards.totals(cells, cells, cells + count, np.random.default_rng(0))
    sums, squares = drawn.sums, drawn.squares
    assert single.mean() == pytest.approx(np.mean(values), abs=0.005)
    assert (sums.mean() / count, squares.mean() / count) == pytest.approx(
        (single.mean(), (single**2).mean()), abs=0.006
    )
    assert sums.var() / count == pytest.approx(0 if draw == "in-order" else single.var(), rel=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trails": 5}, "did you mean 'trials'"),
        ({"state": "s"}, "no use for state"),
        ({"means": [0.1, 0.2]}, "a row per site"),
        ({"means": [[0.1, 2.0]]}, "range"),
        ({"arm_names": "a,b"}, "needs rewards"),
        ({"policy": "central", "delay": 5}, "--delay models live use"),
    ],
)
def test_bad_arguments(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(**settings)


BROKEN = """
import numpy as np
from meshbandit.policies import Policy

class Broken(Policy):
    fields = {"x": (0, 1)}
    def plan(self):
        return np.full((*self.context.shape, 1), int(self.context.options.get("arm", 0)))
    def message(self, rewards):
        return {"x": rewards + float(self.context.options.get("add", 0))}
    def merge(self, inbox):
        1 / 0
    def estimates(self):
        return np.zeros((*self.context.shape, self.context.arms))
"""


@pytest.mark.parametrize(
    ("options", "message"),
    [("arm=99", "arms 0 to 9"), ("add=nan", "must be finite"), ("", r"ZeroDivisionError.*line 12")],
)
def test_a_slip_in_a_users_policy_is_an_error_that_names_it(tmp_path, options, message):
    (tmp_path / "broken.py").write_text(BROKEN)
    with pytest.raises(RunError, match=message):
        simulate(policy=f"{tmp_path}/broken.py:Broken[{options}]", trials=1)


def test_a_slip_in_a_users_policy_ends_a_socket_run(tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    done = cli("run", "--agents", 2, "--policy", "broken:Broken", "--no-report", cwd=tmp_path)
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_command_writes_what_it_prints(tmp_path):
    printed = summary_of(
        "simulate",
        "--policy",
        "drrb",
        "--policy",
        "tally",
        "--trials",
        3,
        "--out",
        "o",
        cwd=tmp_path,
    )
    assert printed == json.loads((tmp_path / "o/summary.json").read_text())
    rows = list(csv.DictReader((tmp_path / "o/trials.csv").read_text().splitlines()))
    regrets = [float(row["individual_mean"]) for row in rows if row["policy"] == "drrb"]
    drrb = printed["results"][0]
    assert (len(rows), drrb["trials"], drrb["decided_trials"], drrb["wrong_trials"]) == (6, 3, 3, 0)
    assert drrb["regret"]["individual_mean"] == pytest.approx(np.mean(regrets))
    assert drrb["sd"]["regret"]["individual_mean"] == pytest.approx(np.std(regrets, ddof=1))
