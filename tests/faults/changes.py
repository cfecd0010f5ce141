"""A live mesh under faults, while an operator changes its experiments, arms and sites.

A seed picks the mesh, the faults and the commands. Once the faults have stopped and the operator
has dealt with the sites that are gone, the mesh must move again, and its counts must add up.
"""

from functools import cache
from random import Random

from support import problem_of

from faults import schedules
from faults.application import check_counts, run_application
from faults.invariants import Watcher
from faults.world import World
from meshbandit._core import Phase
from meshbandit._protocol import (
    AddArm,
    AddSite,
    Collect,
    EndExperiment,
    ListExperiments,
    Refused,
    RemoveSite,
    RetireArm,
    StartExperiment,
)
from meshbandit._state import Stored

STORM_SECONDS, CALM_SECONDS = 14, 200
TOPOLOGIES = ("ring:2", "ring:2", "complete", "path", "star", "directed-ring")
POLICIES = ("split", "split", "split", "tally[goal=decide]")
MEANS = {"a": 0.6, "b": 0.5, "c": 0.2, "d": 0.9, "e": 0.4}
SECONDS_BETWEEN_CHOICES = 0.5


def settings_of(policy):
    """Short windows and periods, so that many of both fit into a schedule."""
    own = {"period": 1.0} if policy.startswith("split") else {}
    return {"arm_names": ["a", "b", "c"], "policy": [policy], "reward_window": 1.5, **own}


@cache
def problem(sites, topology, policy, on_loss):
    names = [f"s{site}" for site in range(sites)]
    return problem_of(
        live=True,
        sites=names,
        topology=topology,
        patience=3,
        on_loss=on_loss,
        **settings_of(policy),
    )


def new_world(random, watcher, policies=POLICIES):
    on_loss = random.choice(("evict", "evict", "wait"))
    shape = random.randint(3, 5), random.choice(TOPOLOGIES), random.choice(policies), on_loss
    world = World(problem(*shape), random, watcher)
    world.hub.ends_when_finished, world.stays, world.policies = False, True, policies
    for site in world.sites:
        serve(world, site)
    world.run(CALM_SECONDS, lambda: all(is_placed(site) for site in world.sites))
    return world


def is_placed(site):
    return site.is_up and site.core.record.site is not None


def serve(world, site):
    def reward_of(site, arm):
        return float(world.random.random() < MEANS[arm])

    seconds = SECONDS_BETWEEN_CHOICES * world.random.uniform(0.5, 1.5)
    world.after(1, run_application, world, site, reward_of, seconds)


def run_schedule(seed, watcher=None, policies=POLICIES):
    """Raises if anything is wrong, and otherwise counts what the schedule did."""
    random = Random(seed)
    world = new_world(random, watcher or Watcher(), policies)
    storm(world)
    repair(world)
    check_progress(world)
    stop(world)
    for name, summary in world.results.written.items():
        check_counts(world, name, summary)
        world.counts["new epochs"] += summary["epochs"][-1]["epoch"]
        world.counts["results that name a lacking site"] += bool(summary["incomplete_sites"])
    for command, answer in world.operator.answers:
        kind = "refused commands" if isinstance(answer, Refused) else type(command).__name__
        world.counts[kind] += 1
    for site in world.sites:
        assert site.error is None or site.may_be_refused, site.error
    return world.counts


def storm(world):
    random = world.random
    world.loss, world.duplication = random.choice((0, 0.03, 0.2)), random.choice((0, 0.2))
    world.jitter_seconds, world.may_move = random.choice((0.05, 0.3, 2)), True
    faults = (schedules.crash,) * 3 + (schedules.partition, schedules.pause, destroy, lose_journal)
    changes = (start_experiment, end_experiment, add_arm, retire_arm, add_site, remove_site, look)
    for choices, most in ((faults, 6), (changes, 5)):
        for _ in range(random.randint(1, most)):
            world.after(random.random() * STORM_SECONDS / 2, random.choice(choices), world)
    world.run(STORM_SECONDS, lambda: False)
    world.loss, world.jitter_seconds = 0, 0.01


def destroy(world):
    """A site goes for good. One is always left."""
    living = [site for site in world.sites if not site.has_ended and site.disk.parts]
    if len(living) > 2:
        site = world.random.choice(living)
        site.is_up, site.has_ended = False, True
        world.counts["lost sites"] += 1


def lose_journal(world):
    """A site's agent starts again with an empty disk, and is refused until it is allowed in."""
    site = world.random.choice(world.sites)
    if is_placed(site):
        site.is_up, site.disk, site.may_be_refused = False, Stored(), True
        world.after(1, keep_restarting, world, site)
        world.counts["lost journals"] += 1


