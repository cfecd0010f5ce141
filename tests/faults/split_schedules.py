"""Schedules aimed at split: roots cut off as they count, and a coordinator that changes sides.

Sites and arms change at the same time. Afterwards the traffic stops, and every request must be
accounted for.
"""

from functools import cache
from random import Random

from support import problem_of

from faults import changes, schedules
from faults.split_invariants import SplitWatcher
from faults.world import HUB, World
from meshbandit._protocol import AddArm, Collect, RetireArm

STORM_SECONDS = 24


@cache
def problem(sites, topology, **settings):
    names = [f"s{site}" for site in range(sites)]
    usual = {"on_loss": "evict", "patience": 3, "period": 1.0, "reward_window": 1.5, "delta": 0.3}
    return problem_of(
        live=True,
        weights="traffic",
        sites=names,
        arm_names=["a", "b", "c"],
        topology=topology,
        **usual | settings,
    )


def new_world(random, sites, topology, **settings):
    """A mesh that has begun its first period, with no traffic yet."""
    world = World(problem(sites, topology, **settings), random, SplitWatcher())
    world.hub.ends_when_finished, world.stays = False, True
    run_until(world, lambda: all(map(is_counting, world.sites)))
    return world


def run_until(world, condition):
    world.run(changes.CALM_SECONDS, condition)
    assert condition(), "no progress"


def learner_of(site):
    experiment = site.experiment() if site.is_up else None
    return experiment and experiment.host and experiment.host.learner


def is_counting(site):
    return learner_of(site) and site.experiment().tracker.sampler.is_counting


def root_of(world):
    """As the coordinator has it now."""
    assignments = world.hub.session.mesh.experiments["default"].assignments
    return next(
        site for site in changes.members(world) if assignments[site.number].report_to is None
    )


def divide(world, side):
    """Cut these processes off from all the others, and return the function that heals that."""
    others = {HUB, *(site.number for site in world.sites)} - set(side)
    pairs = {pair for a in side for b in others for pair in ((a, b), (b, a))} - world.blocked
    world.blocked |= pairs
    return lambda: world.blocked.difference_update(pairs)


def cut_off_the_root(world):
    """Just when it has counted a period that not every site has heard of, if that comes soon."""
    root = root_of(world)
    side = [root.number] + [site.number for site in world.sites if world.random.random() < 0.2]

    def cut(tries):
        learner = learner_of(root)
        if tries and learner and learner.agreement.is_settled:
            world.after(0.1, cut, tries - 1)
        else:
            world.after(world.random.uniform(4, 12), divide(world, side))
            world.counts["roots cut off"] += 1

    cut(20)


def change_sides(world):
    """The coordinator sees only some sites, and then only the others."""
    numbers, seconds = [site.number for site in world.sites], world.random.uniform(6, 9)
    side = world.random.sample(numbers, world.random.randint(1, len(numbers) - 1))
    heal = divide(world, side)

    def cross():
        heal()
        world.after(seconds, divide(world, [*side, HUB]))

    world.after(seconds, cross)
    world.counts["changes of side"] += 1


def add_arm(world):
    world.operator.order(AddArm(world.random.choice("de")))


def retire_arm(world):
    world.operator.order(RetireArm(world.random.choice("abcd")))


FAULTS = (
    *(cut_off_the_root, schedules.crash) * 3,
    *(change_sides, schedules.partition, schedules.pause, changes.destroy, changes.lose_journal),
)
CHANGES = (add_arm, retire_arm, changes.add_site, changes.remove_site)


def run_schedule(seed):
    """Raises if anything is wrong, and otherwise counts what the schedule did."""
    random = Random(seed)
    topology = random.choice(("complete", "complete", "ring:2", "star", "directed-ring"))
    world = new_world(
        random,
        random.randint(2, 5),
        topology,
        # No part of a directed ring can go on alone.
        on_loss="wait" if topology == "directed-ring" or random.random() < 0.1 else "evict",
        reward_window=random.choice((0.5, 1.5, 9)),
        watch=random.choice((0, 0.2)),
    )
    for site in world.sites:
        changes.serve(world, site)
    world.loss, world.duplication = random.choice((0, 0, 0.1)), random.choice((0, 0.2))
    world.jitter_seconds, world.may_move = random.choice((0.05, 0.3, 1)), True
    for kinds, count in ((FAULTS, random.randint(1, 5)), (CHANGES, random.randint(0, 3))):
        for _ in range(count):
            world.after(2 + random.random() * STORM_SECONDS / 3, random.choice(kinds), world)
    world.run(STORM_SECONDS, lambda: False)
    world.loss, world.jitter_seconds = 0, 0.01
    run_until(world, lambda: not world.blocked)
    changes.repair(world)
    changes.check_progress(world)
    check_counts(world, drained_summary(world))
    world.counts["new epochs"] += (
        world.hub.session.mesh.experiments["default"].record.epochs[-1].number
    )
    return world.counts + world.watcher.counts


def drained_summary(world):
    """Stop the traffic, and collect once every member has heard what became of its requests."""

    def is_drained(site):
        learner = learner_of(site)
        if not learner or learner._handovers.inherited:
            return False
        return not site.experiment().report().site_findings.waiting

    world.has_traffic = False
    run_until(world, lambda: all(map(is_drained, changes.members(world))))
    world.operator.order(Collect())
    changes.wait_for_answers(world)
    return world.results.written["default"]


def check_counts(world, summary):
    """The sites' own counts add up to the evidence. One that is gone may not know its last."""
    counts = summary["site_requests"].values()
    counted, waiting = (sum(each[kind] for each in counts) for kind in ("counted", "waiting"))
    assert all(each["uncounted"] >= each["passed_over"] >= 0 for each in counts)
    if not world.watcher.audits["default"].has_forked:
        assert counted <= summary["requests"], "the sites claim more than the evidence holds"
        if not summary["incomplete_sites"]:
            assert summary["requests"] <= counted + waiting, "the counts do not add up"
            world.counts["exact counts"] += not waiting
