"""By default a finished log is counted once and whole, and no policy certifies against it."""

import json
from random import Random

import numpy as np
import pytest
from faults.invariants import Watcher
from faults.schedules import finish
from faults.world import World
from support import DATA, cli, problem_of, run_mesh, summary_of

from meshbandit._base import InputError
from meshbandit._serving import Replay, ReplayPosition, Rewards
from meshbandit_lab import simulate

INPUTS = DATA / "inputs"
ALONE = {"trials": 1, "workers": 1}


def write_counts(path, successes, trials):
    rows = (f"s{at[0]},a{at[1]},{count},{trials}\n" for at, count in np.ndenumerate(successes))
    path.write_text("site,arm,successes,trials\n" + "".join(rows))
    return path


def means_of(summary):
    return {arm: round(each["mean"], 4) for arm, each in summary["estimates"].items()}


def test_a_run_counts_the_whole_log_and_a_simulation_draws_from_it(tmp_path):
    log = INPUTS / "unlucky-size.csv"
    assert (problem_of(counts=log).draw, *problem_of(counts=log).policies) == ("whole", "split")
    assert problem_of(counts=log, policy="tally").draw == "counts-once"
    assert [*problem_of(counts=log, replay="sample").policies] == ["drrb"]
    (result,) = simulate(counts=log, horizon=100, **ALONE).values()
    assert (result.policy, result.summary()["certificate_about"]) == ("drrb", "table")


def test_a_scenario_of_format_1_still_draws_rows_again(tmp_path):
    (tmp_path / "old.toml").write_text(f"format = 1\ncounts = '{INPUTS / 'unlucky-size.csv'}'\n")
    summary = summary_of("run", "old.toml", "--horizon", 100, cwd=tmp_path)
    assert (summary["policy"], summary["certificate_about"]) == ("drrb", "table")


def test_a_real_test_of_emails_over_sockets(shared_data, tmp_path):
    flags = "--columns", "site,arm,visit", "--weights", "traffic", "--out", tmp_path
    done = cli("run", "--rewards", shared_data / "customers/emails.csv", *flags)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["best_arm"], summary["decided"], summary["regret"]) == ("mens", True, None)
    assert means_of(summary) == {"mens": 0.1826, "womens": 0.1514, "none": 0.1063}
    for text in (done.stdout, (tmp_path / "report.html").read_text()):
        assert "certified on the whole log of 64,000 visitors" in text


async def test_the_seed_changes_nothing_and_the_simulator_agrees(tmp_path):
    settings = {"counts": INPUTS / "ramp-up-daily.csv", "weights": "traffic"}
    (simulated,) = simulate(replay="once", **settings, **ALONE).values()
    for seed in (0, 1):
        summary = await run_mesh(tmp_path, seed=seed, **settings)
        assert means_of(summary) == {"old": 0.0553, "new": 0.0498}
        for field in ("estimates", "gaps", "pulls", "site_means", "decided_at", "sizes_differ"):
            assert summary[field] == simulated.summary()[field]