def keep_restarting(world, site):
    """As a service manager does, with an agent that ends because it was refused."""
    if site.error is not None and site.core.record.mesh is None:
        site.has_ended, site.error = False, None
    world.revive(site)
    world.after(2, keep_restarting, world, site)


def some_experiment(world):
    return world.random.choice(("default", "default", "second"))


def start_experiment(world):
    world.operator.order(
        StartExperiment("second", settings_of(world.random.choice(world.policies)))
    )


def end_experiment(world):
    world.operator.order(EndExperiment(some_experiment(world), world.random.choice((None, "b"))))


def add_arm(world):
    world.operator.order(AddArm(world.random.choice("de"), some_experiment(world)))


def retire_arm(world):
    name, arm = some_experiment(world), world.random.choice("abcd")

    def check(answer):
        for site in world.sites if not isinstance(answer, Refused) else ():
            config = is_placed(site) and site.experiment(name) and site.experiment(name).config
            if config and site.name not in answer.unreached and site.core.released is None:
                is_member = site.core.record.membership == "member" and not site.core.refusal
                assert (
                    config.arms.index(arm) in config.retired or not is_member or site.may_be_refused
                )

    world.operator.order(RetireArm(arm, name), check)


def add_site(world):
    name = world.random.choice(("new", "newer", "s0"))

    def start_agent(answer):
        if not isinstance(answer, Refused) and all(site.name != name for site in world.sites):
            site = world.add_site(world.hub.session.mesh.number_of(name), name)
            site.may_be_refused = True  # It may be removed again before it has joined.
            world.after(2, keep_restarting, world, site)
            serve(world, site)

    world.operator.order(AddSite(name), start_agent)


def remove_site(world):
    world.operator.order(RemoveSite(world.random.choice(world.sites).name))


def look(world):
    world.operator.order(world.random.choice((Collect(), ListExperiments())))


def wait_for_answers(world):
    world.run(CALM_SECONDS, lambda: not world.operator.waiting)
    assert not world.operator.waiting, f"no answer to {list(world.operator.waiting.values())}"


def repair(world):
    """The operator removes the sites that are gone, and takes back all the others."""
    wait_for_answers(world)
    records = world.hub.session.record.sites
    is_gone = [site for site in world.sites if site.has_ended and site.error is None]
    for site in sorted(world.sites, key=lambda site: site in is_gone) * 2:
        entry, is_heard = records[site.number], is_placed(site)
        has_left_out = is_heard and any(e.phase is Phase.LEFT_OUT for e in site.core.experiments)
        if site in is_gone:
            world.operator.order(RemoveSite(site.name))
        elif entry.membership != "removed" and (has_left_out or not is_heard):
            world.operator.order(AddSite(site.name))
        wait_for_answers(world)


def members(world):
    present = world.hub.session.mesh.present()
    return [site for site in world.sites if site.number in present]


def check_progress(world):
    """Every running experiment must take further steps at every site, unless it is done."""
    mesh = world.hub.session.mesh
    world.run(8, lambda: False)

    def steps():
        hosts = {
            (site.name, each.config.name): site.experiment(each.config.name)
            for site in members(world)
            for each in mesh.running()
            if site.number in each.assignments
        }
        return {key: each and each.active_host and each.host.learner for key, each in hosts.items()}

    before = {key: (learner, learner and learner.steps) for key, learner in steps().items()}

    def stuck():
        return [
            key
            for key, learner in steps().items()
            if not learner or not _has_moved(learner, before.get(key))
        ]

    world.run(CALM_SECONDS, lambda: not stuck())
    assert not stuck(), f"no progress after the faults ended, at {stuck()}"
    for site in world.sites:
        entry = mesh.record.sites[site.number]
        is_alive = site.is_up and site.core.released is None
        assert not is_alive or entry.membership in ("member", "removed"), f"{site.name} is not back"


def _has_moved(learner, before):
    earlier, steps = before or (None, 0)
    return learner.finished or learner.steps > (steps if earlier is learner else 0) + 1


def stop(world):
    """Faults come during the stop too. Whoever misses the end learns of it later."""
    random = world.random
    world.operator.order(Collect(stop=True))
    for _ in range(random.randint(0, 2)):
        fault = random.choice((schedules.crash, schedules.partition, schedules.pause, fill_disk))
        world.after(random.random(), fault, world)
    world.run(CALM_SECONDS, lambda: world.hub.is_up and world.hub.core.result is not None)
    assert world.hub.core.result is not None, "the mesh never stopped"
    world.run(CALM_SECONDS, lambda: all(has_heard_of_the_end(site) for site in world.sites))
    assert all(has_heard_of_the_end(site) for site in world.sites), "a site never heard of the end"


def has_heard_of_the_end(site):
    return site.has_ended or site.core.record.mesh is None


def fill_disk(world):
    world.results.is_full = True
    world.after(world.random.uniform(1, 8), setattr, world.results, "is_full", False)
