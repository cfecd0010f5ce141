"""Processes, disks and a network, all in memory and driven by one seeded generator.

The processes run the real cores, and carry out their effects with the code that the runtimes use.
"""

import heapq
from collections import Counter, defaultdict
from hashlib import sha256
from itertools import count

from msgspec.structs import replace

from faults.application import Acknowledged
from meshbandit._base import MeshbanditError, RunError
from meshbandit._mesh.messages import (
    VERSION,
    Collected,
    Contact,
    Receipt,
    Working,
    pack,
    unpack_reply,
)
from meshbandit._mesh.transport import KeyPair
from meshbandit._site.core import COORDINATOR, SiteClock, SiteCore, SiteRecord, events, read_record
from meshbandit._site.runtime import AgentOptions
from meshbandit._storage import Stored, carry_out
from meshbandit_coordinator._commands import CoordinatorCore, Incoming
from meshbandit_coordinator._membership import open_records
from meshbandit_coordinator._results import summarise

HUB = COORDINATOR
OPERATOR = -2


def stored_bytes(disk):
    logs = [entry for log in disk.logs.values() for entry in log]
    rows = [value for _, value in disk.rows.scan(b"", b"\xff" * 8)]
    return sum(map(len, [*disk.parts.values(), *logs, *rows]))


class CrashError(Exception):
    """The process is killed at this very point."""


class Process:
    """A disk and a network for one core. A crash can come before any write or send."""

    clock_error = _error_at_start = 0.0  # By how much its host's time of day is ahead.

    def __init__(self, world, number):
        self.world, self.number = world, number
        self.disk = Stored()
        self.is_up = self.is_doomed = self.has_ended = False
        self.paused_until = 0
        self.key, self.log = None, []

    @property
    def is_awake(self):
        return self.is_up and self.paused_until <= self.world.now

    @property
    def _steady(self):
        """A process's own clock begins at the time of day, and is never stepped."""
        return self.world.now + self._error_at_start

    def commit(self, effects):
        """Whether the process lived to tell its caller."""
        try:
            carry_out(effects, self)
        except CrashError:
            return self.crash()
        return self.crash() if self.is_doomed else True

    def may_crash(self):
        if self.is_doomed and self.world.random.random() < 0.4:
            raise CrashError

    def store(self, changes):
        self.may_crash()
        self.disk.apply(changes)

    def warn(self, notice):
        self.log.append(notice.text)
        self.world.watcher.warned(self, notice.text)

    def crash(self):
        self.is_up = self.is_doomed = False
        self.world.counts["crashes"] += 1
        return False


class Results:
    """The result folders, which outlast the coordinator. The key is the experiment's name."""

    def __init__(self, world):
        self.world, self.written, self.is_full = world, {}, False

    def summarise(self, experiment):
        return summarise(experiment, None, {}, self.world.now)[0]

    def write(self, mesh, experiment, outcome, lacking):
        if self.is_full:
            raise RunError("cannot write the result: No space left on device")
        if experiment is None:
            return Collected("", {})
        summary = summarise(experiment, outcome, lacking, self.world.now)[0]
        self.written[experiment.config.name] = summary
        return Collected("", summary)

    def amend(self, collected):
        self.written[collected.folder] = collected.summary

    def read(self, experiment):
        return Collected(experiment.config.name, dict(self.written[experiment.config.name]))


class Hub(Process):
    ends_when_finished, secret, starts = True, bytes(32), 0

    @property
    def session(self):
        return self.core.session

    def start(self):
        world, self._error_at_start = self.world, self.clock_error
        problem, now = world.problem, self._steady
        records = open_records(self.disk, problem, f"run{self.starts or ''}", now)
        self.core = CoordinatorCore(problem, records, world.results, self.secret, now)
        self.starts += 1
        self.session.ends_when_finished, self.is_up = self.ends_when_finished, True
        self.step()

    def receive(self, sender, key, data, route):
        self.step([Incoming(route, data, is_operator=sender == OPERATOR)])

    def step(self, requests=()):
        world = self.world
        has_connections = any(site.is_up for site in world.sites)
        self.commit(self.core.handle(list(requests), self._steady, has_connections=has_connections))

    def send(self, route, data):
        self.may_crash()
        world = self.world
        world.watcher.directive_sent(self, data)
        if not route.startswith(b"a"):
            world.send(self, world.operator, data, int(route))
        elif site := world.routes.get(route[1:]):  # Whoever last used the identity, as in ZeroMQ.
            world.send(self, site, data, route[1:])


