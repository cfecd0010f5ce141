"""One agent's part in the mesh: its links, its learner, and what it must remember.

The node does no I/O. Packets and the time go in; packets and state come out. Its one contract with
whoever drives it: store ``changes()`` before sending the ``packets()`` that follow.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from meshbandit._base import PeerError, RunError
from meshbandit._learning.learner import Host, Learner
from meshbandit._links import Channel
from meshbandit._protocol import (
    Assignment,
    Body,
    Checkpoint,
    Codec,
    Contact,
    ExperimentConfig,
    MessageCounts,
    Report,
    Signal,
)
from meshbandit._rewards import PullCounter, Source
from meshbandit._state import dumps, loads

TICK_SECONDS = 0.1
_STEPS_AT_ONCE = 64  # Then the event loop gets its turn, even if no neighbour holds this one up.
_PAUSE_SECONDS = 2.0  # A longer gap between ticks means that this process itself stood still.


class Node:
    def __init__(
        self,
        config: ExperimentConfig,
        assignment: Assignment,
        contact: Contact,
        source: Source,
        now: float,
        make_learner: Callable[[Host], Learner],
    ) -> None:
        self.config, self.contact, self.source = config, contact, source
        self._make_learner = make_learner
        self.pull_counter = PullCounter(len(config.arms), config.horizon)
        self.message_counts = MessageCounts()
        self.contacts: dict[int, Contact] = {}
        self.contacts_changed = False
        self.complaints: list[tuple[int, str]] = []  # For the driver to log and clear.
        self.traces = False
        self.traced: list[dict[str, Any]] = []  # Likewise.
        self.linked_at: float | None = None
        self.exchanged_at: float | None = None
        self.ping_seconds = min(1.0, config.patience_seconds / 6)
        self._ticked_at = now
        self._stored_marks = 0
        self._was_restored = False
        self._begin(assignment, now)

    def _begin(self, assignment: Assignment, now: float) -> None:
        self.assignment = assignment
        self.pull_counter.epoch = assignment.epoch
        self.channels = {site: Channel(site, now) for site in assignment.neighbours}
        self.learner = self._make_learner(self)
        self.is_behind = False  # A neighbour is in a later epoch.
        self._codec = Codec(self.config.run, assignment.site, self.learner.bodies)
        self._is_dirty = True
        if not self.channels:
            self.linked_at = now

    def adopt(self, assignment: Assignment, now: float) -> None:
        """Start over in a new epoch. Slots and the counts of traffic go on."""
        self.pull_counter.wait_until(assignment.start_slot, self.learner.guidance()[0])
        self.pull_counter.begin_epoch(assignment.epoch)
        self.source.abandon()
        self.contacts = {site: self.contacts[site] for site in assignment.neighbours}
        self.contacts_changed = True
        self._begin(assignment, now)

    def learn_contact(self, site: int, contact: Contact) -> None:
        known = self.contacts.get(site)
        if site in self.channels and (known is None or contact.incarnation > known.incarnation):
            self.contacts[site] = contact
            self.contacts_changed = True
            self.channels[site].owes_signal = True
            self.channels[site].resend_due = known is not None

    def receive(self, sender: int, data: bytes, now: float) -> None:
        """Take a packet from the site that its link's key belongs to. A bad one changes nothing."""
        try:
            epoch, sequence, acknowledged, body = self._codec.unpack(sender, data)
            channel = self.channels.get(sender)
            if channel is None or epoch != self.assignment.epoch:
                self.is_behind |= epoch > self.assignment.epoch
                return
            if acknowledged > channel.delivered + len(channel.outbox) - channel.fresh:
                self._contradicted(channel, "acknowledges a message that was never sent")
            if type(body) is Signal:
                self._hear_signal(channel, body, now)
                sequence = 0
            elif (body is None) != (sequence == 0):
                raise PeerError("malformed message: a body and its number come together")
        except PeerError as error:
            self.complain(sender, str(error))
            return
        channel.heard_at = now
        channel.accept(sequence, acknowledged, body)

    def _hear_signal(self, channel: Channel, signal: Signal, now: float) -> None:
        if signal.delivered > channel.consumed:
            self._contradicted(channel, "has dropped messages that this agent still needs")
        known = self.contacts[channel.site]
        self.learn_contact(channel.site, Contact(known.key, signal.address, signal.incarnation))
        channel.owes_signal |= signal.ask
        channel.greeted, channel.asks = True, False
        if signal.blocker is None or signal.blocker < len(self.config.sites):
            channel.blocker = (channel.consumed, signal.blocker)
        if signal.finished:
            channel.last_message = signal.sent
        if self.linked_at is None and all(each.greeted for each in self.channels.values()):
            self.linked_at = now

    def _contradicted(self, channel: Channel, what: str) -> None:
        if self._was_restored and not channel.greeted:
            raise RunError(
                f"the journal is older than the run: {self.config.sites[channel.site]} {what}. That"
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

    def post(self, channels: list[Channel], body: Body) -> None:
        if not channels:
            return
        encoded = msgspec.Raw(self._codec.encode(body))
        for channel in channels:
            channel.outbox.append(encoded)
            channel.fresh += 1
        message_counts = self.message_counts
        message_counts.sends += 1
        message_counts.messages += len(channels)
        message_counts.bytes += len(channels) * len(encoded)
        if self.traces:
            names, described = self.config.sites, self.learner.describe(body)
            head = {"sender": names[self.assignment.site], "epoch": self.assignment.epoch}
            self.traced.extend(
                {**head, "receiver": names[channel.site], "sequence": channel.sent, **described}
                for channel in channels
            )

    def reject(self, channel: Channel, reason: str) -> None:
        channel.discard()
        self.complain(channel.site, reason)

    def complain(self, site: int, reason: str) -> None:
        self.message_counts.refused += 1
        self.complaints.append((site, reason))

    def tick(self, now: float) -> None:
        """Call about every TICK_SECONDS."""
        gap, self._ticked_at = now - self._ticked_at, now
        for channel in self.channels.values():
            if gap > _PAUSE_SECONDS:
                channel.heard_at = min(now, channel.heard_at + gap)
            channel.tick(now)
            # Asking a quiet neighbour tells one that is gone from one that waits for a third.
            is_quiet = not self.learner.finished and now - channel.heard_at >= self.ping_seconds
            if (is_quiet or not channel.greeted) and now - channel.asked_at >= self.ping_seconds:
                channel.owes_signal, channel.asks, channel.asked_at = True, True, now
        if not self.learner.finished:
            self.learner.awaited()  # Raises if a neighbour has ended without this agent.

    def silent(self, now: float, seconds: float) -> list[int]:
        """The neighbours that have not been heard for that long, while they are still needed."""
        if self.learner.finished:
            return []
        return [site for site, channel in self.channels.items() if now - channel.heard_at > seconds]

    def packets(self) -> list[tuple[int, bytes]]:
        packets: list[tuple[int, bytes]] = []
        pack, epoch = self._codec.pack, self.assignment.epoch
        for site, channel in self.channels.items():
            if not (
                channel.fresh
                or channel.owes_acknowledgement
                or channel.owes_signal
                or channel.resend_due
            ):
                continue
            held, consumed = len(channel.outbox), channel.consumed
            first = held - channel.fresh
            if channel.resend_due:
                self.message_counts.resends += first
                first, channel.resend_due = 0, False
            if channel.owes_signal or (first == held and channel.owes_acknowledgement):
                signal = self._signal(channel) if channel.owes_signal else None
                packets.append((site, pack(epoch, 0, consumed, signal)))
                self.message_counts.acknowledgements += 1
            elif first == held:
                continue
            for index in range(first, held):
                sequence = channel.delivered + index + 1
                packets.append((site, pack(epoch, sequence, consumed, channel.outbox[index])))
            channel.fresh, channel.told = 0, consumed
            channel.owes_acknowledgement = channel.owes_signal = False
        return packets

    def _signal(self, channel: Channel) -> Signal:
        return Signal(
            ask=channel.asks,
            incarnation=self.contact.incarnation,
            address=self.contact.address,
            sent=channel.sent,
            delivered=channel.delivered,
            finished=self.learner.finished,
            blocker=next(iter(self.blockers()), None),
        )

    def blockers(self) -> list[int]:
        """The sites that hold this agent up: itself, or those that its neighbours have named."""
        if self.learner.finished:
            return []
        own, named = self.assignment.site, []
        for channel in self.learner.awaited():
            consumed, site = channel.blocker
            is_current = consumed == channel.consumed and site is not None and site != own
            named.append(site if is_current and site is not None else channel.site)
        return list(dict.fromkeys(named)) or [own]

    def report(self) -> Report:
        learner, view = self.learner, self.learner.view()
        # The tail after the learning is arithmetic, and it stays out of the book itself because
        # another epoch may still follow.
        has_tail = learner.finished and view is not None and self.config.horizon is not None
        return Report(
            epoch=self.assignment.epoch,
            slot=self.pull_counter.slot,
            finished=learner.finished,
            steps=learner.steps,
            view=view,
            error_bound=learner.error_bound(),
            marks=self.pull_counter.closed(view.leader if view and has_tail else None),
            traffic=msgspec.structs.replace(self.message_counts),
            linked_at=self.linked_at,
            exchanged_at=self.exchanged_at,
        )

    def changes(self) -> dict[str, bytes]:
        """The parts of the state that have changed since the last call."""
        if not self._is_dirty:
            return {}
        self._is_dirty = False
        learner = self.learner
        position, rest = learner.snapshot()
        state = (
            (learner.finished, learner.steps, position),
            [channel.position() for channel in self.channels.values()],
            self.source.position(),
            self.pull_counter.position(),
            (self.message_counts, self.linked_at, self.exchanged_at),
        )
        parts = {"node": dumps(state)}
        if rest is not None:
            parts["policy"] = rest
        if len(self.pull_counter.marks) != self._stored_marks:
            self._stored_marks = len(self.pull_counter.marks)
            parts["marks"] = msgspec.msgpack.encode(self.pull_counter.marks)
        return parts

    def restore(self, parts: dict[str, bytes]) -> None:
        learning, channels, source, pull_counter, (message_counts, *moments) = loads(parts["node"])
        self.learner.finished, self.learner.steps, position = learning
        if isinstance(position, bytes):
            self.learner.restore(position, parts.get("policy"))
        else:
            rest = loads(parts["policy"]) if "policy" in parts else None
            self.learner.restore_format_1(position, rest)
        for channel, position in zip(self.channels.values(), channels, strict=True):
            channel.restore(position)
        self.source.seek(source)
        marks = (
            msgspec.msgpack.decode(parts["marks"], type=list[Checkpoint])
            if "marks" in parts
            else []
        )
        self.pull_counter.restore(pull_counter, marks)
        self.message_counts = MessageCounts(*message_counts)
        self.linked_at, self.exchanged_at = moments
        self._was_restored = True
