"""A site that is started twice, from copies of one state folder, on a simulated network."""

from random import Random

import pytest
from faults.changes import is_placed, problem, serve
from faults.invariants import Watcher
from faults.world import World


@pytest.mark.parametrize("has_coordinator", [True, False])
@pytest.mark.parametrize("age_seconds", [0, 10], ids=["a fresh copy", "an old copy"])
@pytest.mark.parametrize("policy", ["split", "tally[goal=decide]"])
@pytest.mark.parametrize("seed", range(2))
def test_the_copy_steps_down_and_the_first_goes_on(seed, policy, age_seconds, has_coordinator):
    world = World(problem(3, "ring:2", policy, "wait"), Random(seed), Watcher())
    world.hub.ends_when_finished, world.watcher.expects_refusals = False, True
    for site in world.sites:
        serve(world, site)
    world.run(60, lambda: all(map(is_placed, world.sites)))
    world.run(3, lambda: False)
    first, saved = world.sites[1], world.sites[1].disk.in_memory()
    world.run(age_seconds, lambda: False)
    world.hub.is_up, world.hub.has_ended = has_coordinator, not has_coordinator
    copy = world.add_site(first.number, first.name)
    copy.disk = saved
    world.run(30, lambda: copy.error)
    assert f"already running at {first.address}" in str(copy.error)
    learner = first.experiment().host.learner
    steps = learner.steps
    world.run(60, lambda: learner.steps > steps + 3)
    assert first.error is None and (learner.steps > steps + 3 or learner.finished)
    assert all(site.contacts[1].address == first.address for site in world.sites[0:3:2])
