"""A coordinator whose journal is old or gone takes the mesh back from its agents."""

from random import Random

import pytest

from faults.application import check_counts
from faults.commands import start_traffic
from faults.live_world import LiveWorld, live_problem
from faults.mishaps import divide, restart_coordinator
from faults.world import HUB, OPERATOR
from meshbandit import RunError
from meshbandit._mesh.messages import (
    AddArm,
    Collect,
    EndExperiment,
    Refused,
    RemoveSite,
    StartExperiment,
)
from meshbandit._storage import Stored

SECOND = StartExperiment("second", {"arm_names": ["b", "e"], "reward_window": 1.5})


def busy_mesh(**settings):
    problem = live_problem(4, policy="split", topology="complete", delta=1e-9, **settings)
    world = LiveWorld(problem, Random(0), tick_seconds=0.5)
    for site in world.sites:
        start_traffic(world, site)
    world.wait(3)
    return world


def arms_at(site):
    return site.experiment().config.arms


def stop_with_all_counts(world):
    assert not isinstance(world.command(Collect(stop=True)), Refused)
    for name, summary in world.results.written.items():
        assert not summary["incomplete_sites"], name
        check_counts(world, name, summary)
    return world.results.written


@pytest.mark.parametrize("has_backup", [True, False])
def test_every_change_and_every_reward_is_in_the_results(has_backup):
    world = busy_mesh()
    disk = world.hub.disk.in_memory() if has_backup else Stored()
    for command in (AddArm("d"), SECOND, RemoveSite("s3")):
        assert not isinstance(world.command(command), Refused)
        world.wait(3)
    restart_coordinator(world, disk)
    world.wait(1)
    assert not isinstance(world.command(AddArm("e")), Refused)
    assert [arms_at(site) for site in world.sites[:3]] == [[*"abcde"]] * 3
    written = stop_with_all_counts(world)
    assert written.keys() == {"default", "second"}
    assert all(sum(each["pulls"]["s3"].values()) for each in written.values())


def test_a_stop_that_comes_at_once_loses_no_experiment():
    world = busy_mesh()
    backup = world.hub.disk.in_memory()
    world.command(SECOND)
    world.wait(5)
    world.hub.disk, world.watcher.expects_refusals = backup, True
    world.hub.start()
    assert stop_with_all_counts(world)["second"]["rewards"]["b"]["rewarded"]


def test_the_number_of_an_arm_is_never_given_twice():
    """Only one site has had the lost change, and that is the one that the coordinator misses."""
    world = busy_mesh(on_loss="wait")
    backup, holder = world.hub.disk.in_memory(), world.sites[0]
    heal = divide(world, [1, 2, 3])
    world.command(AddArm("d"))
    heal()
    world.blocked |= {(HUB, 0), (0, HUB)}
    restart_coordinator(world, backup)
    assert "s0 may hold a change" in world.command(AddArm("e")).reason
    assert arms_at(holder) == [*"abcd"] and arms_at(world.sites[1]) == [*"abc"]
    world.blocked.clear()
    assert not isinstance(world.command(AddArm("e")), Refused)
    assert [arms_at(site) for site in world.sites] == [[*"abcde"]] * 4


def test_a_change_that_reached_no_site_gives_way_to_one_that_did():
    world = busy_mesh(on_loss="wait")
    backup = world.hub.disk.in_memory()
    world.command(AddArm("d"))
    heal = divide(world, [HUB, OPERATOR])
    restart_coordinator(world, backup)
    world.mesh.revise()  # It now has the sites' number, for another change.
    assert world.mesh.record.revision == world.sites[0].core.record.revision
    heal()
    world.wait_for(lambda: world.mesh.config.experiments[0].arms == [*"abcd"])


def test_a_site_whose_change_the_others_have_gone_on_without_is_refused_and_serves_on():
    world = busy_mesh()
    backup, holder = world.hub.disk.in_memory(), world.sites[0]
    heal = divide(world, [1, 2, 3])
    world.operator.order(AddArm("d"))
    world.run(1, lambda: "d" in arms_at(holder))
    world.operator.waiting.clear()
    heal()
    heal = divide(world, [0])
    restart_coordinator(world, backup)
    world.wait_for(lambda: world.mesh.record.sites[0].membership == "evicted")
    world.command(AddArm("e"))
    heal()
    world.wait_for(lambda: holder.core.refusal)
    assert "empty folder" in holder.core.refusal and holder.is_up
    assert arms_at(holder) == [*"abcd"] and arms_at(world.sites[1]) == [*"abce"]
    assert "s0" in world.command(Collect()).summary["incomplete_sites"]


def test_a_coordinator_with_another_key_takes_nothing_and_restarted_agents_serve_on():
    world = busy_mesh()
    world.hub.secret = b"x" * 32
    restart_coordinator(world, Stored())
    for site in world.sites:
        site.start()
    world.wait_for(lambda: all(site.core.refusal for site in world.sites))
    assert all(site.is_up for site in world.sites) and not world.mesh.record.has_started


def test_a_coordinator_of_another_scenario_takes_nothing():
    world = busy_mesh()
    world.problem = live_problem(5, policy="split")
    restart_coordinator(world, Stored())
    world.wait_for(lambda: all(site.core.refusal for site in world.sites))
    assert world.mesh.record.run != "run"


def test_the_backup_that_a_site_keeps_shows_it_nothing():
    world = busy_mesh()
    backup = world.sites[0].disk.parts["backup"]
    assert backup and not any(word in backup for word in (b"experiment", world.sites[1].key))


def test_only_a_site_that_a_result_lacks_has_unreported_counts():
    world = busy_mesh(on_loss="wait")
    world.blocked |= {(HUB, 2), (2, HUB)}
    world.command(Collect(stop=True))
    world.wait_for(lambda: all(site.core.released for site in world.sites))
    assert [site.core.has_unreported_counts for site in world.sites] == [False, False, True, False]


def test_a_stop_ends_though_the_result_of_an_ended_experiment_is_gone(monkeypatch):
    def read(experiment):
        raise RunError("its result can no longer be read")

    world = busy_mesh()
    world.command(EndExperiment("default", ["a"]))
    monkeypatch.setattr(world.results, "read", read)
    assert not isinstance(world.command(Collect(stop=True)), Refused)
    world.wait_for(lambda: all(site.core.released for site in world.sites))


@pytest.mark.parametrize("is_restored", [True, False])
@pytest.mark.parametrize("seconds_down", [0, 10])
def test_a_result_names_a_site_just_if_it_was_restored_from_a_backup(seconds_down, is_restored):
    """After a long absence it has been evicted, and so has no channel that could show it."""
    world = busy_mesh(period=30, reward_window=30)
    site = world.sites[1]
    backup = site.disk.in_memory()
    world.wait(40)
    site.is_up = False
    world.wait(seconds_down)
    world.watcher.expects_refusals = True
    world.watcher.stored = world.watcher.restarted = lambda site: None
    site.disk = backup if is_restored else site.disk
    site.start()
    world.wait(10)
    assert list(world.command(Collect()).summary["incomplete_sites"]) == ["s1"] * is_restored
