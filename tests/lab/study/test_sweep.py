"""Sweeps: their table, their figures, and resuming."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from support import ROOT

from meshbandit import InputError
from meshbandit_lab import simulate, sweep
from meshbandit_lab._simulation import workers
from meshbandit_lab._study import Sweep, read_variations
from meshbandit_lab._study.fingerprints import Fingerprints
from meshbandit_lab._study.finished import FinishedTrials

SMALL = {"arms": 3, "horizon": 600, "trials": 4, "workers": 1}
POLICIES = ["drrb", "tally[goal=decide]"]


def quiet_sweep(**settings):
    return sweep(**SMALL | {"vary": {"agents": [2, 4]}, "progress": False} | settings)


@pytest.fixture
def ran(monkeypatch):
    """The numbers of the trials that are run. No figure is drawn."""
    numbers, run_chunk = [], workers.run_chunk
    monkeypatch.setattr(Sweep, "save_figures", lambda *_: None)
    monkeypatch.setattr(
        workers, "run_chunk", lambda *given: numbers.extend(given[-1]) or run_chunk(*given)
    )
    return numbers


@pytest.fixture(scope="module")
def table():
    return quiet_sweep(vary={"agents": ["4", 3], "topology": ["path", "star"]}, policy=POLICIES)


def test_each_row_is_what_simulate_gives(table):
    assert [(row["agents"], row["topology"]) for row in table[::2]] == [
        *((4, "path"), (4, "star"), (3, "path"), (3, "star"))
    ]
    for row in table:
        varied = {name: row[name] for name in ("agents", "topology")}
        (alone,) = simulate(**SMALL, **varied, policy=row["policy"]).table()
        assert row == varied | alone


def test_the_figure_shows_the_table_and_needs_no_colour(table):
    figure = table.figure("regret")
    assert [axes.get_title("left") for axes in figure.axes] == [
        "topology = path",
        "topology = star",
    ]
    first = figure.axes[0]
    assert (first.get_xlabel(), first.get_ylabel()) == ("number of sites", "regret per site")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == POLICIES
    assert len({line.get_marker() for line in first.lines}) == 2
    assert len({str(line._unscaled_dash_pattern) for line in first.lines}) == 2
    rows = (
        pd.DataFrame(table).query("topology == 'path' and policy != 'drrb'").sort_values("agents")
    )
    assert np.array_equal(first.lines[1].get_xydata(), rows[["agents", "regret"]])
    band = first.collections[1].get_paths()[0].vertices
    assert band[:, 1].max() == pytest.approx((rows.regret + 2 * rows.regret_se).max())


def test_names_go_side_by_side_and_policies_may_be_varied():
    named = quiet_sweep(
        vary={"topology": {"_a": "path", "$b": "star"}, "policy": POLICIES}, trials=1
    )
    assert [row["regret_se"] for row in named] == [None] * 4
    labels = named.figure().axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == ["_a", "$b"]


def test_an_interrupted_sweep_runs_only_what_is_missing(tmp_path, ran, monkeypatch):
    whole = quiet_sweep()
    counting = workers.run_chunk

    def interrupted(*given):
        if len(ran) == 6:
            raise KeyboardInterrupt
        return counting(*given)

    ran.clear()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workers, "_CHUNK_CELLS", 12)
        patch.setattr(workers, "run_chunk", interrupted)
        quiet_sweep(out=tmp_path)
    assert not (tmp_path / "sweep.csv").exists()
    resumed = quiet_sweep(out=tmp_path)
    assert ran == [0, 1, 2, 3] * 2
    assert (resumed, resumed.curves()) == (whole, whole.curves())
    assert list(pd.read_csv(tmp_path / "sweep.csv").regret) == [row["regret"] for row in whole]


def test_a_sweep_can_grow_by_values_and_trials(tmp_path, ran):
    quiet_sweep(out=tmp_path, vary={"agents": [4]})
    ran.clear()
    grown = quiet_sweep(out=tmp_path, trials=5)
    assert ran == [4, 0, 1, 2, 3, 4]
    assert grown == quiet_sweep(trials=5)


@pytest.mark.parametrize("change", ["seed", "table", "code", "helper", "option"])
def test_trials_of_another_sweep_are_never_taken(tmp_path, ran, change):
    plugin = shutil.copy(ROOT / "examples/policy/greedy.py", tmp_path / "greedy.py")
    (means := tmp_path / "means.csv").write_text("site,a,b,c\nx,0.1,0.2,0.3\ny,0.5,0.5,0.5\n")
    settings = {"means": means, "policy": f"{plugin}:Greedy", "vary": {"horizon": [5, 9]}}
    settings |= {"horizon": None, "out": tmp_path / "out"}
    first = quiet_sweep(**settings)
    plugin.write_text("# A comment changes nothing.\n" + plugin.read_text())
    assert quiet_sweep(**settings) == first and len(ran) == 8
    edits = {
        "table": (means, "0.1", "0.9"),
        "code": (plugin, "self.round += 1", "self.round += 2"),
        "helper": (plugin, "0.1", "0.2"),
    }
    if change in edits:
        file, old, new = edits[change]
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
    else:
        settings |= {"seed": 1} if change == "seed" else {"policy": f"{plugin}:Greedy[epsilon=1]"}
    with pytest.raises(InputError, match="holds trials of another sweep"):
        quiet_sweep(**settings)


def test_a_damaged_file_is_named_and_deleting_it_mends_the_sweep(tmp_path, ran):
    first = quiet_sweep(out=tmp_path)
    damaged = next(tmp_path.glob("finished/*.json"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{damaged.name} is damaged"):
        quiet_sweep(out=tmp_path)
    damaged.unlink()
    assert quiet_sweep(out=tmp_path) == first


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vary": {}}, "needs a setting to vary"),
        ({"vary": {"agnets": [2]}}, "did you mean 'agents'"),
        ({"vary": {"state": ["a"]}}, "no use for state"),
        ({"vary": {"agents": [2, "2"]}}, "the value 2 twice"),
        ({"vary": {"agents": 2}}, "must be a list"),
        ({"vary": {"agents": [2, "many"]}}, "--vary agents cannot be 'many'"),
        ({"vary": {"seed": [1]}, "seed": 0}, "--seed is both given and varied"),
        ({"vary": {"agents": [4, 5]}, "topology": "regular:3"}, "with agents=5: "),
        ({"vary": {"seed": range(40), "agents": range(1, 40)}}, "at most 1,000 combinations"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_trial(tmp_path, ran, settings, message):
    with pytest.raises(InputError, match=message):
        quiet_sweep(**settings, out=tmp_path / "out")
    assert not ran and not (tmp_path / "out").exists()


@pytest.mark.parametrize("policy", ["drrb", "tally[goal=decide]"])
def test_a_log_that_runs_out_is_reported_from_python_too(caplog, policy):
    log = pd.DataFrame([(site, arm, 0.5) for site in "xy" for arm in "aabb"])
    settings = {"rewards": log.set_axis(["site", "arm", "reward"], axis=1), "replay": "once"}
    simulate(**settings, policy=policy, trials=1)
    assert f"the log ran out for {policy}" in caplog.text
    quiet_sweep(**settings, policy=policy, vary={"seed": [1]}, arms=None)
    assert f"with seed=1, policy={policy}: the log ran out" in caplog.text


def test_reading_vary():
    assert read_variations(['range=0:1, "0,5"']) == {"range": ["0:1", "0,5"]}
    for texts in (["agents"], ["agents=1,,2"], ["policy=a[b"], ["seed=1", "seed=2"]):
        with pytest.raises(InputError, match="--vary"):
            read_variations(texts)


def test_stored_trials_of_format_1_are_read():
    (path,) = ROOT.glob("tests/samples/sweep-1/finished/*.json")
    fingerprint = path.name.partition("-")[0]
    records = FinishedTrials(path.parents[1], [Fingerprints(fingerprint, ())])[fingerprint]
    assert msgspec.to_builtins(list(records.values())) == json.loads(path.read_text())["records"]
    assert list(records) == [0, 1]


def test_a_sweep_that_the_last_release_began_is_resumed(ran, tmp_path, caplog):
    """It ran two trials of each of these settings."""
    shutil.copytree(Path(__file__).with_name("sweep-0.2"), tmp_path / "finished")
    settings = {"vary": {"agents": [2]}, "policy": POLICIES, "delta": 0.1, "out": tmp_path}
    trials = quiet_sweep(**settings).trials()
    assert (sorted(ran), len(trials)) == ([2, 2, 3, 3], 8)
    assert "4 trials that an earlier release ran" in caplog.text
    quiet_sweep(**settings)
    assert len(ran) == 4
    with pytest.raises(InputError, match="another sweep"):
        quiet_sweep(**settings | {"delta": 0.2})