async def test_sites_that_hold_their_rows_send_one_masked_sum_each(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(
        "site,arm,successes,trials\n"
        "s0,a,3000,10000\ns0,b,2000,10000\ns1,a,100,1000\ns1,b,600,1000\ns2,a,100,1000\ns2,b,100,1000\n"
    )

    def own(site):
        return {"counts": path, "feed": "file", "out": tmp_path}

    settings = {"sites": "s0,s1,s2", "arm_names": "b,a", "trace": True}
    equal = await run_mesh(tmp_path, own, **settings)
    by_traffic = await run_mesh(tmp_path, own, weights="traffic", **settings)
    assert means_of(equal) == {"a": 0.1667, "b": 0.3} and equal["best_arm"] == "b"
    assert means_of(by_traffic) == {"a": 0.2667, "b": 0.225} and by_traffic["best_arm"] == "a"
    assert equal["decided"] and by_traffic["decided"]
    assert equal["private"] and "site_means" not in equal
    lines = [
        line for file in tmp_path.glob("trace-*.jsonl") for line in file.read_text().splitlines()
    ]
    sums = [each["sum"][0] for each in map(json.loads, lines) if each["type"] == "log-totals"]
    assert sums and min(map(min, sums)) > 2**32  # Unmasked, most words are zeros.


async def test_an_undecided_answer_names_the_cell_that_holds_it_back(tmp_path):
    summary = await run_mesh(tmp_path, counts=INPUTS / "tiny-site.csv")
    (reason,) = summary["held"]
    assert not summary["decided"] and "2 visitors at kiosk" in reason
    assert "--weights traffic" in reason


def test_a_thin_stratum_is_named(tmp_path):
    (tmp_path / "log.csv").write_text(
        "device,arm,successes,trials\npc,a,500,5000\npc,b,700,5000\ntv,a,900,9000\ntv,b,1,3\n"
    )
    settings = {"counts": tmp_path / "log.csv", "columns": "arm,successes,trials"}
    (result,) = simulate(replay="once", **settings, **ALONE).values()
    assert "b has only 3 visitors at all with device=tv" in result.summary()["held"][0]


def test_the_answer_says_that_the_arms_differ_in_size(tmp_path):
    done = cli("run", "--counts", INPUTS / "srm-lost-visitors.csv", "--no-report", cwd=tmp_path)
    assert "The best arm is redirect" in done.stdout and "differ beyond chance" in done.stdout


def test_check_gives_the_verdict():
    assert "certifies test" in cli("check", "--counts", INPUTS / "no-site-counts.csv").stdout
    assert "certifies no arm" in cli("check", "--counts", INPUTS / "unlucky-size.csv").stdout


def test_a_finished_log_cannot_be_watched():
    with pytest.raises(InputError, match="--replay sample"):
        problem_of(counts=INPUTS / "unlucky-size.csv", watch=0.1)


def test_sums_that_fit_no_message_are_refused():
    names = {"sites": [f"s{n}" for n in range(200)], "arm_names": [f"a{n}" for n in range(500)]}
    with pytest.raises(InputError, match="do not fit in one message"):
        problem_of(**names).only_policy()


def first_rows(successes, position=None):
    source = Replay(Rewards("counts-once", np.array([successes, 8e3]), np.array([0, 2])), 0, 0)
    source.seek(position or source.position())
    source.seek(source.position())
    return source.totals(np.array([400])).sums[0]


def test_one_seed_favours_no_arm_over_fresh_logs():
    """Unless a run is resumed that was shuffled by its seed alone."""
    logs, unsalted = np.arange(1_550, 1_650), ReplayPosition(bytes(8), b"", 0, False)
    fresh, resumed = ([first_rows(each, at) for each in logs] for at in (None, unsalted))
    assert np.mean(fresh) == pytest.approx(80, abs=2.5) and np.std(fresh) > 6
    assert np.diff(resumed).min() >= 0


CLOSE = [[400, 402]] * 3


def misleading(monkeypatch):
    """Each log is played with a0's successes first, and a1's last."""

    def rows(self, cells, stream, index):
        wins, trials = self.values[2 * cells], self.values[2 * cells + 1]
        return np.where(cells % 2 == 0, index < wins, index >= trials - wins).astype(float)

    monkeypatch.setattr(Rewards, "single", rows)


@pytest.mark.parametrize(
    "settings",
    [
        {"policy": "tally[goal=decide]"},
        {"policy": "tally[goal=decide]", "private": False},
        {"policy": "drrb[radius=tight]"},
    ],
)
async def test_no_policy_certifies_against_the_logs_at_the_sites(tmp_path, monkeypatch, settings):
    misleading(monkeypatch)
    path = write_counts(tmp_path / "log.csv", CLOSE, 600)
    summary = await run_mesh(
        tmp_path,
        lambda site: {"counts": path, "feed": "file"},
        **{"sites": "s0,s1,s2", "arm_names": "a0,a1", **settings},
    )
    assert not summary["decided"] or summary["best_arm"] == "a1"


def test_a_certificate_against_the_coordinators_table_is_held(tmp_path, monkeypatch):
    misleading(monkeypatch)
    settings = {"counts": write_counts(tmp_path / "log.csv", CLOSE, 600), "policy": "tally"}
    (simulated,) = simulate(replay="once", goal="decide", **settings, **ALONE).values()
    world = World(problem_of(goal="decide", **settings), Random(0), Watcher())
    for summary in (finish(world), simulated.summary()):
        assert not summary["decided"] and "a1 may be better than a0" in summary["held"][0]
