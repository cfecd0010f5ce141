"""A shop's mesh over days and weeks of simulated time, with every setting left alone."""

from random import Random

from support import problem_of

from faults.live_world import LiveWorld
from meshbandit._mesh.messages import Collect
from meshbandit._site.core import events, live_status

HOUR, DAY = 3_600, 86_400


class Unwatched:
    """The invariants have their own tests, and would take most of the time of a week."""

    def __getattr__(self, name):
        return self

    def __call__(self, *details):
        return None


class Shop(LiveWorld):
    """Its timers tick every 20 minutes, but for when an operator's command is under way."""

    slow_tick_seconds = 1_200

    def __init__(self, seed=0, sites=("east", "west"), arms=("a", "b"), **settings):
        problem = problem_of(live=True, sites=list(sites), arm_names=list(arms) or None, **settings)
        self._ticks = set()
        super().__init__(problem, Random(seed), 0.5, Unwatched())
        self.wait(10)
        self.tick_seconds, self.opened_at, self.visitors = self.slow_tick_seconds, self.now, 0

    @property
    def age(self):
        return self.now - self.opened_at

    def open(self, visit, per_hour=150, context_of=lambda key: None):
        """`visit(site, key, choice)` is called for each visitor, who has a new key."""
        self.opened_at, self.context_of = self.now, context_of
        for site in self.sites:
            self._serve(site, visit, round(per_hour * self.slow_tick_seconds / HOUR))

    def _serve(self, site, visit, visitors):
        self.after(self.slow_tick_seconds, self._serve, site, visit, visitors)
        for _ in range(visitors if self.has_traffic and site.is_up else 0):
            self.visitors += 1
            key = f"visitor-{self.visitors}"
            visit(site, key, self.choose(site, key, context=self.context_of(key)))
        self.store(site)

    def choose(self, site, key=None, among=None, experiment="default", context=None):
        """The choice's id and arm."""
        found = site.experiment(experiment)
        arms = found.config.arms
        allowed = among and [arms.index(arm) for arm in among]
        chosen = found.tracker.choose(site.now, key, allowed, found.estimates, context)
        return found.tracker.id_of(chosen), arms[chosen.pick.arm]

    def visit(self, site, key, ticket=None, experiment="default"):
        """As an application's call would go, with the rollout and the ticket."""
        found = site.experiment(experiment)
        return site.core.experiments.visits.choose(found, site.now, key, ticket=ticket)

    def track(self, site, key, event, value=1.0, id=None, ticket=None):
        """Whether some experiment has taken it."""
        visits = site.core.experiments.visits
        return any(visits.track(key, event, value, id, site.now, ticket).values())

    def store(self, site):
        site.handle(events.Served(tuple(site.core.experiments.by_number)))

    def happens(self, chance):
        return self.random.random() < chance

    def status(self, site=None, experiment="default"):
        site = site or self.sites[0]
        return live_status(site.core, site.experiment(experiment), None, site.now)

    def command(self, command):
        self.tick_seconds, self._ticks = 0.5, set()
        self.run(self.slow_tick_seconds, lambda: len(self._ticks) == len(self.processes))
        answer = super().command(command)
        self.tick_seconds = self.slow_tick_seconds
        return answer

    def _tick(self, process):
        self._ticks.add(process)
        super()._tick(process)

    def result(self, experiment=None):
        return self.command(Collect(experiment=experiment)).summary

    def winners_during(self, seconds):
        """Every arm that some site shows as certified at some time."""
        winners = set()
        for _ in range(round(seconds / (4 * HOUR))):
            self.wait(4 * HOUR)
            views = (site.experiment().estimates() for site in self.sites)
            winners |= {view.leader for view in views if view and view.decided_at}
        return {self.problem.arms[arm] for arm in winners}


def tracker_at(site, experiment="default"):
    return site.experiment(experiment).tracker
