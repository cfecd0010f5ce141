"""What a certificate from a log is about, and --replay once, in simulations and over sockets."""

import json

import numpy as np
import pytest
from support import DATA, cli, hub, options_for, problem_of, run_mesh

from meshbandit._serving import Replay, Rewards
from meshbandit._site.runtime import serve
from meshbandit_coordinator._scenario import LogSize, doubts_about_log
from meshbandit_lab import simulate

AA_TEST = DATA / "inputs" / "rewards-aa-test.csv"  # 8 of 20 against 9 of 20, both drawn at 0.3.
DELTA = 0.05
ALONE = {"trials": 1, "workers": 1}


def write_counts(path, successes, trials):
    """Both are by site and arm."""
    trials = np.broadcast_to(trials, np.shape(successes))
    rows = (f"s{at[0]},a{at[1]},{count},{trials[at]}\n" for at, count in np.ndenumerate(successes))
    path.write_text("site,arm,successes,trials\n" + "".join(rows))
    return path


@pytest.mark.parametrize(
    ("draw", "values", "logged"),
    [("once", np.arange(100) / 100, np.arange(100) / 100), ("counts-once", [30, 100], None)],
)
def test_each_reward_is_used_exactly_once(draw, values, logged):
    logged = np.arange(100) >= 70 if logged is None else logged
    source = Replay(Rewards(draw, np.array(values, float), np.array([0, len(values)])), 0, 0)
    arm = np.array([0])
    first = [source.each(arm)[0] for _ in range(40)]
    totals = source.totals(np.array([60]))
    (rest,), (squares,) = totals.sums, totals.squares
    assert first != sorted(first)
    assert (sum(first) + rest, sum(np.square(first)) + squares) == pytest.approx(
        (logged.sum(), np.square(logged).sum())
    )
    assert (source.ran_out, source.each(arm), source.ran_out) == (None, None, 0)


def dropped_shares(folder, policy, logs, **settings):
    """In what share of fresh logs each of two equal arms is dropped. The sites disagree."""
    random, dropped = np.random.default_rng(0), []
    for seed in range(logs):
        rows = random.integers(10, 150, (2, 1))
        path = write_counts(
            folder / "log.csv", random.binomial(rows, [[0.2, 0.4], [0.4, 0.2]]), rows
        )
        (result,) = simulate(counts=path, policy=policy, seed=seed, **ALONE, **settings).values()
        dropped.append(~np.isnan(result.eliminated_at[0]))
    return np.mean(dropped, axis=0)


@pytest.mark.long
@pytest.mark.timeout(1_800)
@pytest.mark.parametrize("policy", ["tally[goal=decide]", "split"])
def test_of_two_equal_arms_in_1000_logs_each_is_dropped_in_at_most_delta(tmp_path, policy):
    shares = dropped_shares(tmp_path, policy, 1_000, replay="once", delta=DELTA)
    print(f"{policy} dropped the arms in these shares of the logs: {shares}")
    assert shares.max() <= DELTA


def test_drawing_rows_again_drops_equal_arms_and_using_them_once_does_not(tmp_path):
    again, once = (
        dropped_shares(tmp_path, "tally[goal=decide]", 20, replay=replay, delta=DELTA)
        for replay in ("sample", "once")
    )
    assert again.min() > 4 * DELTA and once.max() <= DELTA


def test_a_small_log_of_equal_arms_seldom_escapes_the_warning():
    random, sizes, escaped = np.random.default_rng(0), np.full((3, 2), 20), 0
    for _ in range(1_000):
        means = random.binomial(sizes, 0.3) / sizes
        log = LogSize("ab", means.mean(axis=0), sizes, means * (1 - means), None)
        escaped += not log.doubts(0.0)
    assert escaped <= 10


def test_a_large_log_gets_no_warning(tmp_path):
    path = write_counts(tmp_path / "log.csv", [[100, 200], [110, 190]], 1_000)
    assert doubts_about_log(problem_of(counts=path)) == []


