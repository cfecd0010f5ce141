"""What neighbours say to find out which links are down, and to carry messages around those."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._base import Count, limits
from meshbandit._mesh.messages.wire import Body

_Site = Annotated[int, Meta(ge=0, lt=limits.SOCKET_AGENTS)]
_Sites = Annotated[list[_Site], Meta(max_length=limits.SOCKET_AGENTS)]
_Hops = Annotated[int, Meta(ge=0, le=limits.SOCKET_AGENTS)]


class LinkCheck(Body, tag="link-check"):
    """Sent only on the link itself, while either end takes it to be down."""

    hears: bool  # The sender gets what the receiver sends on it.
    ask: bool


class SiteState(Struct, frozen=True, array_like=True):
    """How a site is doing, as it tells the other sites and the coordinator."""

    state: Literal["running", "failed", "leaving"] = "running"
    release: Annotated[str, Meta(max_length=40)] = ""
    choices: Count | None = None  # Served so far. None where that is private.
    links_down: _Sites = []


class Advert(Struct, frozen=True, array_like=True):
    """Spreads from a site over all links that are up. The way that it came is a route back."""

    site: _Site
    age: tuple[Count, Count]  # The site's incarnation, and a number that rises with each advert.
    hops: _Hops
    state: SiteState
    seeks: _Sites | None = []  # The sites that are to advertise in turn. None means all.


class Adverts(Body, tag="adverts"):
    """All that are due on one link."""

    adverts: Annotated[list[Advert], Meta(max_length=limits.SOCKET_AGENTS)]


class Relayed(Body, tag="relayed"):
    """A packet on its way between two sites, which only they can read."""

    source: _Site
    target: _Site
    hops_left: _Hops
    sealed: bytes


RoutingBody = LinkCheck | Adverts | Relayed
