"""The sample of a live mesh, which has been through every kind of change."""

from random import Random

from faults.commands import start_traffic
from faults.live_world import LiveWorld, live_problem

from meshbandit._mesh.messages import (
    AddArm,
    AddSite,
    EndExperiment,
    ListExperiments,
    Refused,
    RemoveSite,
    RetireArm,
    StartExperiment,
)
from meshbandit._site.core import events

KEY = "visitor-7"
TIE = {"arm_names": ["b", "e"], "delta": 1e-9, "reward_window": 1.5}
CHANGES = (
    StartExperiment("batches", {**TIE, "policy": ["tally"]}),
    StartExperiment("masked", {**TIE, "policy": ["split"], "private": True}),
    StartExperiment("over", {**TIE, "policy": ["split"]}),
    AddArm("d"),
    RetireArm("c"),
    RemoveSite("s3"),
    AddSite("invited"),
    EndExperiment("over", ["e"]),
    ListExperiments(),
)


def problem():
    return live_problem(4, policy="split", topology="complete", delta=1e-9)


def eventful_mesh(listen):
    """`listen` is given the world before anything changes."""
    world = LiveWorld(problem(), Random(0), tick_seconds=0.5)
    listen(world)
    for site in world.sites:
        start_traffic(world, site)
    for command in CHANGES:
        world.wait(2)
        assert not isinstance(world.command(command), Refused)
    world.wait(8)
    world.has_traffic = False
    return world


def choice_for_the_key(world):
    site = world.sites[0]
    tracker = site.experiment().tracker
    chosen = tracker.choose(site.now, KEY)
    assert site.handle(events.Served((0,)))
    return [tracker.id_of(chosen), chosen.pick.arm]