class Site(Process):
    """One host's agent. ``number`` is its site's, and ``disk`` may be lost or copied."""

    port = 0
    error = None
    may_be_refused = False
    rewards_file = None  # Its own log, where the coordinator has no table.

    def __init__(self, world, number, name):
        super().__init__(world, number)
        self.name, self.acknowledged = name, defaultdict(Acknowledged)  # By experiment.

    def start(self):
        world = self.world
        self._error_at_start = self.clock_error
        self.clock = SiteClock(self.disk, self._steady)
        if not self.port or (world.may_move and world.random.random() < 0.5):
            self.port = next(world.ports)
        world.listeners[self.address] = self
        feed = "live" if world.problem.scenario.mesh.live else "coordinator"
        feed = "file" if self.rewards_file else feed
        earlier = read_record(self.disk, self.name, feed, "disk")
        secret = earlier.secret if earlier else sha256(b"%d" % next(world.ports)).digest()
        self.key = earlier.contact.key if earlier else KeyPair.of(secret).public
        incarnation = earlier.contact.incarnation + 1 if earlier else 0
        contact = Contact(self.key, self.address, incarnation, VERSION, self.clock.stamp(self.now))
        record = earlier or SiteRecord(secret, contact, feed, self.name)
        record.contact, self.contacts = contact, {}
        options = AgentOptions(join="hub", token="", feed=feed, site=self.name, state="disk")
        options = replace(options, rewards=self.rewards_file)
        self.core = SiteCore(record, self.key, options.supply, self.disk, self.clock)
        self.is_up = True
        world.watcher.restarted(self)
        self.step()

    @property
    def now(self):
        """By the site's clock, which reads its host's two as the runtime does."""
        return self.clock.read(self._steady, self.world.now + self.clock_error)

    @property
    def address(self):
        return f"tcp://host:{self.port}"

    @property
    def is_placed(self):
        return self.is_up and self.core.record.site is not None

    def store(self, changes):
        super().store(changes)
        self.world.watcher.stored(self)

    def experiment(self, name="default"):
        known = self.core.experiments.by_number.values() if self.core.experiments else ()
        return next((each for each in known if each.config.name == name), None)

    def learner(self, name="default"):
        """None unless the site is up, and takes part in the experiment."""
        experiment = self.experiment(name) if self.is_up else None
        return experiment.host.learner if experiment and experiment.is_active else None

    def step(self):
        return self.handle(events.Ticked())

    def receive(self, sender, key, data, route):
        """As a listener does, it lets in only its neighbours' keys."""
        if sender == HUB and route == self.key:
            self.handle(events.Directed(unpack_reply(data)))
        elif route == self.address and sender in self.contacts and self.contacts[sender].key == key:
            self.handle(events.PacketsReceived([(sender, data)]))

    def handle(self, event):
        """Whether the process lived through the event."""
        try:
            effects = self.core.handle(event, self.now)
        except MeshbanditError as error:
            self.error, self.is_up, self.has_ended = error, False, True
            return False
        if effects.contacts is not None:
            self.contacts = effects.contacts
        self.world.watcher.stepped(self)
        if effects.released is not None:
            self.disk, self.has_ended = Stored(), not effects.released.superseded
            self.may_be_refused |= effects.released.superseded  # Its site may be removed again.
        if not self.commit(effects):
            return False
        if effects.released is not None:
            self.is_up = self.world.stays and self.has_ended
            self.world.after(1, self.world.revive, self)
            return False
        return self.handle(events.PacketsReceived([])) if effects.has_more else True

    def send(self, destination, data):
        self.may_crash()
        world = self.world
        if destination == HUB:
            world.watcher.leaks.status_sent(self, data)
            world.routes[self.key] = self
            world.send(self, world.hub, data, b"a" + self.key)
            return
        if self.core.released is None:
            world.watcher.packet_sent(self, destination, data)
        contact = self.contacts[destination]
        site = world.listeners.get(contact.address)
        if site is not None and (site.address, site.key) == (contact.address, contact.key):
            world.send(self, site, data, contact.address)


