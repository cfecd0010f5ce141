"""A world with a live mesh that stays up, and what its operator can see of it."""

from functools import cache

from support import problem_of

from faults.split_invariants import SplitWatcher
from faults.world import World

PATIENT_SECONDS = 120  # Far longer than anything takes once the faults have stopped.


@cache
def live_problem(sites, **settings):
    """Short waits, windows and periods, so that many of each fit into a few seconds."""
    usual = {"on_loss": "evict", "patience": 2.5, "reward_window": 1.5, "default_reward": "skip"}
    if "split" in str(settings.get("policy", "split")):
        usual["min_duration"] = 0
    names = [f"s{site}" for site in range(sites)]
    return problem_of(live=True, sites=names, arm_names=["a", "b", "c"], **usual | settings)


class LiveWorld(World):
    """It begins with every site in its place, and with no traffic."""

    latency_seconds, stays = 0.1, True
    is_stormy = False  # Whether faults may still begin.

    def __init__(self, problem, random, tick_seconds, watcher=None):
        super().__init__(problem, random, watcher or SplitWatcher(), tick_seconds)
        self.hub.ends_when_finished = False
        self.wait_for(lambda: all(site.is_placed for site in self.sites), "the mesh never began")

    def members(self):
        present = set(self.mesh.present())
        return [site for site in self.sites if site.number in present]

    def root(self, name="default"):
        places = self.mesh.experiments[name].assignments
        roots = {number for number, place in places.items() if place.report_to is None}
        return next((site for site in self.sites if site.number in roots), None)

    def wait(self, seconds):
        deadline = self.now + seconds
        self.run(seconds, lambda: False)
        self.now = deadline

    def wait_for(self, condition, complaint="no progress"):
        """It looks only once in a tick, so the condition may be costly."""
        deadline = self.now + PATIENT_SECONDS
        while not condition():
            assert self.now < deadline, complaint() if callable(complaint) else complaint
            self.wait(self.tick_seconds)

    def wait_for_answers(self):
        waiting = self.operator.waiting
        self.run(PATIENT_SECONDS, lambda: not waiting)
        assert not waiting, f"no answer to {[command for command, _ in waiting.values()]}"

    def command(self, command):
        """Send a command, and wait for its answer."""
        self.operator.order(command)
        self.wait_for_answers()
        return self.operator.answers[-1][1]

    def keep_restarting(self, site):
        """As a service manager does, with an agent that ends because it was refused."""
        if site.error is not None and site.core.record.mesh is None:
            site.has_ended, site.error = False, None
        self.revive(site)
        self.after(2, self.keep_restarting, site)
