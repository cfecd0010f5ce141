"""The newest advert of each site, and the neighbour that it came from."""

from typing import NamedTuple

from meshbandit._mesh.messages import Advert


class Route(NamedTuple):
    advert: Advert
    next_hop: int
    heard_at: float


class RouteTable:
    """A route that no newer advert has renewed for ``lifetime_seconds`` is not used."""

    def __init__(self, lifetime_seconds: float) -> None:
        self._lifetime_seconds = lifetime_seconds
        self.latest: dict[int, Route] = {}  # Also those that have expired.
        self.trouble_until = 0.0  # Some site has a link down, at least until about then.

    def to(self, site: int, now: float) -> Route | None:
        route = self.latest.get(site)
        return route if route and now - route.heard_at < self._lifetime_seconds else None

    def hear(self, advert: Advert, neighbour: int, now: float) -> bool:
        """True if the advert is new, and so is to be passed on."""
        known = self.to(advert.site, now)
        is_new = known is None or advert.age > known.advert.age
        if known is None or is_new:
            self.latest[advert.site] = Route(advert, neighbour, now)
        elif advert.age == known.advert.age and advert.hops < known.advert.hops:
            self.latest[advert.site] = Route(advert, neighbour, known.heard_at)
        if advert.state.links_down:
            self.trouble_until = now + self._lifetime_seconds
        return is_new
