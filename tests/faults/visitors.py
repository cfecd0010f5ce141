"""Visitors with keys, who order, get refunds and meet errors. Each event is sent until it is in."""

from collections import Counter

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


def choose_for_visitors(world, site, experiment, requests):
    random, tracker, config = world.random, experiment.tracker, experiment.config
    is_counted, deeds = not tracker.closed, []
    view, site.acknowledged[config.name].has_visitors = experiment.estimates(), True
    for _ in range(requests):
        world.counts["visitors"] += 1
        key = f"visitor-{world.counts['visitors']}"
        context = {"spend": random.random(), "device": random.choice(("phone", "desktop", None))}
        arm = tracker.choose(site.now, key, None, experiment.estimates, context).pick.arm
        assert arm not in config.retired, "a retired arm was served"
        assert not (view and arm in view.launch.harmful), "a harmful arm was served"
        if random.random() < SALES[config.arms[arm]]:
            values = random.choice(([9.0], [5.0, 4.0], [9.0, -1.0]))
            deeds += [(key, "purchase", value, f"order-{n}") for n, value in enumerate(values)]
        if random.random() < ERRORS.get(config.arms[arm], 0.02):
            deeds.append((key, "errors", 1.0, "error"))
    was_answered = site.handle(events.Served((config.number,)))
    if is_counted:
        site.acknowledged[config.name].note(site.key, "served", requests, was_answered)
    world.after(random.random() ** 3, send_events, world, site, site.key, deeds)


def send_events(world, site, agent, deeds):
    """Until they are acknowledged, and sometimes once more."""
    if site.has_ended or site.key != agent:
        return
    if site.is_awake and site.core.experiments is not None:
        experiments, taken = site.core.experiments, Counter()
        before = {number: _events(each.tracker) for number, each in experiments.tracked.items()}
        for deed in deeds:
            taken.update(experiments.events.track(*deed, site.now).keys())
        after = {number: _events(experiments.tracked[number].tracker) for number in taken}
        was_answered = site.handle(events.Served(tuple(taken)))
        for number in taken:
            acknowledged = site.acknowledged[experiments.tracked[number].config.name]
            acknowledged.note(agent, "events", after[number] - before[number], was_answered)
            acknowledged.note_deeds(deeds)
        if was_answered and world.random.random() > 0.2:
            return
    world.after(1, send_events, world, site, agent, deeds)


def _events(tracker):
    return sum(each.counted + each.late for each in tracker.counts.events.values())


def check_events(world, name, summary):
    """Each event is in the result once, however often it was sent."""
    if summary["private"] or not summary["events"]:
        return
    count = sum(each["counted"] + each["late"] for each in summary["events"].values())
    sites = [(site.name, site.acknowledged[name]) for site in world.sites]
    present = [own for site, own in sites if site not in summary["incomplete_sites"]]
    assert count >= sum(own.bounds("events")[0] for own in present), "an event was lost"
    assert count <= sum(len(own.deeds) for _, own in sites), "an event was counted twice"
    world.counts["events counted once"] += count
    world.counts["events repeated"] += sum(each["repeated"] for each in summary["events"].values())
    world.counts["harmful arms"] += len(summary["harmful"])
