"""An application at a site. It notes every choice and reward that its agent acknowledges."""

from collections import Counter, defaultdict

from faults.visitors import choose_for_visitors
from meshbandit import UnknownChoiceError
from meshbandit._site.core import events


class Acknowledged:
    """What one experiment's counts must hold. A crash can hide an answer that was stored."""

    def __init__(self):
        self.sure, self.unsure = Counter(), Counter()  # By the agent's key and the count's name.
        self.has_visitors = False
        self.deeds = set()  # The distinct events that were sent.

    def note(self, key, name, count, was_answered):
        (self.sure if was_answered else self.unsure)[key, name] += count

    def check_against(self, counts, key):
        for name in ("served",) if self.has_visitors else ("served", "rewarded"):
            least, count = self.sure[key, name], sum(getattr(counts, name))
            assert count >= least, f"what was acknowledged as {name} was lost"
            assert count <= least + self.unsure[key, name], f"one was counted twice as {name}"

    def bounds(self, name):
        """The least and the most that this count can be, over all the site's agents."""
        least, unsure = (
            sum(count for (_, kind), count in counter.items() if kind == name)
            for counter in (self.sure, self.unsure)
        )
        return least, least + unsure


def run_application(world, site, reward_of, seconds, requests=1):
    """Make some choices in every experiment at a steady rate, and report their rewards late.

    ``reward_of`` gives None for a reward that never comes.
    """
    world.after(seconds, run_application, world, site, reward_of, seconds, requests)
    if not (
        world.has_traffic and site.is_awake and site.core.is_admitted and site.core.released is None
    ):
        return
    for experiment in list(site.core.experiments.by_number.values()):
        if site.is_up and not (
            world.hub.ends_when_finished and site.core.experiments.have_finished
        ):
            if experiment.config.launch:
                choose_for_visitors(world, site, experiment, requests)
            else:
                _choose(world, site, experiment, reward_of, requests)


def _choose(world, site, experiment, reward_of, requests):
    tracker, config, rewards = experiment.tracker, experiment.config, {}
    is_counted = not tracker.closed
    for _ in range(requests):
        chosen = tracker.choose(site.now)
        arm = chosen.pick.arm
        assert arm not in config.retired, "a retired arm was served"
        assert config.serve in (None, arm), "an ended experiment did not serve its arm"
        if (reward := reward_of(site, config.arms[arm])) is not None:
            rewards[tracker.id_of(chosen)] = reward
    was_answered = site.handle(events.Served((config.number,)))
    if is_counted:
        site.acknowledged[config.name].note(site.key, "served", requests, was_answered)
    # A choice that was stored but never answered would wait out its window, so reward it too.
    world.after(world.random.random() ** 3, deliver, world, site, site.key, config.name, rewards)


def deliver(world, site, key, name, rewards):
    """Report rewards until they are acknowledged, and sometimes once more."""
    experiment = site.experiment(name) if site.is_awake else None
    if site.has_ended or site.key != key:
        return
    if experiment is not None:
        accepted = 0
        for id, value in list(rewards.items()):
            try:
                accepted += experiment.tracker.reward_id(id, value)
            except UnknownChoiceError:  # The choice was never stored.
                del rewards[id]
        was_answered = site.handle(events.Served((experiment.config.number,)))
        site.acknowledged[name].note(key, "rewarded", accepted, was_answered)
        if was_answered and world.random.random() > 0.1:
            return
    world.after(1, deliver, world, site, key, name, rewards)


def check_counts(world, name, summary):
    """Every acknowledged choice and reward is in the result, or the result says whose it lacks.

    A private result has no counts of rewards, and those of choices only if they were at random.
    """
    lacking, bounds = summary["incomplete_sites"], defaultdict(Counter)
    for site in world.sites:
        for kind in ("served", "rewarded"):
            least, most = site.acknowledged[name].bounds(kind)
            bounds[kind, site.name].update(least=0 if site.name in lacking else least, most=most)
    if not summary["private"] or summary.get("served_requests"):
        for site in world.sites:
            served = sum(summary["pulls"].get(site.name, {}).values())
            own = bounds["served", site.name]
            assert served >= own["least"], f"{site.name}'s choices are missing"
            assert served <= own["most"], f"{site.name} has more choices than there were"
    kinds = (
        ("served",) if summary["control"] else ("served", "rewarded")
    )  # Visitors have no reward.
    for kind in () if summary["private"] else kinds:
        count = sum(each[kind] for each in (summary["rewards"] or {}).values())
        total = sum((own for (of, _), own in bounds.items() if of == kind), Counter())
        assert count >= total["least"], f"the result lacks some that were {kind}, in silence"
        assert count <= total["most"], f"the result has more {kind} than there were"