class Operator:
    """Sends each command again and again until it is answered. Several may be under way."""

    number, key, is_up, paused_until = OPERATOR, None, True, 0

    def __init__(self, world):
        self.world, self.waiting, self.answers = world, {}, []
        self._numbers = count(1)

    def order(self, command, on_answer=lambda answer: None):
        number = next(self._numbers)
        self.waiting[number] = replace(command, number=number), on_answer
        self._send(self.waiting[number][0])

    def step(self):
        for command, _ in self.waiting.values():
            self._send(command)

    def _send(self, command):
        self.world.send(self, self.world.hub, pack(command), b"%d" % command.number)

    def receive(self, sender, key, data, number):
        answer = unpack_reply(data)
        if number in self.waiting and answer != Working():
            command, on_answer = self.waiting.pop(number)
            self.answers.append((command, answer))
            self._send(Receipt(number=number))
            on_answer(answer)


class World:
    latency_seconds = 0.15  # Long enough for a run to last as long as the faults do.
    has_traffic = True  # Whether the applications are still making choices.
    stays = False  # Whether agents stay up after the end, as they do inside an application.

    def __init__(self, problem, random, watcher, tick_seconds=0.25, now=1_000_000.0):
        self.problem, self.random, self.watcher = problem, random, watcher
        self.tick_seconds = tick_seconds
        self.now = now
        self.loss = self.duplication = 0.0
        self.jitter_seconds = 0.01
        self.may_move = False
        self.blocked = set()  # Pairs of sender and receiver.
        self.cut_links = set()  # Likewise, for links that fail while the graph stays connected.
        self.counts = Counter()
        self.listeners = {}  # By address, the process that has had it.
        self.routes = {}  # By identity, the process that last spoke to the coordinator.
        self.ports, self._order, self._events = count(1), count(), []
        self.results, self.operator = Results(self), Operator(self)
        self.hub, self.sites = Hub(self, HUB), []
        for number, name in enumerate(problem.sites):
            self.add_site(number, name)
        self._switch_on(self.hub)
        self.after(1, self._tick, self.operator)

    @property
    def processes(self):
        return [*self.sites, self.hub]

    def add_site(self, number, name):
        self.sites.append(Site(self, number, name))
        self._switch_on(self.sites[-1])
        return self.sites[-1]

    def _switch_on(self, process):
        self.after(self.random.random(), self.revive, process)
        self.after(1 + self.random.random() * self.tick_seconds, self._tick, process)

    @property
    def mesh(self):
        """As the coordinator has it, or had it when it was last up."""
        return self.hub.session.mesh

    def after(self, seconds, action, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def run(self, seconds, is_done):
        deadline = self.now + seconds
        while not is_done() and self._events[0][0] < deadline:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)

    def revive(self, process):
        process.is_doomed = False
        if not process.is_up and not process.has_ended:
            process.start()

    def send(self, sender, receiver, data, route):
        """``route`` is an address, or names a connection to the coordinator."""
        random, pair = self.random, (sender.number, receiver.number)
        if pair in self.blocked or pair in self.cut_links or random.random() < self.loss:
            self.counts["lost messages"] += 1
            return
        copies = 1 + (random.random() < self.duplication)
        self.counts["duplicates"] += copies - 1
        for _ in range(copies):
            seconds = self.latency_seconds + self.jitter_seconds * random.random() ** 4
            self.after(seconds, self._deliver, receiver, sender.number, sender.key, data, route)

    def _deliver(self, process, *message):
        if process.paused_until > self.now:
            self.after(process.paused_until - self.now + 1e-6, self._deliver, process, *message)
        elif process.is_up:
            process.receive(*message)

    def _tick(self, process):
        if process.is_up and process.paused_until <= self.now:
            process.step()
        self.after(self.tick_seconds, self._tick, process)
