"""Names follow one rule, however they come in."""

from random import Random

import pytest
from faults.live_world import LiveWorld
from support import problem_of

from meshbandit import InputError
from meshbandit._base import canonical
from meshbandit._mesh.messages import AddArm, AddSite, Refused, StartExperiment
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario

COMPOSED, DECOMPOSED = "Z\u00fcrich", "Zu\u0308rich"
NAMES = {
    "no\u00a0break": "no\u00a0break",
    DECOMPOSED: COMPOSED,
    "bell\a": None,
    "x" * 201: None,
    "\u200b": None,
}


@pytest.fixture
def world():
    problem = problem_of(live=True, sites="x,y,z", arm_names="a,b", patience=3)
    return LiveWorld(problem, Random(0), tick_seconds=0.5)


def taken(read):
    try:
        return read()
    except InputError:
        return None


@pytest.mark.parametrize(("typed", "name"), NAMES.items(), ids=range(len(NAMES)))
def test_tables_flags_and_files_take_a_name_alike(typed, name, tmp_path):
    table, file = tmp_path / "m.csv", tmp_path / "s.toml"
    table.write_text(f"site,a,{typed}\nx,0.1,0.2\n", encoding="utf-8")
    escaped = "".join(f"\\u{ord(each):04x}" for each in typed)
    file.write_text(f'arm-names = ["a", "{escaped}"]')
    assert taken(lambda: canonical(problem_of(means=table).arms[1])) == name
    assert taken(lambda: problem_of(arm_names=f"a,{typed}").arms[1]) == name
    assert taken(lambda: problem_of(arm_names="a,b", sites=f"x,{typed}").sites[1]) == name
    assert taken(lambda: load_problem(load_scenario(file, {})).arms[1]) == name


@pytest.mark.parametrize(("typed", "name"), NAMES.items(), ids=range(len(NAMES)))
def test_commands_take_it_as_they_do(typed, name, world):
    answers = [
        world.command(AddArm(typed)),
        world.command(AddSite(typed)),
        world.command(StartExperiment(typed, {"arm_names": ["a", "b"]})),
        world.command(StartExperiment("later", {"arm_names": ["a", typed]})),
    ]
    assert [isinstance(each, Refused) for each in answers] == [name is None] * 4
    if name is not None:
        config = world.mesh.config
        first, named, later = config.experiments
        assert {first.arms[-1], config.sites[-1], named.name, later.arms[-1]} == {name}


def test_two_forms_of_a_name_are_one_experiment_and_one_arm(world):
    for form in (DECOMPOSED, COMPOSED):
        answer = world.command(StartExperiment(form, {"arm_names": ["a", DECOMPOSED]}))
        assert not isinstance(answer, Refused), answer
    assert list(world.mesh.experiments) == ["default", COMPOSED]
    assert world.mesh.experiments[COMPOSED].began_with({"arm_names": ["a", COMPOSED]})
    assert not world.mesh.experiments[COMPOSED].began_with({"arm_names": ["a", "b"]})
    with pytest.raises(InputError, match="more than once"):
        problem_of(arm_names=[COMPOSED, DECOMPOSED])
