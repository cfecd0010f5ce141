"""Visitors with keys and tickets, who move between sites, order, get refunds and meet errors."""

from collections import Counter

import numpy as np

from meshbandit._base import arms_in
from meshbandit._site.core import events

LAUNCH = {
    "control": "c",
    "metric": ("revenue[event=purchase,range=0:10,window=3]", "sales[event=purchase,combine=any]"),
    "guardrail": ("errors[minimize,margin=0.4,window=0.8]",),
    "covariates": "spend",
    "segment": "device=phone,desktop",
}
SALES = {"a": 0.9, "b": 0.6, "c": 0.1, "d": 1.0, "e": 0.2}
ERRORS = {"a": 0.9}
MOVERS = 1 / 3


def choose_for_visitors(world, site, experiment, requests):
    random, tracker, config = world.random, experiment.tracker, experiment.config
    serial, visitors = tracker.serial, []
    site.acknowledged[config.name].has_visitors = True
    for _ in range(requests):
        world.counts["visitors"] += 1
        key = f"visitor-{world.counts['visitors']}"
        context = {"spend": random.random(), "device": random.choice(("phone", "desktop", None))}
        before, visit = tracker.serial, _visit(site, experiment, key, context, None)
        if tracker.serial > before:
            visitors.append((key, visit, _deeds(random, key, config.arms[visit.arm])))
        else:
            world.counts["visitors held out"] += not tracker.closed
    served = tracker.serial - serial
    was_answered = site.handle(events.Served((config.number,)))
    site.acknowledged[config.name].note(site.key, "served", served, was_answered)
    staying = [each for each in visitors if not was_answered or random.random() > MOVERS]
    moving = [each for each in visitors if each not in staying]
    for where, group in ((site, staying), (random.choice(world.sites), moving)):
        world.after(
            random.random() ** 3, come_back, world, where, where.key, site, config.name, group
        )


def _visit(site, experiment, key, context, ticket):
    config, view = experiment.config, experiment.estimates()
    visit = site.core.experiments.visits.choose(experiment, site.now, key, None, context, ticket)
    assert visit.arm not in config.retired, "a retired arm was served"
    assert not (view and visit.arm in view.launch.harmful), "a harmful arm was served"
    is_paused = config.rollout.is_paused and not experiment.tracker.closed
    assert not is_paused or visit.arm == config.control, "a pause did not give the control"
    return visit


def _deeds(random, key, arm):
    deeds = []
    if random.random() < SALES[arm]:
        values = random.choice(([9.0], [5.0, 4.0], [9.0, -1.0]))
        deeds += [(key, "purchase", value, f"order-{n}") for n, value in enumerate(values)]
    if random.random() < ERRORS.get(arm, 0.02):
        deeds.append((key, "errors", 1.0, "error"))
    return deeds


def come_back(world, site, agent, home, name, visitors):
    """Their events are sent until they are acknowledged, and sometimes once more."""
    if site.has_ended or site.key != agent:
        return
    if site.is_awake and site.is_placed and (experiment := site.experiment(name)):
        tracker, taken, before = experiment.tracker, 0, _events(experiment.tracker)
        serial, is_same_mesh = tracker.serial, site.core.record.mesh.run == world.mesh.record.run
        for key, first, deeds in visitors if is_same_mesh else ():
            if site is not home and first.ticket and not experiment.config.private:
                _check_return(world, site, experiment, key, first)
            for deed in deeds:
                taken += bool(site.core.experiments.visits.track(*deed, site.now, first.ticket))
                site.acknowledged[name].deeds.add(deed)
        new, served = _events(tracker) - before, tracker.serial - serial
        was_answered = site.handle(events.Served((experiment.config.number,)))
        site.acknowledged[name].note(agent, "events", new, was_answered)
        site.acknowledged[name].note(agent, "served", served, was_answered)
        if was_answered and world.random.random() > 0.2:
            return
    world.after(1, come_back, world, site, agent, home, name, visitors)


def _check_return(world, site, experiment, key, first):
    """The ticket is a second or so old, unless some host's clock is wrong."""
    tracker, rollout, serial = (
        experiment.tracker,
        experiment.config.rollout,
        experiment.tracker.serial,
    )
    if not arms_in(first.ticket, key, experiment.mesh.run):
        return  # Its home had not been told its own number yet.
    arm = _visit(site, experiment, key, None, first.ticket).arm
    is_withdrawn = first.arm in tracker.sampler.retired or first.arm >= tracker.sampler.arms
    is_settled = tracker.closed or tracker.sampler.winner is not None
    if not (is_withdrawn or is_settled or rollout.is_paused or rollout.former):
        assert arm == first.arm, "a visitor with a ticket saw two arms"
        assert tracker.serial == serial, "a visitor with a ticket was counted again"
        world.counts["returns with a ticket"] += 1


def _events(tracker):
    counts = tracker.counts.events.values()
    return sum(
        each.counted + each.late + each.repeated + each.sent - each.received for each in counts
    )


def check_events(world, name, summary):
    """Each event that was acknowledged is in the result, and each is counted at most once."""
    if summary["private"] or not summary["events"]:
        return
    total = Counter()
    for counts in summary["events"].values():
        total.update(counts)
    sites = [site.acknowledged[name] for site in world.sites]
    least, most = np.sum([own.bounds("events") for own in sites], axis=0)
    if not summary["incomplete_sites"]:
        accounted = total["counted"] + total["late"] + total["repeated"]
        assert least <= accounted <= most, "an event was lost, or taken twice"
    assert total["counted"] <= len(set().union(*(own.deeds for own in sites))), (
        "an id counted twice"
    )
    world.counts["events counted once"] += total["counted"]
    world.counts["events repeated"] += total["repeated"]
    world.counts["events sent home"] += total["received"]
    world.counts["harmful arms"] += len(summary["harmful"])
