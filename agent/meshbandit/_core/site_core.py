"""An agent's life in a run: join, learn, report, be released. Like the node it does no I/O."""

from collections.abc import Callable

import msgspec
import numpy as np

from meshbandit._base import InputError, RunError
from meshbandit._learning import Node
from meshbandit._policies import Description, describe_built_in
from meshbandit._protocol import (
    Assigned,
    Assignment,
    Contact,
    Directive,
    ExperimentConfig,
    Feed,
    PolicySettings,
    Refused,
    Released,
    Report,
    Status,
    StatusRequest,
    Waiting,
)
from meshbandit._rewards import ChoiceTracker, Replay, Rewards, Source
from meshbandit._state import Changes, Stored

_RETRY_SECONDS = 1.0
_LEAST_LINGER_SECONDS = 10.0

Supply = Callable[[ExperimentConfig, bytes], Rewards | ChoiceTracker | None]
"""Checks the terms, and gives the site's own rewards; None if the coordinator is to send them."""


class Record(msgspec.Struct):
    """The part of an agent's journal that seldom changes."""

    secret: bytes
    contact: Contact
    feed: Feed
    site: str | None = None
    terms: ExperimentConfig | None = None
    place: Assignment | None = None
    contacts: dict[int, Contact] = {}
    acknowledged: bool = False


def read_record(stored: Stored, site: str | None, feed: Feed, folder: object) -> Record | None:
    """The record in a journal, unless it belongs to an agent that was set up otherwise."""
    if "agent" not in stored.parts:
        return None
    record = msgspec.msgpack.decode(stored.parts["agent"], type=Record)
    if record.terms is not None:
        owner = record.site if record.place is None else record.terms.sites[record.place.site]
        if site is not None and owner not in (None, site):
            raise InputError(f"--state {folder} holds the state of site {owner}, not of {site}")
        if record.feed != feed:
            raise InputError(f"--state {folder} holds a run whose rewards come from elsewhere")
    return record


