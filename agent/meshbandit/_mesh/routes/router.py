"""Decides which way each packet goes, and relays those of other sites."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from meshbandit._base import limits
from meshbandit._mesh.links import PeerLinks
from meshbandit._mesh.messages import Advert, Adverts, LinkCheck, Relayed, RoutingBody, SiteState
from meshbandit._mesh.routes.link_states import LinkStates
from meshbandit._mesh.routes.seals import Seals
from meshbandit._mesh.routes.table import RouteTable

Packet = tuple[int, bytes]
"""A site, and an envelope to or from it."""

_MOST_DOWN_SECONDS = 10.0
_ADVERTS_IN_A_LIFETIME = 4
_KEY_BYTES = 32


class Router:
    """It queues no packet: what has no way on is dropped, and the channels send it again."""

    def __init__(self, links: PeerLinks, secret: bytes, patience_seconds: float) -> None:
        # A link is given up, and a way around it found, well before its far end would be blamed.
        down_seconds = min(patience_seconds / 2, _MOST_DOWN_SECONDS)
        self.advert_seconds = down_seconds / 3
        self._links, self._seals = links, Seals(secret, links.run)
        self.link_states = LinkStates(down_seconds, links.ping_seconds)
        self.table = RouteTable(_ADVERTS_IN_A_LIFETIME * self.advert_seconds)
        self.keys = b""  # Of all sites, as the coordinator gave them.
        self.incarnation = 0
        self.is_troubled = False  # A link is down, here or elsewhere.
        self._serial, self._advertised_at, self._advertised_down = 0, 0.0, list[int]()
        self._is_sought = False
        self._seeks: set[int] | None = set()
        self._adverts: dict[int, dict[int, Advert]] = {}  # By neighbour and site, those to pass on.
        self._due: list[Packet] = []

    def key_of(self, site: int) -> bytes | None:
        """None for a site that takes no part."""
        if site in self._links.contacts:
            return self._links.contacts[site].key
        key = self.keys[_KEY_BYTES * site : _KEY_BYTES * (site + 1)]
        return key if any(key) else None

    def ask_all(self) -> None:
        """Have every site advertise, and so say how it is doing."""
        self._seeks = None

    def tick(self, now: float, own_state: Callable[[], SiteState]) -> None:
        states = self.link_states
        for site, check in states.tick(now):
            self._post(site, check)
        down = sorted(states.down)
        self.is_troubled = bool(down) or now < self.table.trouble_until
        is_wanted = down or self._is_sought or self._seeks != set()
        is_due = is_wanted and now - self._advertised_at >= self.advert_seconds
        if is_due or down != self._advertised_down:
            self._serial += 1
            seeks = None if self._seeks is None else sorted({*self._seeks, *down})
            age = self.incarnation, self._serial
            self._pass_on(Advert(self._links.site, age, 0, own_state(), seeks), None)
            self._advertised_at, self._advertised_down = now, down
            self._is_sought, self._seeks = False, set()

    def hear(self, neighbour: int, body: RoutingBody, now: float) -> Packet | None:
        """Gives the packet in a relayed message that is for this site."""
        if isinstance(body, Relayed):
            return self._hear_relayed(body, now)
        if isinstance(body, LinkCheck):
            if (answer := self.link_states.hear_check(neighbour, body)) is not None:
                self._post(neighbour, answer)
        elif neighbour not in self.link_states.down:  # Else it would be no way back.
            for advert in body.adverts:
                self._hear_advert(neighbour, advert, now)
        return None

    def _hear_advert(self, neighbour: int, advert: Advert, now: float) -> None:
        own = self._links.site
        self._adverts.get(neighbour, {}).pop(advert.site, None)
        if advert.site != own and self.table.hear(advert, neighbour, now):
            self._is_sought |= advert.seeks is None or own in advert.seeks
            if advert.hops < limits.SOCKET_AGENTS:
                self._pass_on(replace(advert, hops=advert.hops + 1), neighbour)

    def _pass_on(self, advert: Advert, came_from: int | None) -> None:
        for site in self.link_states.up:
            if site not in (came_from, advert.site):
                self._adverts.setdefault(site, {})[advert.site] = advert

    def _hear_relayed(self, relayed: Relayed, now: float) -> Packet | None:
        source, own = relayed.source, self._links.site
        if relayed.target == own:
            key = self.key_of(source)
            data = key and self._seals.open(source, own, key, relayed.sealed)
            return (source, data) if data else None
        if source == own:  # It has gone round while the routes were changing.
            return None
        if relayed.hops_left and (next_hop := self._next_hop(relayed.target, now)) is not None:
            self._post(next_hop, replace(relayed, hops_left=relayed.hops_left - 1))
        return None

    def _next_hop(self, target: int, now: float) -> int | None:
        neighbours, down = self._links.contacts, self.link_states.down
        if target in neighbours and target not in down:
            return target
        route = self.table.to(target, now)
        is_usable = route and route.next_hop in neighbours and route.next_hop not in down
        return route.next_hop if route and is_usable else None

    def _post(self, neighbour: int, body: RoutingBody) -> None:
        self._due.append((neighbour, self._links.pack(0, 0, 0, 0, body)))

    def route(self, packets: list[Packet], now: float) -> list[Packet]:
        """What to put on the links, given this site's packets for its neighbours or any others."""
        neighbours, down = self._links.contacts, self.link_states.down
        direct = []
        for packet in packets:
            if packet[0] in neighbours and packet[0] not in down:
                direct.append(packet)
            else:
                self._relay(*packet, now)
        if self._adverts:
            for site, adverts in self._adverts.items():
                if adverts and site in neighbours:
                    self._post(site, Adverts([*adverts.values()]))
            self._adverts = {}
        if self._due:
            direct, self._due = direct + self._due, []
        return direct

    def _relay(self, target: int, data: bytes, now: float) -> None:
        own, key, next_hop = self._links.site, self.key_of(target), self._next_hop(target, now)
        if self._seeks is not None and key is not None:
            self._seeks.add(target)  # That keeps the route fresh for as long as it is used.
        if key is not None and next_hop is not None:
            with suppress(ValueError):  # No cipher follows from a key that anyone could guess.
                sealed = self._seals.seal(own, target, key, self.incarnation, data)
                self._post(next_hop, Relayed(own, target, limits.SOCKET_AGENTS, sealed))
        elif target in self._links.contacts:
            self._due.append((target, data))  # With no way around it, the link may yet do.
