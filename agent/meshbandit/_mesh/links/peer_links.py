"""A site's links to its neighbours: where each listens, what it speaks, and whether it is alive.

Links belong to the site and outlive its experiments, each of which has its own channels on them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from meshbandit._mesh.links.twins import Sightings
from meshbandit._mesh.messages import VERSION, ChannelState, Contact, Heartbeat, Released, encode


@dataclass
class Neighbour:
    """What this process knows of one neighbour. Only the contact is ever stored."""

    contact: Contact
    heard_at: float
    asked_at: float
    has_greeted: bool = False  # A heartbeat has come since this process started.
    owes_heartbeat: bool = True
    asks: bool = True  # The next heartbeat asks for an answer.
    last_heard: tuple[float, float] = 0.0, 0.0  # As in a ``Status``.
    sightings: Sightings = field(default_factory=Sightings)


class PeerLinks:
    """Keeps the neighbours' contacts, exchanges heartbeats, and wraps messages for each of them."""

    def __init__(self, run: str, patience_seconds: float) -> None:
        self.run = run
        self.site = 0  # This site's own number, which comes with its first neighbours.
        self.ping_seconds = min(1.0, patience_seconds / 6)
        self.neighbours: dict[int, Neighbour] = {}
        self.contacts: dict[int, Contact] = {}  # Replaced, never changed, so `is` shows a change.
        self.owes_heartbeats = False

    def connect(self, own_site: int, contacts: dict[int, Contact], now: float) -> None:
        """Have exactly these neighbours, as the coordinator or the journal names them."""
        self.site = own_site
        for site in self.neighbours.keys() - contacts.keys():
            del self.neighbours[site]
        for site, contact in contacts.items():
            known = self.neighbours.get(site)
            if known is None or known.contact.key != contact.key:
                self.neighbours[site] = Neighbour(contact, now, now)
                self.owes_heartbeats = True
            elif contact.incarnation > known.contact.incarnation:
                known.contact = contact
                self.greet([site])
        self._publish_contacts()

    def hear(self, site: int, heartbeat: Heartbeat, now: float, *, is_in_step: bool) -> None:
        """Note what a heartbeat says of its sender. One out of step counts as silent."""
        neighbour = self.neighbours[site]
        known = neighbour.contact
        contact = replace(heartbeat.contact, key=known.key)
        neighbour.sightings.note(contact)
        neighbour.last_heard = contact.started_at, heartbeat.stored_time
        # Answers go to whichever process spoke last, so that twins both hear of each other.
        if contact.incarnation > known.incarnation or contact.started_at != known.started_at:
            neighbour.contact, neighbour.owes_heartbeat = contact, True
            self._publish_contacts()
        if is_in_step:
            neighbour.heard_at = now
        neighbour.owes_heartbeat |= heartbeat.ask
        neighbour.has_greeted, neighbour.asks = True, False
        self.owes_heartbeats |= neighbour.owes_heartbeat

    def greet(self, sites: Iterable[int]) -> None:
        """Send these neighbours a heartbeat now, and ask for one in return."""
        for neighbour in filter(None, map(self.neighbours.get, sites)):  # One may have left.
            neighbour.owes_heartbeat = neighbour.asks = self.owes_heartbeats = True

    def excuse(self, seconds: float, now: float) -> None:
        """Do not count the last ``seconds`` as any neighbour's silence."""
        for neighbour in self.neighbours.values():
            neighbour.heard_at = min(now, neighbour.heard_at + seconds)

    def tick(self, now: float, *, is_watching: bool, ungreeted: set[int]) -> None:
        """Ask quiet neighbours to speak, which tells one that is gone from one that waits."""
        for site, neighbour in self.neighbours.items():
            is_quiet = is_watching and now - neighbour.heard_at >= self.ping_seconds
            is_unknown = site in ungreeted or not neighbour.has_greeted
            if (is_quiet or is_unknown) and now - neighbour.asked_at >= self.ping_seconds:
                neighbour.asked_at = now
                self.greet([site])

    def silent(self, now: float, seconds: float) -> list[int]:
        """The neighbours that have not been heard for that long."""
        return [site for site, each in self.neighbours.items() if now - each.heard_at > seconds]

    def pack(
        self, experiment: int, epoch: int, sequence: int, acknowledged: int, body: object
    ) -> bytes:
        return encode(
            (VERSION, self.run, epoch, self.site, sequence, acknowledged, body, experiment)
        )

    def heartbeats(
        self,
        own: Contact,
        states_for: Callable[[int], dict[int, ChannelState]],
        released: Released | None,
        stored_time: float,
    ) -> list[tuple[int, bytes]]:
        """The heartbeats that are due, each with the states of the channels to its receiver."""
        packets, self.owes_heartbeats = [], False
        for site, neighbour in self.neighbours.items():
            if not neighbour.owes_heartbeat:
                continue
            neighbour.owes_heartbeat, states = False, states_for(site)
            twin = neighbour.sightings.twin_of(neighbour.contact)
            asks = neighbour.asks and released is None
            beat = Heartbeat(asks, own, states, twin, released, stored_time)
            packets.append((site, self.pack(0, 0, 0, 0, beat)))
        return packets

    def _publish_contacts(self) -> None:
        contacts = {site: each.contact for site, each in self.neighbours.items()}
        if contacts != self.contacts:
            self.contacts = contacts
