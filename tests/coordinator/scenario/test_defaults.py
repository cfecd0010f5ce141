"""The defaults of each use, and what a stored run or scenario keeps of earlier ones."""

import asyncio
from math import inf

import pytest
from support import hub, options_for, problem_of

from meshbandit import InputError
from meshbandit._api.process import Measurer
from meshbandit._site.runtime import serve
from meshbandit._storage import Stored
from meshbandit_coordinator._membership import Mesh, open_records
from meshbandit_coordinator._scenario import load_problem, settings_in
from meshbandit_coordinator._settings import load_scenario, resolved_settings, scenario_text

DAY = 86_400
NAMED = {"sites": "x,y,z", "arm_names": "a,b"}
LIVE = {**NAMED, "live": True}
SERVED = {
    "policy": ["split"],
    "min_duration": 7 * DAY,
    "private": False,
    "clip": None,
    "reward_window": DAY,
    "default_reward": 0,
    "sticky_for": None,
    "on_loss": "evict",
}
FORMAT_1 = SERVED | {
    **{"policy": ["tally"], "min_duration": 0, "clip": False, "reward_window": 300},
    **{"default_reward": "skip", "sticky_for": 30 * DAY, "on_loss": "wait"},
}


def mesh_of(problem, disk=None):
    disk = Stored() if disk is None else disk
    records = open_records(disk, problem, "run", 0.0)
    mesh = Mesh(problem, records)
    disk.apply(records.changes())
    return mesh


def settings_of(mesh, name="default"):
    settings = settings_in(mesh.experiments[name].config)
    return {key: value for key, value in settings.items() if key in SERVED}


def from_file(folder, text):
    (folder / "scenario.toml").write_text(text)
    return load_problem(load_scenario(folder / "scenario.toml", {}))


def test_an_experiment_that_is_served_waits_a_week_and_counts_silence():
    assert settings_of(mesh_of(problem_of(**LIVE))) == SERVED
    mesh = mesh_of(problem_of(live=True, sites="x,y,z"))
    mesh.start_experiment("later", {"arm_names": ["a", "b"], "private": True}, 0.0)
    assert settings_of(mesh, "later") == SERVED | {"private": True}


@pytest.mark.parametrize(
    ("settings", "policy", "is_private"),
    [
        ({}, "drrb", False),
        ({"private": True}, "tally", True),
        (NAMED, "split", True),
        ({**NAMED, "private": False}, "split", False),
        ({**NAMED, "topology": "path"}, "split", False),
        ({**NAMED, "replay": "sample"}, "drrb", False),
        ({**NAMED, "goal": "decide"}, "tally", True),
        ({**NAMED, "pull": "m:f"}, "tally[goal=decide]", True),
        ({**NAMED, "pull": "m:f", "goal": "reward"}, "tally", True),
        ({**LIVE, "pull": "m:f"}, "split", False),
        ({**LIVE, "goal": "decide"}, "tally", False),
        ({**LIVE, "weights": "equal"}, "tally", False),
    ],
)
def test_the_policy_and_the_masks_follow_the_use(settings, policy, is_private):
    problem = problem_of(**settings)
    assert (list(problem.policies), problem.is_private) == ([policy], is_private)
    assert problem.policies[policy].min_duration == 0


@pytest.mark.parametrize(
    ("settings", "silence"),
    [
        ({"range": "5:9"}, 5),
        ({"range": "0:500", "minimize": True}, 500),
        ({"range": "-25:60"}, 0),
        ({"threshold": 30}, 0),
        ({"threshold": 200, "minimize": True}, pytest.approx(200)),
        ({"threshold": 200, "minimize": True, "range": "0:900"}, 900),
    ],
)
def test_silence_is_the_worst_value_or_no_gain_and_no_loss(settings, silence):
    problem = problem_of(**LIVE, **settings)
    default = problem.scenario.experiment.default_reward
    assert default == silence and abs(default) < inf
    assert problem.scale.threshold is None or problem.scale.to_unit(default) == 0


