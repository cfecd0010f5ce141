"""The operator's commands that a schedule can pick. Many are refused, which is part of the test."""

from faults import mishaps
from faults.application import run_application
from meshbandit._config import revision_in
from meshbandit._mesh.messages import (
    AddArm,
    AddSite,
    ChangeRollout,
    Collect,
    EndExperiment,
    ListExperiments,
    Refused,
    RemoveSite,
    RetireArm,
    StartExperiment,
)
from meshbandit._site.core import Phase

MEANS = {"a": 0.9, "b": 0.3, "c": 0.1, "d": 1.0, "e": 0.2}


def start_traffic(world, site):
    """Some sites are quiet. Others are busy enough for arms to be dropped in mid-storm."""

    def reward_of(site, arm):
        return None if random.random() < 0.03 else float(random.random() < MEANS[arm])

    random = world.random
    seconds, requests = random.uniform(1, 2.5), random.choice((1, 10, 30))
    world.after(random.random(), run_application, world, site, reward_of, seconds, requests)


def order(world, command, on_answer=lambda answer: None):
    """The coordinator is often killed as the command arrives, or while it is carried out."""
    random = world.random
    world.operator.order(command, on_answer)
    if random.random() < 0.2:
        world.after(random.choice((0.1, random.random())), mishaps.crash, world, world.hub)
        world.counts["kills of the coordinator in a command"] += 1


def some_experiment(world):
    return world.random.choice(["default", *world.mesh.experiments])


def start_experiment(world):
    policy = world.random.choice(("split", "tally[goal=decide]"))
    settings = {"arm_names": ["a", "b", "c"], "policy": [policy], "reward_window": 1.5}
    settings |= {"default_reward": "skip"} | ({"min_duration": 0} if policy == "split" else {})
    order(world, StartExperiment("second", settings | {"private": world.random.random() < 0.3}))


def end_experiment(world):
    order(world, EndExperiment(some_experiment(world), world.random.choice(([], ["b"]))))


def ramp(world):
    order(world, ChangeRollout("default", exposure=world.random.choice((0.1, 0.8, 1.0, 1.0))))


def pause(world):
    def resume_soon(answer):
        world.operator.order(ChangeRollout("default", is_paused=False))

    order(world, ChangeRollout("default", is_paused=True), resume_soon)


def add_arm(world):
    order(world, AddArm(world.random.choice("de"), some_experiment(world)))


def retire_arm(world):
    name, arm = some_experiment(world), world.random.choice("aabcd")

    def check(answer):
        """The application then checks that a site does not serve what it has heard is retired."""
        for site in world.members() if not isinstance(answer, Refused) else ():
            if site.is_placed and site.name not in answer.unreached and not site.may_be_refused:
                config = site.experiment(name).config
                assert config.arms.index(arm) in config.retired, "a change was not in force"

    order(world, RetireArm(arm, name), check)


def add_site(world):
    name = world.random.choice(("new", "new", "newer", "s0"))

    def start_agent(answer):
        if not isinstance(answer, Refused) and all(site.name != name for site in world.sites):
            site = world.add_site(world.mesh.number_of(name), name)
            site.may_be_refused = True  # It may be removed again before it has joined.
            world.after(2, world.keep_restarting, site)
            start_traffic(world, site)

    order(world, AddSite(name), start_agent)


def remove_site(world):
    order(world, RemoveSite(world.random.choice(world.sites).name))


def look(world):
    order(world, world.random.choice((Collect(), ListExperiments())))


def repair(world):
    """The operator removes the sites that are gone, and lets in those that need permission.

    That takes two turns, because the one may have to come before the other.
    """
    world.wait_for_answers()
    if world.counts["restored coordinators"] or world.counts["lost coordinators"]:
        _repair_after_restore(world)
    gone = [site for site in world.sites if site.has_ended and site.error is None]
    for site in sorted(world.sites, key=lambda site: site in gone) * 2:
        if world.mesh.record.sites[site.number].membership == "removed":
            continue
        if site in gone and isinstance(world.command(RemoveSite(site.name)), Refused):
            gone.remove(site)  # The mesh cannot do without it, so it gets a new machine.
            mishaps.empty_disk(world, site)
        if site not in gone and _needs_permission(world, site):
            world.command(AddSite(site.name))


def _repair_after_restore(world):
    """A change that reached no site is made again. One that the mesh went on without is undone."""

    def on_other_history():
        placed = [site for site in world.sites if site.is_up and site.core.record.mesh]
        return [site for site in placed if not follows_coordinator(site.core.record.mesh)]

    def follows_coordinator(mesh):
        record, revision = world.mesh.record, revision_in(mesh.history, mesh.revision)
        return mesh.run == record.run and record.has_passed(revision)

    world.wait(5)  # What the earlier coordinator sent may still be on its way.
    world.wait_for(lambda: all(each.core.refusal for each in on_other_history()), "no takeover")
    for site in on_other_history():
        mishaps.empty_disk(world, site)
    for site in world.sites[len(world.mesh.record.sites) :]:
        world.command(AddSite(site.name))


def _needs_permission(world, site):
    """With its journal, a site returns to split by itself. Other policies would start over."""
    starts_over = any(not each.keeps_evidence for each in world.mesh.running())
    if not site.is_placed:
        return True
    is_left_out = any(each.phase is Phase.LEFT_OUT for each in site.core.experiments)
    return starts_over and (is_left_out or site not in world.members())
