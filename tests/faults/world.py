"""Processes, disks and a network, all in memory and driven by one seeded generator."""

import heapq
from collections import Counter
from itertools import count

from meshbandit._base import MeshbanditError
from meshbandit._core import Record, SiteCore, read_record
from meshbandit._protocol import Contact, control
from meshbandit._rewards import ChoiceTracker, PlanFiller
from meshbandit._state import Stored
from meshbandit_coordinator._membership import RunRecord, Session, read_journal

HUB = -1
TICK_SECONDS = 0.25
LATENCY_SECONDS = 0.15  # Long enough for a run to last as long as the faults do.


class Process:
    """Stores and then sends, as the runtimes do. A crash can come between any two of those."""

    def __init__(self, world, number):
        self.world, self.number = world, number
        self.disk = Stored()
        self.is_up = self.is_doomed = self.has_ended = False
        self.paused_until = 0

    def commit(self, changes, messages):
        """Whether the process lived to tell its caller."""
        random = self.world.random
        if self.is_doomed and random.random() < 0.4:
            return self.crash()
        self.disk.apply(changes)
        for message in messages():
            if self.is_doomed and random.random() < 0.4:
                return self.crash()
            self.world.send(self.number, *message)
        return self.crash() if self.is_doomed else True

    def crash(self):
        self.is_up = self.is_doomed = False
        self.world.counts["crashes"] += 1
        return False


class Hub(Process):
    def start(self):
        record, seats, _ = read_journal(self.disk)
        record = record or RunRecord("run", b"", self.world.now)
        self.session = Session(self.world.problem, record, seats, [], self.world.now)
        self.session.ends_when_finished = self.is_up = True
        self.step()

    def step(self, sender=None, data=None, is_control=True):
        session, now = self.session, self.world.now
        if data is not None:
            session.handle(control.unpack_request(data), now)
        if outcome := session.desertion(any(site.is_up for site in self.world.sites), now):
            session.end(outcome, now)
        session.tick(now)
        if session.outcome is not None and not session.is_releasing:
            session.release()
        self.commit(session.changes(), self._messages)

    def _messages(self):
        for identity, directive in self.session.directives():
            self.world.watcher.directive_sent(self, directive)
            yield identity[0], control.pack(directive), None


class Site(Process):
    port = 0
    error = None

    def start(self):
        world, identity = self.world, bytes([self.number]) * 32
        if not self.port or (world.may_move and world.random.random() < 0.5):
            self.port = next(world.ports)
        name = world.problem.sites[self.number]
        feed = "live" if world.problem.scenario.live else "coordinator"
        earlier = read_record(self.disk, name, feed, "disk")
        contact = Contact(identity, self.address, earlier.contact.incarnation + 1 if earlier else 0)
        record = earlier or Record(identity, contact, feed, name)
        record.contact = contact
        self.member = SiteCore(record, identity, self._supply, self.disk, world.now)
        self.is_up = True
        world.watcher.restarted(self)
        self.step()

    @property
    def address(self):
        return f"tcp://host:{self.port}"

    def _supply(self, terms, secret):
        sampler = PlanFiller(len(terms.arms))
        return None if terms.horizon else ChoiceTracker(sampler, terms.scale, journalled=True)

    def step(self, sender=None, data=None, is_control=False):
        member, now = self.member, self.world.now
        try:
            if data is None:
                member.tick(now)
            elif is_control:
                member.direct(control.unpack_directive(data), now)
            elif member.node is not None:
                member.node.receive(sender, data, now)
        except MeshbanditError as error:
            self.error = error
        if self.error or member.released:
            self.is_up, self.has_ended = False, True
            return False
        while member.advance(now):
            pass
        self.world.watcher.stepped(self)
        return self.commit(member.changes(), self._messages)

    def _messages(self):
        node = self.member.node
        for site, data in node.packets() if node else ():
            self.world.watcher.packet_sent(self, site, data)
            yield site, data, node.contacts[site].address
        if status := self.member.due_status(self.world.now):
            yield HUB, control.pack(status), None


class World:
    def __init__(self, problem, random, watcher):
        self.problem, self.random, self.watcher = problem, random, watcher
        self.now = 1_000.0
        self.loss = self.duplication = 0.0
        self.jitter_seconds = 0.01
        self.may_move = False
        self.blocked = set()  # Pairs of sender and receiver.
        self.counts = Counter()
        self.ports, self._order, self._events = count(1), count(), []
        self.hub = Hub(self, HUB)
        self.sites = [Site(self, number) for number in range(len(problem.sites))]
        self.processes = [*self.sites, self.hub]  # So that HUB is an index too.
        for process in self.processes:
            self.after(random.random(), self.revive, process)
            self.after(1 + random.random() * TICK_SECONDS, self._tick, process)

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

    def send(self, sender, receiver, data, address):
        random = self.random
        if (sender, receiver) in self.blocked or random.random() < self.loss:
            self.counts["lost messages"] += 1
            return
        copies = 1 + (random.random() < self.duplication)
        self.counts["duplicates"] += copies - 1
        for _ in range(copies):
            seconds = LATENCY_SECONDS + self.jitter_seconds * random.random() ** 4
            self.after(seconds, self._deliver, sender, self.processes[receiver], data, address)

    def _deliver(self, sender, process, data, address):
        if process.paused_until > self.now:
            seconds = process.paused_until - self.now + 1e-6
            self.after(seconds, self._deliver, sender, process, data, address)
        elif process.is_up and (address is None or address == process.address):
            process.step(sender, data, is_control=address is None)

    def _tick(self, process):
        if process.is_up and process.paused_until <= self.now:
            process.step()
        self.after(TICK_SECONDS, self._tick, process)