def test_a_run_that_cannot_be_masked_says_who_sees_what(caplog):
    problem_of(**NAMED, topology="path")
    assert "y sees those of x, y sees those of z" in caplog.text


@pytest.mark.parametrize("settings", [NAMED, LIVE])
def test_drrb_says_what_it_gives_away_where_the_rewards_are_at_the_sites(settings, caplog):
    assert problem_of(policy="drrb").caveats == [] and not caplog.text
    (caveat,) = problem_of(**settings, policy="drrb").caveats
    assert "work out each of its rewards" in caveat and caveat in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("reward_window", "5m", "--reward-window 1d, and not --reward-window 5m"),
        ("default_reward", "skip", "--default-reward 0, and not --default-reward skip"),
        ("sticky_for", "30d", "no --sticky-for, and not --sticky-for 30d"),
        ("clip", False, "no --clip, and not --no-clip"),
        ("min_duration", "1h", "--min-duration 7d, and not --min-duration 1h"),
        ("policy", "tally", "--policy split, and not --policy tally"),
    ],
)
def test_a_restart_with_another_setting_is_refused_and_names_it(name, value, words):
    mesh_of(problem_of(**LIVE), disk := Stored())
    with pytest.raises(InputError, match=words):
        mesh_of(problem_of(**LIVE, **{name: value}), disk)
    assert settings_of(mesh_of(problem_of(**LIVE, reward_window="24h", clip=True), disk)) == SERVED


def test_a_goal_that_chose_the_policy_starts_and_resumes_a_mesh():
    disk = Stored()
    for given in ({"goal": "decide"}, {"goal": "decide"}, {}):
        mesh = mesh_of(problem_of(**LIVE, **given), disk)
        assert settings_of(mesh)["policy"] == ["tally[goal=decide]"]
    with pytest.raises(InputError, match="--state"):
        mesh_of(problem_of(**LIVE, goal="reward"), disk)


def test_a_stored_experiment_keeps_its_settings_and_its_result_records_them(tmp_path):
    problem, disk = from_file(tmp_path, scenario_text({**LIVE, "format": 1})), Stored()
    mesh = Mesh(problem, records := open_records(disk, problem, "run", 0.0))
    mesh.start_experiment("later", {"arm_names": ["a", "b"], "format": 1}, 0.0)
    del mesh.experiments["later"].record.settings["format"]  # As the last release stored it.
    disk.apply(records.changes())
    resumed = mesh_of(problem_of(**LIVE), disk)
    for name, experiment in resumed.experiments.items():
        assert settings_of(resumed, name) == FORMAT_1
        problem = experiment.problem
        recorded = {"policy": list(problem.policies), **resolved_settings(problem.scenario)}
        assert settings_of(mesh_of(from_file(tmp_path, scenario_text(recorded)))) == FORMAT_1


def test_a_scenario_of_format_1_with_rewards_at_the_sites_keeps_drrb(tmp_path):
    problem = from_file(tmp_path, scenario_text({**NAMED, "format": 1}))
    assert list(problem.policies) == ["drrb"] and not problem.is_private


STALLS = """
from itertools import count

calls = count(1)

async def latency(site, arm):
    return 70 if arm == "b" else 4_000 if next(calls) % 25 == 0 else 30
"""


@pytest.mark.parametrize("clip", [None, False])
async def test_measurements_above_the_range_hold_the_certificate(clip, tmp_path):
    """The coordinator is not told that the agents measure. The first arm averages 189."""
    (tmp_path / "stalls.py").write_text(STALLS)
    settings = {**NAMED, "range": "0:200", "minimize": True, "clip": clip}
    async with hub(tmp_path, **settings) as coordinator:
        measurers = [Measurer(f"{tmp_path}/stalls.py:latency", None, 60, 3) for _ in "xyz"]
        options = options_for(coordinator, feed="measured")
        await asyncio.gather(*(serve(options, [each]) for each in measurers))
        summary = await coordinator.summary
    assert (summary["policy"], summary["decided"]) == ("tally[goal=decide]", False)
    assert summary["private"] and "values outside --range" in summary["held"][0]
