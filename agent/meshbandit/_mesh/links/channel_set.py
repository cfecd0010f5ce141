"""One experiment's channels to its neighbours, for one epoch."""

from typing import Any

import msgspec

from meshbandit._base import PeerError, limits
from meshbandit._mesh.links.channel import Channel
from meshbandit._mesh.links.peer_links import PeerLinks
from meshbandit._mesh.messages import ChannelState, Envelope, MessageCounts, read_body

_MOST_UNTOLD = limits.UNACKNOWLEDGED_MESSAGES // 4  # On a one-way edge no message acknowledges.


class StaleJournalError(Exception):
    """A neighbour remembers more than the journal from which this agent has resumed."""

    def __init__(self, site: int, symptom: str) -> None:
        self.site, self.symptom = site, symptom


class ChannelSet:
    """Checks what arrives on an experiment's channels, and turns what is due into packets."""

    def __init__(self, experiment: int, epoch: int, sites: list[int], now: float) -> None:
        self.experiment, self.epoch = experiment, epoch
        self.by_site = {site: Channel(site, now) for site in sites}
        self.ungreeted = set(sites)  # They have not yet said that they are in this epoch.
        self.was_restored = False
        self._decoder = msgspec.msgpack.Decoder(None)

    def expect(self, bodies: Any) -> None:
        """Name the type of the messages that the channels carry."""
        self._decoder = msgspec.msgpack.Decoder(bodies)

    def receive(self, envelope: Envelope) -> None:
        """Take a message or a bare acknowledgement. A bad one raises, and changes nothing."""
        channel = self.by_site[envelope.sender]
        body = read_body(envelope, self._decoder) if envelope.sequence else None
        if envelope.acknowledged > channel.transmitted:
            self._contradict(channel, "acknowledges a message that was never sent")
        channel.accept(envelope.sequence, envelope.acknowledged, body)

    def hear(self, channel: Channel, state: ChannelState) -> None:
        """Take what a heartbeat says of a channel. If that cannot be true, it raises."""
        if state.consumed > channel.transmitted:
            self._contradict(channel, "acknowledges a message that was never sent")
        if state.delivered > channel.consumed:
            self._contradict(channel, "has dropped messages that this agent still needs")
        channel.accept(0, state.consumed, None)
        channel.blocker = (channel.consumed, state.blocker)
        if state.finished:
            channel.last_message = state.sent
        self.ungreeted.discard(channel.site)

    def _contradict(self, channel: Channel, symptom: str) -> None:
        if self.was_restored and channel.site in self.ungreeted:
            raise StaleJournalError(channel.site, symptom)
        raise PeerError(symptom)

    def state(self, channel: Channel, finished: bool, blocker: int | None) -> ChannelState:
        """For a heartbeat, which thereby acknowledges all that has been used."""
        channel.told, channel.owes_acknowledgement = channel.consumed, False
        return ChannelState(
            self.epoch, channel.consumed, channel.sent, channel.delivered, finished, blocker
        )

    def add_packets(
        self, packets: list[tuple[int, bytes]], links: PeerLinks, counts: MessageCounts
    ) -> None:
        """Add the new messages, the resends and the acknowledgements that are due."""
        experiment, epoch = self.experiment, self.epoch
        for site, channel in self.by_site.items():
            if site not in links.contacts:
                continue
            sequence, consumed = channel.transmitted, channel.consumed
            if channel.resend_due:
                counts.resends += sequence - channel.delivered
                sequence, channel.resend_due = channel.delivered, False
            due = channel.delivered + len(channel.outbox) - sequence
            if not due:
                if not channel.owes_acknowledgement and consumed - channel.told < _MOST_UNTOLD:
                    continue
                packets.append((site, links.pack(experiment, epoch, 0, consumed, None)))
                counts.acknowledgements += 1
            while due:  # They are the last of the outbox.
                sequence += 1
                body = channel.outbox[-due]
                packets.append((site, links.pack(experiment, epoch, sequence, consumed, body)))
                due -= 1
            channel.transmitted, channel.told = sequence, consumed
            channel.owes_acknowledgement = False
