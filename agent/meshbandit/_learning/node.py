"""One agent's part in the mesh: its links, its learner, and what it must remember.

The node does no I/O. Packets and the time go in; packets and state come out. Its one contract with
whoever drives it: store ``changes()`` before sending the ``packets()`` that follow.
"""

from typing import Any

import msgspec

from meshbandit._base import PeerError, RunError
from meshbandit._learning.learner import Learner
from meshbandit._learning.lockstep_learner import Rounds
from meshbandit._learning.tally_learner import Batches
from meshbandit._links import Link
from meshbandit._policies import Policy
from meshbandit._protocol import Body, Codec, Contact, Mark, Place, Report, Signal, Terms, Traffic
from meshbandit._rewards import Book, Source
from meshbandit._state import dumps, loads

TICK_SECONDS = 0.1
_STEPS_AT_ONCE = 64  # Then the event loop gets its turn, even if no neighbour holds this one up.
_PAUSE_SECONDS = 2.0  # A longer gap between ticks means that this process itself stood still.


class Node:
    def __init__(
        self,
        terms: Terms,
        place: Place,
        contact: Contact,
        source: Source,
        now: float,
        custom: type[Policy] | None = None,
    ) -> None:
        self.terms, self.contact, self.source, self.custom = terms, contact, source, custom
        self.book = Book(len(terms.arms), terms.horizon)
        self.traffic = Traffic()
        self.contacts: dict[int, Contact] = {}
        self.contacts_changed = False
        self.complaints: list[tuple[int, str]] = []  # For the driver to log and clear.
        self.traces = False
        self.traced: list[dict[str, Any]] = []  # Likewise.
        self.linked_at: float | None = None
        self.exchanged_at: float | None = None
        self.ping_seconds = min(1.0, terms.patience_seconds / 6)
        self._ticked_at = now
        self._stored_marks = 0
        self._was_restored = False
        self._begin(place, now)

    def _begin(self, place: Place, now: float) -> None:
        self.place = place
        self.book.epoch = place.epoch
        self.links = {site: Link(site, now) for site in place.neighbours}
        self.learner: Learner = (Batches if self.terms.policy.name == "tally" else Rounds)(self)
        self.is_behind = False  # A neighbour is in a later epoch.
        self._codec = Codec(self.terms.run, place.site, self.learner.bodies)
        self._is_dirty = True
        if not self.links:
            self.linked_at = now

    def adopt(self, place: Place, now: float) -> None:
        """Start over in a new epoch. Slots and the counts of traffic go on."""
        self.book.wait_until(place.start_slot, self.learner.guidance()[0])
        self.book.begin_epoch(place.epoch)
        self.source.abandon()
        self.contacts = {site: self.contacts[site] for site in place.neighbours}
        self.contacts_changed = True
        self._begin(place, now)

    def learn_contact(self, site: int, contact: Contact) -> None:
        known = self.contacts.get(site)
        if site in self.links and (known is None or contact.incarnation > known.incarnation):
            self.contacts[site] = contact
            self.contacts_changed = True
            self.links[site].owes_signal = True
            self.links[site].resend_due = known is not None

    def receive(self, sender: int, data: bytes, now: float) -> None:
        """Take a packet from the site that its link's key belongs to. A bad one changes nothing."""
        try:
            epoch, sequence, acknowledged, body = self._codec.unpack(sender, data)
            link = self.links.get(sender)
            if link is None or epoch != self.place.epoch:
                self.is_behind |= epoch > self.place.epoch
                return
            if acknowledged > link.delivered + len(link.outbox) - link.fresh:
                self._contradicted(link, "acknowledges a message that was never sent")
            if type(body) is Signal:
                self._hear_signal(link, body, now)
                sequence = 0
            elif (body is None) != (sequence == 0):
                raise PeerError("malformed message: a body and its number come together")
        except PeerError as error:
            self.complain(sender, str(error))
            return
        link.heard_at = now
        link.accept(sequence, acknowledged, body)

    def _hear_signal(self, link: Link, signal: Signal, now: float) -> None:
        if signal.delivered > link.consumed:
            self._contradicted(link, "has dropped messages that this agent still needs")
        known = self.contacts[link.site]
        self.learn_contact(link.site, Contact(known.key, signal.address, signal.incarnation))
        link.owes_signal |= signal.ask
        link.greeted, link.asks = True, False
        if signal.blocker is None or signal.blocker < len(self.terms.sites):
            link.blocker = (link.consumed, signal.blocker)
        if signal.finished:
            link.last_message = signal.sent
        if self.linked_at is None and all(each.greeted for each in self.links.values()):
            self.linked_at = now

    def _contradicted(self, link: Link, what: str) -> None:
        if self._was_restored and not link.greeted:
            raise RunError(
                f"the journal is older than the run: {self.terms.sites[link.site]} {what}. That"
                " follows a power cut without --durable, or a restored backup"
            )
        raise PeerError(what)

    def advance(self, now: float) -> bool:
        """Let the learner go as far as it can. True asks to be called again soon."""
        learner = self.learner
        for _ in range(_STEPS_AT_ONCE):
            steps = learner.steps
            if learner.finished or not learner.advance():
                return False
            self._is_dirty = True
            if learner.steps != steps:
                self.exchanged_at = now
        return True

    def post(self, links: list[Link], body: Body) -> None:
        if not links:
            return
        encoded = msgspec.Raw(self._codec.encode(body))
        for link in links:
            link.outbox.append(encoded)
            link.fresh += 1
        traffic = self.traffic
        traffic.sends += 1
        traffic.messages += len(links)
        traffic.bytes += len(links) * len(encoded)
        if self.traces:
            names, described = self.terms.sites, self.learner.describe(body)
            head = {"sender": names[self.place.site], "epoch": self.place.epoch}
            self.traced.extend(
                {**head, "receiver": names[link.site], "sequence": link.sent, **described}
                for link in links
            )

    def reject(self, link: Link, reason: str) -> None:
        link.discard()
        self.complain(link.site, reason)

    def complain(self, site: int, reason: str) -> None:
        self.traffic.refused += 1
        self.complaints.append((site, reason))

    def tick(self, now: float) -> None:
        """Call about every TICK_SECONDS."""
        gap, self._ticked_at = now - self._ticked_at, now
        for link in self.links.values():
            if gap > _PAUSE_SECONDS:
                link.heard_at = min(now, link.heard_at + gap)
            link.tick(now)
            # Asking a quiet neighbour tells one that is gone from one that waits for a third.
            is_quiet = not self.learner.finished and now - link.heard_at >= self.ping_seconds
            if (is_quiet or not link.greeted) and now - link.asked_at >= self.ping_seconds:
                link.owes_signal, link.asks, link.asked_at = True, True, now
        if not self.learner.finished:
            self.learner.awaited()  # Raises if a neighbour has ended without this agent.

    def silent(self, now: float, seconds: float) -> list[int]:
        """The neighbours that have not been heard for that long, while they are still needed."""
        if self.learner.finished:
            return []
        return [site for site, link in self.links.items() if now - link.heard_at > seconds]

    def packets(self) -> list[tuple[int, bytes]]:
        packets: list[tuple[int, bytes]] = []
        pack, epoch = self._codec.pack, self.place.epoch
        for site, link in self.links.items():
            if not (link.fresh or link.owes_acknowledgement or link.owes_signal or link.resend_due):
                continue
            held, consumed = len(link.outbox), link.consumed
            first = held - link.fresh
            if link.resend_due:
                self.traffic.resends += first
                first, link.resend_due = 0, False
            if link.owes_signal or (first == held and link.owes_acknowledgement):
                signal = self._signal(link) if link.owes_signal else None
                packets.append((site, pack(epoch, 0, consumed, signal)))
                self.traffic.acknowledgements += 1
            elif first == held:
                continue
            for index in range(first, held):
                sequence = link.delivered + index + 1
                packets.append((site, pack(epoch, sequence, consumed, link.outbox[index])))
            link.fresh, link.told = 0, consumed
            link.owes_acknowledgement = link.owes_signal = False
        return packets

    def _signal(self, link: Link) -> Signal:
        return Signal(
            ask=link.asks,
            incarnation=self.contact.incarnation,
            address=self.contact.address,
            sent=link.sent,
            delivered=link.delivered,
            finished=self.learner.finished,
            blocker=next(iter(self.blockers()), None),
        )

    def blockers(self) -> list[int]:
        """The sites that hold this agent up: itself, or those that its neighbours have named."""
        if self.learner.finished:
            return []
        own, named = self.place.site, []
        for link in self.learner.awaited():
            consumed, site = link.blocker
            is_current = consumed == link.consumed and site is not None and site != own
            named.append(site if is_current and site is not None else link.site)
        return list(dict.fromkeys(named)) or [own]

    def report(self) -> Report:
        learner, view = self.learner, self.learner.view()
        # The tail after the learning is arithmetic, and it stays out of the book itself because
        # another epoch may still follow.
        has_tail = learner.finished and view is not None and self.terms.horizon is not None
        return Report(
            epoch=self.place.epoch,
            slot=self.book.slot,
            finished=learner.finished,
            steps=learner.steps,
            view=view,
            error_bound=learner.error_bound(),
            marks=self.book.closed(view.leader if view and has_tail else None),
            traffic=msgspec.structs.replace(self.traffic),
            linked_at=self.linked_at,
            exchanged_at=self.exchanged_at,
        )

    def changes(self) -> dict[str, bytes]:
        """The parts of the state that have changed since the last call."""
        if not self._is_dirty:
            return {}
        self._is_dirty = False
        learner = self.learner
        position, rest = learner.position()
        state = (
            (learner.finished, learner.steps, position),
            [link.position() for link in self.links.values()],
            self.source.position(),
            self.book.position(),
            (self.traffic, self.linked_at, self.exchanged_at),
        )
        parts = {"node": dumps(state)}
        if rest is not None:
            parts["policy"] = dumps(rest)
        if len(self.book.marks) != self._stored_marks:
            self._stored_marks = len(self.book.marks)
            parts["marks"] = msgspec.msgpack.encode(self.book.marks)
        return parts

    def restore(self, parts: dict[str, bytes]) -> None:
        learning, links, source, book, (traffic, *moments) = loads(parts["node"])
        self.learner.finished, self.learner.steps, position = learning
        self.learner.restore(position, loads(parts["policy"]) if "policy" in parts else None)
        for link, position in zip(self.links.values(), links, strict=True):
            link.restore(position)
        self.source.seek(source)
        marks = msgspec.msgpack.decode(parts["marks"], type=list[Mark]) if "marks" in parts else []
        self.book.restore(book, marks)
        self.traffic = Traffic(*traffic)
        self.linked_at, self.exchanged_at = moments
        self._was_restored = True
