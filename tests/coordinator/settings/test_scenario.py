"""Settings from flags and files, and the errors for those that do not go together."""

import re

import numpy as np
import pytest
from support import DATA, problem_of

from meshbandit import InputError
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario, resolved_settings, scenario_text

TEN = DATA / "ten-arms.csv"


def test_the_built_in_scenario_is_as_documented():
    problem = problem_of()
    means = problem.table.means
    assert means.shape == (8, 10)
    assert np.sort(means.mean(axis=0)) == pytest.approx(np.linspace(0.30, 0.75, 10))
    assert len(set(means.argmax(axis=1))) > 1
    assert (problem.horizon, list(problem.policies), len(problem.graph.edges)) == (
        100_000,
        ["drrb"],
        16,
    )


@pytest.mark.parametrize(("arms", "gap"), [(2, 0.1), (10, 0.01), (5, 0.6), (3, 0)])
def test_gap_and_heterogeneity(arms, gap):
    alike, apart = (problem_of(arms=arms, gap=gap, heterogeneity=h) for h in (0, 1))
    assert np.sort(apart.gaps)[1] == pytest.approx(gap)
    assert apart.global_means == pytest.approx(alike.global_means)
    assert np.ptp(alike.table.means, axis=0).max() == 0 < np.ptp(apart.table.means, axis=0).min()


def test_flags_override_the_file_and_its_paths_are_relative_to_it(tmp_path):
    (tmp_path / "m.csv").write_text("site,a,b\nx,1,2\ny,3,4\n")
    (tmp_path / "g.txt").write_text("x y\n")
    (path := tmp_path / "s.toml").write_text(
        'means = "m.csv"\ntopology = "g.txt"\nrange = [0, 10]\nseed = 1\nhorizon = 1e3\n'
    )
    problem = load_problem(load_scenario(path, {"seed": "2", "horizon": None}))
    assert (problem.sites, problem.scenario.mesh.seed, problem.horizon) == (("x", "y"), 2, 1_000)
    assert problem.global_means == pytest.approx([0.2, 0.3])


def test_a_file_as_windows_saves_it_and_either_spelling_of_a_key(tmp_path):
    (path := tmp_path / "s.toml").write_bytes(
        b'\xef\xbb\xbfarm-names = ["007", "a, b"]\r\non_loss = "wait"\r\n'
    )
    scenario = load_scenario(path, {})
    assert scenario.given == {"arm_names": ["007", "a, b"], "on_loss": "wait"}


def test_the_resolved_scenario_reads_back_the_same_from_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(DATA)
    scenario = load_scenario(
        None, {"means": "ten-arms.csv", "policy": "tally", "delta": "1e-3", "out": "o"}
    )
    (path := tmp_path / "s.toml").write_text(scenario_text(resolved_settings(scenario)))
    again = load_scenario(path, {})
    assert (again.mesh.means, again.mesh.out) == (str(TEN), None)
    assert (again.experiment.tuning.delta, again.experiment.policy) == (0.001, ["tally"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\nhorizn = 5", "s.toml, line 2: unknown key 'horizn'; did you mean 'horizon'?"),
        ('horizon = "long"', "line 1: horizon cannot be 'long': expected a whole number"),
        ("horizon = 1.5", "whole number"),
        ("seed = ", "not a TOML scenario file"),
        ("format = 3", "formats 1 to 2 only"),
        ("\n", "s.toml: the scenario file is empty"),
        ("arm-names = 'a,b'\narm_names = 'c,d'", "set twice"),
    ],
)
def test_a_bad_file_is_named_with_its_place(tmp_path, text, message):
    (path := tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        load_scenario(path, {})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizon": "0"}, "--horizon cannot be '0'"),
        ({"horizon": 10**13}, "--horizon"),
        ({"delta": "nan"}, "--delta"),
        ({"arms": 5_000}, "4096"),
        ({"radius": "tigth"}, "did you mean 'tight'"),
        ({"policy": "DRRB"}, "did you mean 'drrb'"),
        ({"policy": "drrb[radius]"}, "SETTING=VALUE"),
        ({"policy": "drrb[goal=decide]"}, "drrb has no setting 'goal'"),
        ({"policy": "drrb[radius=tight,q=1]"}, "only with radius=paper"),
        ({"policy": "absent_module:Class"}, "No module named"),
        ({"policy": "json:dumps"}, "not a subclass"),
        ({"policy": ["tally", "tally"]}, "twice"),
        ({"goal": "decide"}, "--goal is a setting of tally, and is not used by drrb"),
        ({"policy": "tally", "radius": "paper"}, "--radius is a setting of drrb"),
        ({"perron_beta": 0.1}, "with --mixing perron"),
        ({"policy": "dpe2", "topology": "directed-ring"}, "undirected"),
        ({"policy": "tally", "tolerance": 1}, "whole range"),
        ({"means": TEN, "rewards": TEN}, "give one"),
        ({"means": TEN, "gap": 0.1}, "--gap is used only with the built-in scenario"),
        ({"means": TEN, "replay": "in-order"}, "--replay is used only with"),
        ({"means": TEN, "agents": 3}, "3 agents do not fit the 8 sites"),
        ({"means": TEN, "range": "5:1"}, "LOW:HIGH"),
        ({"means": TEN, "range": "0:inf"}, "LOW:HIGH"),
        ({"durable": True}, "only with --state"),
        ({"live": True, "policy": "tally"}, "--arm-names"),
        ({"live": True, "arm_names": "a,b", "horizon": 5}, "no --horizon"),
        ({"live": True, "arm_names": "a,b", "policy": "dpe2"}, "cannot serve live"),
        ({"live": True, "arm_names": "a,b", "default_reward": 2}, "outside the range"),
        ({"arm_names": "a"}, "only one arm"),
        ({"arm_names": "a,b,a"}, "a more than once"),
        ({"arm_names": "a,,b"}, "no name"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        problem_of(**settings)


def test_a_flag_reaches_the_policies_that_use_it_and_brackets_win():
    specs = ["drrb", "drrb[delta=0.2, radius=tight]", "tally", "central"]
    policies = problem_of(policy=specs, delta=0.1, q=3).policies
    assert [(each.delta, each.q) for each in policies.values()] == [
        (0.1, 3),
        (0.2, None),
        (0.1, None),
        (None, None),
    ]


def test_the_tolerance_is_in_the_users_units():
    problem = problem_of(arm_names="a,b", range="0:200", live=True, tolerance=10)
    assert problem.only_policy()[1].tolerance == 0.05
