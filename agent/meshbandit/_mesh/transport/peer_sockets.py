"""An agent's connections to its neighbours, and to nobody else.

Each end dials the other if it can, and sends on the connection that it dialled. Toward an agent
that only dials, packets go back along the connection that it made.
"""

from collections.abc import Callable
from contextlib import suppress

import zmq

from meshbandit._base import InputError, limits
from meshbandit._base.system import Throttle
from meshbandit._mesh.messages import Contact
from meshbandit._mesh.transport.addresses import parse
from meshbandit._mesh.transport.keys import KeyPair
from meshbandit._mesh.transport.sockets import Dialler, Listener, Socket


class PeerSockets:
    """A listener for all neighbours, and a dialler for each one that listens."""

    def __init__(
        self,
        context: "zmq.Context[Socket]",
        keys: KeyPair,
        on_input: Callable[[], None],
        throttle: Throttle,
        *,
        listens: bool,
    ) -> None:
        self._context, self._keys, self._on_input = context, keys, on_input
        self.listener = (
            Listener(context, keys, limits.MESH_MESSAGE_BYTES, on_input, throttle)
            if listens
            else None
        )
        self._contacts: dict[int, Contact] = {}
        self._diallers: dict[int, Dialler] = {}
        self._dialled: dict[int, tuple[float, int]] = {}  # When, and how many times.
        self._routes: dict[int, bytes] = {}

    def update(self, contacts: dict[int, Contact], now: float) -> None:
        earlier, self._contacts = self._contacts, dict(contacts)
        for site in earlier.keys() | contacts.keys():
            if _process_of(earlier.get(site)) != _process_of(contacts.get(site)):
                self._dial(site, now, 0)
        if self.listener is not None:
            self._routes = {site: route for site, route in self._routes.items() if site in contacts}
            self.listener.allow({contact.key: site for site, contact in contacts.items()})

    def redial(self, site: int, now: float, every_seconds: float) -> None:
        """Replace a quiet connection: after a partition, TCP alone can take minutes to retry."""
        dialled_at, attempt = self._dialled[site]
        if now - dialled_at >= every_seconds:
            self._dial(site, now, attempt + 1)

    def stuck(self) -> list[int]:
        """The neighbours to which nothing can be sent, though they may well be heard."""
        return [site for site, dialler in self._diallers.items() if dialler.is_stuck()]

    def _dial(self, site: int, now: float, attempt: int) -> None:
        if site in self._diallers:
            self._diallers.pop(site).close()
        self._dialled[site] = (now, attempt)
        contact = self._contacts.get(site)
        if contact is not None and contact.address is not None:
            on_input = self._on_input if self.listener is None else None
            dialler = Dialler(
                self._context, self._keys, contact.key, limits.MESH_MESSAGE_BYTES, on_input
            )
            with suppress(InputError):  # An impossible address is a silent neighbour.
                dialler.dial(parse(contact.address, "address"), attempt)
            self._diallers[site] = dialler

    def receive(self, awaited: set[int] | None = None) -> list[tuple[int, bytes]]:
        """The packets that have come. ``awaited`` is as for ``Listener.receive``."""
        if self.listener is None:
            diallers = self._diallers.items()
            return [(site, data) for site, dialler in diallers for data in dialler.receive()]
        packets = []
        for site, route, data in self.listener.receive(awaited):
            self._routes[site] = route
            packets.append((site, data))
        return packets

    def send(self, site: int, data: bytes) -> None:
        dialler = self._diallers.get(site)
        if dialler is not None:
            dialler.send(data)
        elif self.listener is not None and site in self._routes:
            self.listener.send(self._routes[site], data)

    def close(self, linger_ms: int = 0) -> None:
        for dialler in self._diallers.values():
            dialler.close(linger_ms)
        if self.listener is not None:
            self.listener.close(linger_ms)


def _process_of(contact: Contact | None) -> tuple[bytes, str | None, int] | None:
    """What of a contact, when it changes, calls for a new connection."""
    return None if contact is None else (contact.key, contact.address, contact.incarnation)
