"""Real runs of the fault simulator, recorded so that any process can be put back at any moment.

An input of the targets for messages is the number of a moment, in two bytes, and then a message
that arrives in place of the real one.
"""

from dataclasses import dataclass
from functools import cache
from random import Random

import msgpack
from faults import world
from faults.application import run_application
from faults.visitors import LAUNCH
from support import DATA, problem_of

from fuzz.mutation import mutate_packed
from meshbandit._mesh.messages import (
    VERSION,
    AddArm,
    AddSite,
    ChangeRollout,
    Collect,
    Contact,
    EndExperiment,
    ListExperiments,
    RemoveSite,
    RetireArm,
    StartExperiment,
)
from meshbandit._site.core import SiteClock, SiteCore, SiteRecord, read_record
from meshbandit._site.runtime import AgentOptions
from meshbandit._storage import Stored
from meshbandit_coordinator._commands import CoordinatorCore
from meshbandit_coordinator._membership import open_records

_BEFORE, _AFTER = 4, 8  # How many of the real messages come around the damaged one.
_TABLE = {
    "rewards": DATA / "three-sites.csv",
    "replay": "sample",
    "topology": "path",
    "horizon": 300,
}
_LIVE = {"live": True, "sites": ["s0", "s1", "s2"], "topology": "complete", "patience": 3}
_ARMS = {"arm_names": ["a", "b", "c"], "reward_window": 1.0}
_SPLIT = {**_LIVE, **_ARMS, "policy": "split", "period": 1.0}
_PRIVATE = {"topology": "complete", "private": True}
_SECOND = {
    **_ARMS,
    "policy": ["split[goal=decide,delta=0.1]"],
    "range": "0:1",
    "min_duration": "1s",
}
_SCENES = {
    "drrb": {**_TABLE, "policy": "drrb"},
    "tally": {**_TABLE, "policy": "tally", "replay": "once"},
    "split": {**_TABLE, "policy": "split", "weights": "traffic"},
    "whole": {**_TABLE, "replay": "once"},
    "gossip": {**_TABLE, "policy": "gossip-ucb", "horizon": 6},
    "dpe2": {**_TABLE, "policy": "dpe2", "horizon": 12},
    "live tally": {**_LIVE, **_ARMS, "policy": "tally"},
    "live split": _SPLIT,
    "launch": {**_SPLIT, **LAUNCH, "guardrail": ("reward[margin=50%,window=0.8]",)},
    "private tally": {**_TABLE, "policy": "tally", **_PRIVATE},
    "private live split": {**_SPLIT, **_PRIVATE},
}
_COMMANDS = (
    StartExperiment("second", _SECOND),
    AddArm("d", "default"),
    RetireArm("c", "default"),
    ListExperiments(),
    RemoveSite("s2"),
    AddSite("new", ["s0"]),
    EndExperiment("second", ["b"]),
    Collect(),
    Collect(stop=True),
)


@dataclass(frozen=True)
class Arrival:
    """A message, with the time and the receiver's journal just before it."""

    now: float
    disk: Stored
    sender: int
    route: object
    data: bytes


@dataclass(frozen=True)
class Moment:
    """One message to one process, among its neighbours in time."""

    process: world.Process
    before: list[Arrival]
    arrival: Arrival
    after: list[Arrival]

    def around(self, data):
        """Each arrival with its bytes, and `data` in the place of this one's."""
        arrivals = [*self.before, self.arrival, *self.after]
        return [(each, data if each is self.arrival else each.data) for each in arrivals]


@cache
def moments(*, at_coordinator):
    """One moment for each shape of message in each scene, at the coordinator or at agents."""
    found = {}
    for name in _SCENES:
        for process, arrivals in record(name).items():
            for at, arrival in enumerate(arrivals):
                if (process.number == world.HUB) == at_coordinator:
                    before, after = arrivals[max(at - _BEFORE, 0) : at], arrivals[at + 1 :]
                    shape = name, _shape(msgpack.unpackb(arrival.data, strict_map_key=False))
                    found.setdefault(shape, Moment(process, before, arrival, after[:_AFTER]))
    return list(found.values())


def _shape(value):
    if isinstance(value, dict):
        return value.get("type"), *((key, _shape(each)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(dict.fromkeys(map(_shape, value)))
    return value if isinstance(value, bool) else type(value)


@cache
def record(name):
    """By process, all that arrived in one scene."""
    settings = _SCENES[name]
    mesh = world.World(problem_of(**settings), Random(0), Unwatched())
    arrivals = {process: _listen_in(process) for process in mesh.processes}
    if is_live := settings.get("live"):
        mesh.hub.ends_when_finished = False
        for site in mesh.sites:
            mesh.after(1, run_application, mesh, site, lambda site, arm: float(arm == "a"), 0.3)
        if name == "launch":  # Its messages then take a route.
            mesh.after(2, mesh.blocked.update, {(0, 1), (1, 0)})
            mesh.after(9, mesh.operator.order, ChangeRollout("default", exposure=0.5))
        for number, command in enumerate(_COMMANDS if name == "live split" else _COMMANDS[-2:]):
            mesh.after((10 if name == "launch" else 5) + number, mesh.operator.order, command)
    mesh.run(30 if is_live else 6, lambda: _has_ended(mesh))
    return arrivals


def _has_ended(mesh):
    return all(site.has_ended for site in mesh.sites)


def _listen_in(process):
    arrivals, receive = [], process.receive

    def note(sender, key, data, route):
        arrivals.append(Arrival(process.world.now, process.disk.in_memory(), sender, route, data))
        receive(sender, key, data, route)

    process.receive = note
    return arrivals


class Unwatched:
    """In the place of the simulator's checks, which are not what is tested here."""

    def __getattr__(self, name):
        return self

    def __call__(self, *arguments):
        pass


def start_agent(site, disk, now):
    """A new core for one of the simulator's sites, as its process would start on this journal."""
    feed = "live" if site.world.problem.scenario.mesh.live else "coordinator"
    fresh = SiteRecord(site.key, Contact(site.key, site.address, 0, VERSION), feed, site.name)
    record = read_record(disk, site.name, feed, "disk") or fresh
    options = AgentOptions(join="hub", token="", feed=feed, site=site.name, state="disk")
    return SiteCore(record, site.key, options.supply, disk, SiteClock(None, now))


def start_coordinator(hub, disk, now):
    problem = hub.world.problem
    records = open_records(disk, problem, "run", now)
    return CoordinatorCore(problem, records, hub.world.results, hub.secret, now)


def numbered(number, body):
    return number.to_bytes(2) + body


def chosen(data, choices):
    """The choice that an input's first two bytes name, and the rest of it."""
    return choices[int.from_bytes(data[:2]) % len(choices)], data[2:]


def mutate(data, random):
    """Damage the message. Now and then, deliver it at a nearby moment instead."""
    if random.random() < 0.05:
        return numbered((int.from_bytes(data[:2]) + random.randint(-9, 9)) % 2**16, data[2:])
    return data[:2] + mutate_packed(data[2:], random)