class SiteCore:
    def __init__(
        self,
        record: Record,
        identity: bytes,
        supply: Supply,
        stored: Stored,
        now: float,
        *,
        traces: bool = False,
        find_policy: Callable[[PolicySettings], Description] = describe_built_in,
    ) -> None:
        self.record, self._identity, self._supply = record, identity, supply
        self._traces, self._find_policy = traces, find_policy
        self.node: Node | None = None
        self.tracker: ChoiceTracker | None = None
        self.is_admitted = record.terms is not None
        self.joined = 0
        self.released: Released | None = None
        self.answered_at = now
        self.terms: ExperimentConfig | None = None
        self._own: Rewards | ChoiceTracker | None = None
        self._data = bytearray(stored.parts.get("data", b""))
        self._unsaved = {"agent"}
        self._poke = 0
        self._is_poked = self._is_registered = self._has_announced_end = False
        self._status_at = now  # The earliest time for the next status.
        if record.terms is not None:
            self._accept(record.terms)
        if self.tracker is not None:
            self.tracker.restore(stored, now)
        if record.place is not None:
            self._start(record.place, record.contacts, now).restore(stored.parts)
            self._guide()

    @property
    def is_bound(self) -> bool:
        """Whether it holds state of one run, and so can join no other."""
        return self.record.terms is not None

    @property
    def is_finished(self) -> bool:
        return self.node is not None and self.node.learner.finished

    def direct(self, directive: Directive, now: float) -> None:
        """Follow the coordinator. Directives may be lost, repeated or late."""
        self.answered_at = now
        if isinstance(directive, Refused):
            raise (InputError if directive.bad_input else RunError)(directive.reason)
        if isinstance(directive, Released):
            self.released = directive
        elif isinstance(directive, StatusRequest):
            self._poke = max(self._poke, directive.number)
            self._is_poked, self._status_at = True, now
        elif isinstance(directive, Waiting) and self.node is None:
            self._wait(directive, now)
        elif isinstance(directive, Assigned) and self.terms is not None:
            self._take(directive, now)

    def _wait(self, waiting: Waiting, now: float) -> None:
        if self.terms is None or self.terms.run != waiting.terms.run:
            self._accept(waiting.terms)
            self._status_at = now
        elif waiting.joined:
            self.joined = waiting.joined
            self._admit()

    def _accept(self, terms: ExperimentConfig) -> None:
        self.terms, self._own = terms, self._supply(terms, self.record.secret)
        self.tracker = self._own if isinstance(self._own, ChoiceTracker) else None

    def _admit(self) -> None:
        # A live agent serves choices from now on, which binds it to this run. Any other is free
        # to join a coordinator that starts afresh, until it has its place.
        self.is_admitted = True
        if self.record.terms is None and self.record.feed == "live":
            self.record.terms = self.terms
            self._unsaved.add("agent")

    def _take(self, assigned: Assigned, now: float) -> None:
        node, place, record = self.node, assigned.place, self.record
        self._admit()
        if node is None:
            if assigned.data_offset == len(self._data) and assigned.data:
                self._data += assigned.data
                self._status_at = now
            if len(self._data) < assigned.data_size:
                return
            record.terms, record.place = self.terms, place
            self._unsaved |= {"agent", "data"}
            node = self._start(place, assigned.contacts, now)
        elif place.epoch > node.assignment.epoch:
            node.adopt(place, now)
            record.place, record.acknowledged, self._has_announced_end = place, False, False
            self._unsaved.add("agent")
        if place.epoch == node.assignment.epoch:
            self._is_registered, node.is_behind = True, False
            for site, contact in assigned.contacts.items():
                node.learn_contact(site, contact)
            if assigned.acknowledged and node.learner.finished and not record.acknowledged:
                record.acknowledged = True
                self._unsaved.add("agent")

    def _start(self, place: Assignment, contacts: dict[int, Contact], now: float) -> Node:
        terms, own = self.terms, self._own
        assert terms is not None
        if own is None:
            # The table arrives as the offsets of its cells, then their values.
            offsets = np.frombuffer(self._data, "<i8", len(terms.arms) + 1)
            own = Rewards(terms.draw, np.frombuffer(self._data, "<f8", -1, offsets.nbytes), offsets)
        source: Source = (
            own.sampler if isinstance(own, ChoiceTracker) else Replay(own, terms.seed, place.site)
        )
        learner = self._find_policy(terms.policy).learner
        assert learner is not None  # The coordinator refuses a policy that has none.
        node = self.node = Node(terms, place, self.record.contact, source, now, learner)
        node.traces = self._traces or terms.trace
        for site, contact in contacts.items():
            node.learn_contact(site, contact)
        return node

    def advance(self, now: float) -> bool:
        """Learn as far as possible. True asks to be called again soon."""
        node = self.node
        if node is None:
            return False
        has_more = node.advance(now)
        if self.tracker is not None:
            self._guide()
        if node.learner.finished and not self._has_announced_end:
            self._has_announced_end, self._status_at = True, now
            self.answered_at = now  # Nothing was asked while it learned, so the wait starts here.
        return has_more

    def _guide(self) -> None:
        if self.tracker is not None and self.node is not None:
            learner = self.node.learner
            self.tracker.sampler.guide(*learner.guidance(), is_learning=not learner.finished)

    def tick(self, now: float) -> None:
        if self.tracker is not None:
            self.tracker.expire(now)
        if self.node is not None:
            self.node.tick(now)
            if self._is_abandoned(self.node, now):
                self.released = Released(self.node.config.run, "complete", None)

    def _is_abandoned(self, node: Node, now: float) -> bool:
        """The report is safe, but the release has not come and the coordinator has gone."""
        if not self.record.acknowledged or node.config.horizon is None or self.released:
            return False
        seconds = max(node.config.patience_seconds, _LEAST_LINGER_SECONDS)
        is_needed = any(link.outbox for link in node.channels.values())
        return now - self.answered_at > seconds * (10 if is_needed else 1)

    def move(self, address: str) -> None:
        """Tell everyone that this agent is now reached at another address."""
        contact = self.record.contact
        self.record.contact = Contact(contact.key, address, contact.incarnation + 1)
        self._unsaved.add("agent")
        self._is_registered = False
        if self.node is not None:
            self.node.contact = self.record.contact

    def hurry(self, now: float) -> None:
        """The connection to the coordinator is new, so there is no reason to wait with a status."""
        self._status_at, self._is_registered = now, False

    def due_status(self, now: float) -> Status | None:
        """What to tell the coordinator now. While learning goes well, that is nothing."""
        if now < self._status_at or not self._has_news(now):
            return None
        self._status_at = now + (self.node.ping_seconds if self.node else _RETRY_SECONDS)
        return self.status(now)

    def _has_news(self, now: float) -> bool:
        node = self.node
        if node is None or node.is_behind or self._is_poked or not self._is_registered:
            return True
        if node.learner.finished:
            return not self.record.acknowledged or node.config.horizon is not None
        return bool(node.silent(now, 3 * node.ping_seconds))  # It may have a new address.

    def status(self, now: float, leaving: str | None = None) -> Status:
        node, record = self.node, self.record
        status = Status(self._identity, record.contact, record.site, record.feed)
        status.run = None if record.terms is None else record.terms.run
        status.ready, status.data_bytes = self.terms is not None, len(self._data)
        status.poke, status.leaving = self._poke, leaving and leaving[:10_000]
        if node is not None:
            status.epoch = node.assignment.epoch
            status.silent = node.silent(now, node.config.patience_seconds)
            if self._is_poked or leaving or not record.acknowledged or self.tracker is not None:
                status.report = self._report(node)
        self._is_poked = False
        return status

    def _report(self, node: Node) -> Report:
        report = node.report()
        if self.tracker is not None:
            report.rewards = self.tracker.counts
        return report

    def changes(self) -> Changes:
        """What to store before sending any packet or status, or answering any caller."""
        changes, node = Changes(), self.node
        if node is not None:
            changes.parts = node.changes()
            if node.contacts != self.record.contacts:
                self.record.contacts = dict(node.contacts)
                self._unsaved.add("agent")
        if self.tracker is not None:
            self.tracker.add_changes(changes)
        if self._unsaved:
            changes.parts["agent"] = msgspec.msgpack.encode(self.record)
            if "data" in self._unsaved:
                changes.parts["data"] = bytes(self._data)
            self._unsaved.clear()
        return changes
