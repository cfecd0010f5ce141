"""A site that is started twice, from copies of one state folder, on a simulated network."""

from random import Random

import pytest
from faults.commands import start_traffic
from faults.invariants import Watcher
from faults.live_world import LiveWorld, live_problem


@pytest.mark.parametrize("has_coordinator", [True, False])
@pytest.mark.parametrize("age_seconds", [0, 10], ids=["a fresh copy", "an old copy"])
@pytest.mark.parametrize("policy", ["split", "tally[goal=decide]"])
def test_the_copy_steps_down_and_the_first_goes_on(policy, age_seconds, has_coordinator):
    problem = live_problem(3, topology="ring:2", policy=policy, on_loss="wait", delta=1e-9)
    world = LiveWorld(problem, Random(0), tick_seconds=0.25)
    world.watcher = Watcher()  # The audit of split would take both copies for one agent.
    world.watcher.expects_refusals = True
    for site in world.sites:
        start_traffic(world, site)
    world.wait(3)
    first, saved = world.sites[1], world.sites[1].disk.in_memory()
    world.wait(age_seconds)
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
