"""What a restarted coordinator takes for the run in its journal, and what it refuses.

release-0.2.json has what that release stored at the start of a run with each case's settings.
"""

import json
from pathlib import Path

import pytest
from support import DATA, problem_of

from meshbandit import InputError
from meshbandit._storage import Stored
from meshbandit._storage.migrations import convert_coordinator
from meshbandit_coordinator._membership import Mesh, folder_for, open_records
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import EXPERIMENT_SETTINGS, load_scenario

CASES = json.loads(Path(__file__).with_name("release-0.2.json").read_text())
LIVE = {"live": True, "sites": "x,y,z", "arm_names": "a,b"}


@pytest.fixture(autouse=True)
def beside_the_tables(monkeypatch):
    monkeypatch.chdir(DATA)


def opened(problem, disk):
    records = open_records(disk, problem, "new", 0.0)
    mesh = Mesh(problem, records)
    disk.apply(records.changes())
    return mesh


def of_the_release(name):
    parts = {part: bytes.fromhex(text) for part, text in CASES[name]["parts"].items()}
    settings = CASES[name]["settings"]
    if "test=" in settings.get("policy", ""):
        settings = settings | {"policy": "tally"}
    return settings, Stored(convert_coordinator(parts))


@pytest.mark.parametrize("name", CASES)
def test_a_run_of_the_release_resumes_again_and_again_but_not_as_another(name):
    settings, disk = of_the_release(name)
    for _ in range(2):
        with pytest.raises(InputError, match="another scenario"):
            opened(problem_of(**settings, seed=5), disk)
        mesh = opened(problem_of(**settings), disk)
        assert mesh.record.run == "of the release"
        assert mesh.problem.sites == tuple(mesh.config.sites)
        for experiment in mesh.experiments.values():
            assert experiment.problem.arms == tuple(experiment.config.arms)
            assert experiment.problem.only_policy()[1] == experiment.config.policy
            assert experiment.config.policy.options == {}
        mesh.revise()


@pytest.mark.parametrize("name", ["built-in", "log", "weighted"])
def test_compose_finds_the_folder_that_the_release_named(name, tmp_path):
    problem = problem_of(**CASES[name]["settings"])
    earlier = tmp_path / CASES[name]["fingerprint"][:16]
    assert folder_for(problem, tmp_path) != earlier
    earlier.mkdir()
    assert folder_for(problem, tmp_path) == earlier


def test_runs_with_other_settings_get_other_folders(tmp_path):
    settings = {}, {"seed": 1}, {"delta": 0.1}, {"policy": "tally"}, {"minimize": True}
    assert len({folder_for(problem_of(**each), tmp_path) for each in settings}) == len(settings)


def test_a_stored_scenario_loses_the_choice_of_tallys_test(tmp_path):
    (path := tmp_path / "s.toml").write_text('format = 1\npolicy = "tally[test=intervals]"')
    assert list(load_problem(load_scenario(path, {})).policies) == ["tally"]


# For each setting of an experiment: another value, and what must be given for it to be used.
DRRB, TALLY = {"policy": "drrb"}, {"policy": "tally"}
OTHERS = {
    "range": ("0:2", {}),
    "minimize": (True, {}),
    "threshold": (0.5, {}),
    "clip": (False, {}),
    "policy": ("tally", {}),
    "delta": (0.2, {}),
    "radius": ("tight", DRRB),
    "mixing": ("perron", DRRB),
    "perron_beta": (0.1, DRRB | {"mixing": "perron"}),
    "q": (1, DRRB),
    "goal": ("decide", TALLY),
    "tolerance": (0.1, {}),
    "interval": ("bernoulli", TALLY),
    "period": (5, {}),
    "min_duration": (5, {}),
    "watch": (0.1, {}),
    "private": (True, {}),
    "reward_window": (5, {}),
    "default_reward": ("skip", {}),
    "sticky_for": (5, {}),
    "values": ("a=1,b=2", {}),
    "control": ("a", {}),
    "layer": ("page", {"control": "a"}),
    "metric": ("orders", {}),
    "guardrail": ("errors[minimize,margin=0.1]", {"control": "a"}),
    "covariates": ("age", {}),
    "segment": ("device=phone", {}),
}


@pytest.mark.parametrize(
    "name", [n for n in EXPERIMENT_SETTINGS if n not in ("arm_names", "weights", "exposure")]
)
def test_any_other_setting_of_the_experiment_is_refused_by_name(name):
    value, beside = OTHERS[name]
    opened(problem_of(**LIVE, **beside), disk := Stored())
    with pytest.raises(InputError, match=f"and not --(no-)?{name.replace('_', '-')}"):
        opened(problem_of(**LIVE, **beside, **{name: value}), disk)


def test_a_setting_that_is_left_out_is_named_in_the_users_units():
    opened(problem_of(**LIVE, range="0:200", tolerance=10), disk := Stored())
    with pytest.raises(InputError, match=r"began with --tolerance 10\. Resume"):
        opened(problem_of(**LIVE, range="0:200"), disk)


@pytest.mark.parametrize(
    "other", [{"topology": "path"}, {"sites": "x,y,w"}, {"arm_names": "b,a"}, {"seed": 1}]
)
def test_other_sites_links_or_arms_are_refused(other):
    opened(problem_of(**LIVE), disk := Stored())
    with pytest.raises(InputError, match="another scenario"):
        opened(problem_of(**LIVE | other), disk)


def test_another_table_or_other_weights_are_refused(tmp_path):
    table, weights = tmp_path / "m.csv", tmp_path / "w.csv"
    files = {table: "site,a,b\nx,0.1,0.2\ny,0.3,0.4\n", weights: "site,weight\nx,1\ny,3\n"}
    disk = Stored()
    for changed in (None, table, weights):
        for path, text in files.items():
            path.write_text(text.replace("3", "2") if path == changed else text)
        problem = problem_of(means=table, weights=weights)
        if changed is None:
            opened(problem, disk)
            continue
        with pytest.raises(InputError, match="another scenario"):
            opened(problem, disk)
