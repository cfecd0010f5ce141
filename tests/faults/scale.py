"""Measures what live split costs one agent in meshes of several sizes, under the same watcher.

Every site runs the real core. After the measurement the root is killed for good, and the others
must go on and account for every request.
"""

import argparse
import gc
import sys
import time
from collections import Counter, defaultdict
from random import Random
from statistics import fmean
from types import FunctionType, ModuleType
from unittest.mock import patch

from faults import changes, mishaps
from faults.application import run_application
from faults.live_world import LiveWorld, live_problem
from faults.split_invariants import check_requests
from faults.world import OPERATOR, stored_bytes
from meshbandit._mesh.messages import Collect
from meshbandit_coordinator._commands import Incoming

PERIODS = 4


class NearWorld(LiveWorld):
    """Messages are so quick that each period's exchange is over before the next begins."""

    latency_seconds = 0.001

    def __init__(self, *arguments, **options):
        self._requests = []
        super().__init__(*arguments, **options)

    def _deliver(self, process, *message):
        """The coordinator takes many requests in one step, as a real one does when it is busy."""
        if process is not self.hub or not process.is_up:
            super()._deliver(process, *message)
            return
        if not self._requests:
            self.after(0.05, self._hand_in_requests)
        sender, _, data, route = message
        self._requests.append(Incoming(route, data, is_operator=sender == OPERATOR))

    def _hand_in_requests(self):
        requests, self._requests = self._requests, []
        self.hub.step(requests)


@patch("meshbandit._policies.split.live.root.SHORTEST_PERIOD_SECONDS", 0.999)
def costs_at(sites, degree):
    """The mean and the largest over the agents, of work in one period and of what each holds."""
    settings = {"policy": "split", "topology": f"regular:{degree}", "reward_window": 1.0}
    world = NearWorld(live_problem(sites, patience=3, **settings), Random(0), tick_seconds=1)
    world.jitter_seconds = 0
    for site in world.sites:
        world.after(0.5, run_application, world, site, lambda site, arm: 0.5, 1, 3)
    world.wait_for(lambda: all(site.learner().steps for site in world.sites))
    costs = _work_in_a_period(world) | _holdings(world.sites)
    _lose_the_root(world)
    return {name: (fmean(values), max(values)) for name, values in costs.items()}


def _work_in_a_period(world):
    spent = defaultdict(Counter)
    for site in world.sites:
        _meter(site, spent)
    first = world.root().learner().plan.period.number
    world.wait(PERIODS)
    assert world.root().learner().plan.period.number == first + PERIODS, "a period is 1 s"
    for site in world.sites:
        del site.core.handle
    return {name: [total / PERIODS for total in each.values()] for name, each in spent.items()}


def _meter(site, spent):
    handle = site.core.handle

    def metered(event, now):
        start = time.process_time()
        effects = handle(event, now)
        spent["CPU µs in a period"][site] += 1e6 * (time.process_time() - start)
        spent["events in a period"][site] += 1
        spent["bytes sent in a period"][site] += sum(len(data) for _, data in effects.messages)
        spent["bytes stored in a period"][site] += sum(
            map(len, [*effects.changes.parts.values(), *effects.changes.logs.values()])
        )
        return effects

    site.core.handle = metered


def _holdings(sites):
    """An agent knows every site's name, to say which one it waits for. That is counted apart."""
    sites = sites[:: max(len(sites) // 64, 1)]
    names = [site.core.record.mesh.sites for site in sites]
    return {
        "bytes in memory, but for names": [
            _size(site.core, but=[site.disk, own]) for site, own in zip(sites, names, strict=True)
        ],
        "bytes in memory for names": [_size(own) for own in names],
        "bytes in the journal, with names": [stored_bytes(site.disk) for site in sites],
    }


def _size(root, but=()):
    """Of all the data that can be reached from an object."""
    seen, pending, size = set(map(id, but)), [root], 0
    while pending:
        each = pending.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen.add(id(each))
            size += sys.getsizeof(each)
            pending += gc.get_referents(each)
    return size


def _lose_the_root(world):
    root = world.root()
    mishaps.destroy(world, root)
    world.has_traffic = False
    world.wait_for(lambda: root not in world.members())
    changes.drain(world)
    summary = world.command(Collect()).summary
    check_requests(world, "default", summary)
    assert list(summary["incomplete_sites"]) == [root.name]
    assert all(each["counted"] > 0 for each in summary["site_requests"].values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["64:4", "64:16", "1024:4"]
    parser.add_argument("meshes", nargs="*", default=usual, metavar="SITES:DEGREE")
    gc.disable()  # One process holds all the agents, so a collection's cost would grow with them.
    for mesh in parser.parse_args().meshes:
        sites, degree = map(int, mesh.split(":"))
        print(f"{sites:,} sites of degree {degree}")
        for name, (mean, most) in costs_at(sites, degree).items():
            print(f"  {name:34} mean {mean:8,.0f}   most {most:8,.0f}", flush=True)


if __name__ == "__main__":
    main()
