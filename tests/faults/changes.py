"""A live mesh under faults, while an operator changes its experiments, arms and sites.

A seed picks the mesh, the faults and the commands, and the watcher checks every step. Once the
faults have stopped and the operator has dealt with the sites that are gone, the mesh must move
again. Then it is stopped, and its counts must add up.
"""

from random import Random

from faults import commands, mishaps
from faults.application import check_counts
from faults.live_world import LiveWorld, live_problem
from faults.split_invariants import check_requests, is_drained
from faults.visitors import LAUNCH, check_events
from meshbandit._mesh.messages import Collect, Refused

TOPOLOGIES = ("complete", "complete", "ring:2", "path", "star", "directed-ring")
PRIVATE_SHARE, LAUNCH_SHARE = 0.2, 0.3
PRIVATE_MESHES = ((4, "complete"), (4, "complete"), (4, "ring:2"), (3, "directed-ring"))
FAULTS = (
    *(mishaps.crash, mishaps.cut_off_the_root) * 3,
    *(mishaps.partition, mishaps.pause, mishaps.change_sides, mishaps.flap, mishaps.cut),
    *(mishaps.destroy_one_of_many, mishaps.lose_journal, mishaps.restore_coordinator),
    *(mishaps.step_clock, mishaps.restart_with_wrong_clock, mishaps.restart_with_wrong_clock),
)
CHANGES = (
    *(commands.add_arm, commands.retire_arm, commands.add_site, commands.remove_site) * 3,
    *(commands.start_experiment, commands.end_experiment, commands.look),
)
FAULTS_IN_A_STOP = (mishaps.crash, mishaps.partition, mishaps.pause, mishaps.fill_disk)


def run_schedule(seed):
    """Raises if anything is wrong, and otherwise counts what the schedule did."""
    world = new_world(Random(seed))
    storm(world)
    commands.repair(world)
    mishaps.mend_needed_links(world)
    check_progress(world)
    world.wait_for(lambda: not world.mesh.awaiting_counts(), "late counts never came")
    if world.random.random() < 0.4:
        drain(world)
    stop(world)
    check_results(world)
    for command, answer in world.operator.answers:
        kind = "refused" if isinstance(answer, Refused) else type(command).__name__
        world.counts[f"commands {kind}"] += 1
    return world.counts + world.watcher.counts


def new_world(random):
    sites, topology = random.choice((2, 3, 3, 3, 4, 5)), random.choice(TOPOLOGIES)
    if is_private := random.random() < PRIVATE_SHARE:
        sites, topology = random.choice(PRIVATE_MESHES)
    on_loss = random.choice(("evict",) * 4 + ("wait",))
    settings = {"topology": topology, "on_loss": on_loss, "private": is_private}
    if random.random() < 0.85:
        settings |= {
            "policy": "split",
            "period": 1.5,
            "delta": 0.3,
            "reward_window": random.choice((1.0, 1.0, 5.0)),
            "default_reward": random.choice(("skip", 0.0)),
            "min_duration": random.choice((0, 0, 0, 8)),
            "watch": random.choice((0, 0.2)),
        }
        if random.random() < LAUNCH_SHARE:
            settings |= LAUNCH | {"default_reward": None, "watch": 0}
            settings["exposure"] = random.choice((0.5, 1))
    else:
        settings |= {"policy": "tally[goal=decide]"}
    problem = live_problem(sites, **settings)
    world = LiveWorld(problem, random, tick_seconds=random.choice((0.5, 1, 1, 1)))
    world.counts[f"meshes that begin with {'private ' * is_private}{settings['policy']}"] += 1
    for site in world.sites:
        commands.start_traffic(world, site)
    return world


def storm(world):
    """Faults and commands come close together, and whatever has not healed by the end does then."""
    random, seconds = world.random, world.random.choice((6, 9, 14))
    world.is_stormy = True
    mishaps.spoil_network(world)
    rollouts = [(commands.ramp, commands.pause)] if world.problem.launch else []
    for kinds in (FAULTS, CHANGES, *rollouts):
        for _ in range(random.randint(1, 4)):
            world.after(random.uniform(0.5, seconds * 0.6), random.choice(kinds), world)
    world.wait(seconds)
    world.is_stormy = False
    mishaps.mend_network(world)
    world.blocked.clear()
    for process in world.processes:
        process.paused_until = 0
        world.revive(process)


def check_progress(world):
    """Every site must be back, and take further steps in each running experiment, or be done."""
    first_seen = {}

    def is_moving(site, name):
        learner = site.learner(name)
        if learner is None:
            return False
        steps = first_seen.setdefault((learner, learner.host.assignment.epoch), learner.steps)
        return learner.finished or learner.steps > steps

    def stuck():
        records, running = world.mesh.record.sites, world.mesh.running()
        return [
            (site.name, each.config.name)
            for site in world.sites
            for each in running
            if records[site.number].membership != "removed"
            and (each.keeps_evidence or site.number in each.assignments)
            and not (site.number in each.assignments and is_moving(site, each.config.name))
        ]

    world.wait_for(lambda: not stuck(), lambda: f"no progress after the faults, at {stuck()}")


def drain(world):
    """Stop the traffic, and wait until every member has heard what became of its requests."""
    world.has_traffic = False
    world.wait_for(lambda: all(map(is_drained, world.members())), "requests wait for ever")


def stop(world):
    """Faults come during the stop too. Whoever misses the end learns of it later."""

    def has_heard(site):
        return site.has_ended or site.core.record.mesh is None

    random, hub = world.random, world.hub
    world.operator.order(Collect(stop=True))
    for _ in range(random.choice((0, 0, 1, 2))):
        world.after(random.random() / 2, random.choice(FAULTS_IN_A_STOP), world)
    world.wait_for(lambda: hub.is_up and hub.core.result is not None, "the mesh never stopped")
    world.wait_for(lambda: all(map(has_heard, world.sites)), "a site never heard of the end")


def check_results(world):
    for name, summary in world.results.written.items():
        assert summary["best_arm"] not in summary["retired"], "a retired arm leads"
        assert not summary["decided"] or summary["candidates"] == [summary["best_arm"]]
        check_counts(world, name, summary)
        check_events(world, name, summary)
        if "site_requests" in summary:
            check_requests(world, name, summary)
        world.counts["new epochs"] += summary["epochs"][-1]["epoch"]
        world.counts["certificates"] += summary["decided"]
        world.counts["results that name a lacking site"] += bool(summary["incomplete_sites"])
    agents = world.hub.session.agents.admissions.agents.values()
    assert not any(each.was_rolled_back for each in agents), "a sound journal passed for an old one"
    for site in world.sites:
        assert site.error is None or site.may_be_refused, site.error