def test_the_answer_the_summary_and_the_report_say_that_the_table_was_certified(tmp_path):
    done = cli(
        "run",
        "--rewards",
        AA_TEST,
        "--replay=sample",
        "--policy=tally[goal=decide]",
        "--out",
        tmp_path,
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    page = (tmp_path / "report.html").read_text()
    assert (summary["decided"], summary["certificate_about"]) == (True, "table")
    assert "The certificate is about the table" in done.stdout
    assert "The certificate is about the table" in page and "true mean" not in page
    for text in (done.stderr, summary["warnings"][0], page):
        assert "the log is too small to tell A2 from A1" in text


@pytest.mark.parametrize("policy", ["tally[goal=decide]", "split", "drrb", "gossip-ucb"])
async def test_a_log_that_runs_out_ends_undecided_and_says_what_it_lacks(tmp_path, policy):
    settings = {"rewards": AA_TEST, "policy": policy, "replay": "once"}
    (simulated,) = simulate(**settings, **ALONE).values()
    for summary in (await run_mesh(tmp_path, **settings), simulated.summary()):
        assert (summary["status"], summary["decided"]) == ("complete", False)
        assert (summary["certificate_about"], summary["ran_out"]) == ("world", True)
        assert summary["more_rows_needed"] > 1_000
    assert "more samples" in simulated.warnings()[0]


@pytest.mark.system
@pytest.mark.parametrize("policy", ["tally[goal=decide]", "split"])
@pytest.mark.parametrize(("rates", "rows"), [((0.3, 0.4), 50), ((0.04, 0.05), 1_000)])
def test_the_rows_still_needed_are_right_within_a_factor_of_three(tmp_path, policy, rates, rows):
    def summary(rows):
        path = write_counts(tmp_path / "log.csv", [[round(rows * p) for p in rates]] * 2, rows)
        (result,) = simulate(
            counts=path, policy=policy, replay="once", trials=15, workers=1
        ).values()
        return result.summary()

    enough = rows + summary(rows)["more_rows_needed"] // 4
    assert summary(enough // 3)["decided_trials"] < 8 <= summary(3 * enough)["decided_trials"]


def test_the_horizon_lets_a_large_log_be_used_up(tmp_path):
    path = write_counts(tmp_path / "log.csv", [[10, 20], [30, 40]], [[400_000], [1_000]])
    assert problem_of(counts=path, replay="once").horizon > 800_000
    assert problem_of(counts=path, replay="once", horizon=500).horizon == 500


async def test_counts_weigh_each_site_by_its_trials(tmp_path):
    path = write_counts(tmp_path / "log.csv", [[3_000, 2_000], [100, 600]], [[10_000], [1_000]])
    settings = {"counts": path, "replay": "once", "policy": "split"}
    by_traffic = await run_mesh(tmp_path, weights="traffic", **settings)
    assert (by_traffic["decided"], by_traffic["best_arm"]) == (True, "a0")
    assert problem_of(weights="traffic", **settings).global_means == pytest.approx(
        [3_100 / 11_000, 2_600 / 11_000]
    )
    assert (await run_mesh(tmp_path, **settings))["best_arm"] == "a1"


@pytest.mark.parametrize(("trials", "is_enough"), [(10, False), (1_000, True)])
async def test_agents_use_their_own_counts_once(tmp_path, trials, is_enough):
    path = write_counts(tmp_path / "log.csv", np.array([[3, 5], [4, 6]]) * trials // 10, trials)
    summary = await run_mesh(
        tmp_path,
        lambda site: {"counts": path, "feed": "file"},
        sites="s0,s1",
        arm_names="a1,a0",
        policy="tally[goal=decide]",
        replay="once",
    )
    assert (summary["decided"], summary["ran_out"]) == (is_enough, not is_enough)
    assert summary["best_arm"] == "a1" and bool(summary["more_rows_needed"]) != is_enough


async def test_a_small_log_at_the_agents_is_warned_of(tmp_path):
    summary = await run_mesh(
        tmp_path,
        lambda site: {"rewards": AA_TEST, "feed": "file"},
        sites="n,s",
        arm_names="A1,A2",
        replay="sample",
        policy="tally[goal=decide]",
    )
    assert summary["certificate_about"] == "table" and "too small" in summary["warnings"][0]


async def test_an_agent_finds_its_site_however_an_accent_is_encoded(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("arm,reward\na,1\nb,0\n")
    async with hub(tmp_path, sites="Z\u00fcrich", arm_names="a,b", horizon=9) as coordinator:
        await serve(options_for(coordinator, "Zu\u0308rich", rewards=path, feed="file"))
        assert list((await coordinator.summary)["pulls"]) == ["Z\u00fcrich"]
