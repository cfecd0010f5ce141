"""Every arm has a value for OpenFeature, and all are of one type, however the arms change."""

import json
from random import Random

import pytest
from faults.live_world import LiveWorld
from msgspec.structs import replace
from support import problem_of

from meshbandit import InputError
from meshbandit._mesh.messages import AddArm, Refused, StartExperiment
from meshbandit_coordinator._membership.configs import experiment_config
from meshbandit_coordinator._membership.resuming import require_same_settings


def problem_with(arms, values=None):
    return problem_of(live=True, sites=["north"], arm_names=arms, values=values)


@pytest.mark.parametrize(
    ("arms", "text", "expected"),
    [
        (["a", "b"], None, []),
        (["false", "true"], None, [False, True]),
        (["True", "False"], None, []),
        (["true", "false", "auto"], None, []),
        (["true", "false", "auto"], "auto=true", [True, False, True]),
        (["true", "false"], 'true="yes",false="no"', ["yes", "no"]),
        (["a", "b"], " b = 2 ,\n a = 1, ", [1, 2]),
        (["a", "b"], "a=1,b=2.5", [1.0, 2.5]),
        (["a", "b"], 'a={"x": [1, null], "b": "b=2,"},b={}', [{"x": [1, None], "b": "b=2,"}, {}]),
        (["x", "x=1,y", "\u00e9"], "x=1,y=[2],e\u0301=[3],x=[1]", [[1], [2], [3]]),
    ],
)
def test_values_are_read_by_arm(arms, text, expected):
    assert repr([json.loads(each) for each in problem_with(arms, text).arm_values]) == repr(
        expected
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a=1", "none for b"),
        ("", "none for a, b"),
        ("1,2", "ARM=JSON"),
        ("a=1,c=2", "'c' is not an arm"),
        ("a=1,a=2,b=3", "more than once"),
        ("a=red,b=blue", "double quotes"),
        ("a=1 b=2", "followed by"),
        ("a=1,b=true", "one type"),
        ("a=1.5,b=true", "one type"),
        ('a=1,b="2"', "one type"),
        ("a=[],b={}", "one type"),
        ("a=null,b=null", "null"),
        ("a=1,b=NaN", "not finite"),
        ("a=[1],b=[1e999]", "not finite"),
        ('a="",b="\\ud83d"', "half a character"),
        ("a=0.5,b=" + "9" * 400, r"2\^53"),
        ("a=[],b=" + "[" * 33 + "]" * 33, "32 levels"),
        ("a=[],b=" + "[" * 30_000, "not JSON"),
        ('a="",b="' + "x" * 70_000 + '"', "65,536 characters"),
    ],
    ids=lambda each: each[:20],
)
def test_values_that_an_application_might_not_see_are_refused(text, words):
    with pytest.raises(InputError, match=f"^--values: .*{words}"):
        problem_with(["a", "b"], text)


def test_an_added_arm_needs_a_value_of_the_same_type():
    world = LiveWorld(problem_with(["a", "b"], "a=0.5,b=1"), Random(0), tick_seconds=0.5)
    world.command(StartExperiment("switch", {"arm_names": ["true", "false"]}))
    world.command(StartExperiment("plain", {"arm_names": ["x", "y"]}))
    for _ in range(2):
        assert not isinstance(world.command(AddArm("c", value="2")), Refused)
    for command, words in [
        (AddArm("d"), "with --value"),
        (AddArm("d", value='"2"'), "one type"),
        (AddArm("d", value="2,3"), "followed by"),
        (AddArm("c", value="3"), "cannot change"),
        (AddArm("maybe", "switch"), "is a boolean"),
        (AddArm("z", "plain", "1"), "started with --values"),
    ]:
        assert words in world.command(command).reason
    config = world.sites[0].experiment().config
    assert (config.arms, config.arm_values) == (["a", "b", "c"], ["0.5", "1.0", "2.0"])


def test_a_restart_keeps_the_values_that_the_run_began_with():
    problem = problem_with(["a", "b"], "a=1,b=2")
    stored = experiment_config(problem, 0, "default")
    require_same_settings(problem, replace(stored, arms=[*"abc"], arm_values=[*"123"]))
    for other in None, "a=1,b=3":
        with pytest.raises(InputError, match="began with --values a=1,b=2"):
            require_same_settings(problem_with(["a", "b"], other), stored)
    switch = problem_with(["true", "false"])
    as_released = replace(experiment_config(switch, 0, "default"), arm_values=[])
    require_same_settings(switch, as_released)
