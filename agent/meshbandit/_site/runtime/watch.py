"""Looks after an agent's quiet links: it names them in the log, and dials them again."""

from math import inf

from meshbandit._base.system import Throttle, log
from meshbandit._mesh.links import PeerLinks
from meshbandit._mesh.messages import Contact
from meshbandit._mesh.transport import Endpoint, PeerSockets, facing, parse
from meshbandit._site.core import SiteCore

_REDIAL_PINGS, _STUCK_PINGS = 8, 2
_IN_FLIGHT_SECONDS = 1.0  # How long after a neighbour's exit its last messages may be read.
_PARTING_SECONDS = 3.0  # How long a replaced or removed neighbour's connection may last.


class _Drops:
    """Tells a connection that broke from one whose peer exited.

    libzmq hangs up on an oversized message without a word, and reports that like any other end of
    a connection, with no name. But a neighbour that exited goes silent or returns as a new process.
    """

    def __init__(self, restarted_at: float) -> None:
        self._counted = 0
        self._contacts: dict[int, Contact] = {}
        self._dropped_at: float | None = None
        self._parted_at = restarted_at  # Neighbours connect anew to an agent that is back.

    def is_unexplained(self, dropped: int, links: PeerLinks, now: float) -> bool:
        """Given the number of connections that have ended so far. Each is reported once."""
        if links.contacts is not self._contacts:
            if _has_any_parted(self._contacts, links.contacts):
                self._dropped_at, self._parted_at = None, now
            self._contacts = links.contacts
        if dropped > self._counted and now > self._parted_at + _PARTING_SECONDS:
            self._dropped_at = now
        self._counted = dropped
        if self._dropped_at is None or any(
            neighbour.heard_at < self._dropped_at + _IN_FLIGHT_SECONDS
            for neighbour in links.neighbours.values()
        ):
            return False
        self._dropped_at = None
        return True


def _has_any_parted(before: dict[int, Contact], after: dict[int, Contact]) -> bool:
    """A neighbour that is new here may have come, gone and come back between two looks."""
    is_back = any(each.incarnation for site, each in after.items() if site not in before)
    return is_back or any(after.get(site) != each for site, each in before.items())


class LinkWatch:
    """Does for quiet links what needs sockets, and so cannot be the core's job."""

    def __init__(
        self,
        core: SiteCore,
        sockets: PeerSockets,
        throttle: Throttle,
        route_target: Endpoint | None,
    ) -> None:
        """``route_target`` is set if the agent's address is the one on its route to that host."""
        self._core, self._sockets, self._throttle = core, sockets, throttle
        self._route_target = route_target
        self._drops = _Drops(core.clock.started_at if core.record.contact.incarnation else -inf)

    def tick(self, now: float) -> str | None:
        """Gives the agent's new address, if it has one."""
        experiments = self._core.experiments
        if experiments is None or self._core.released or not experiments.is_watching:
            return None
        links, mesh = experiments.links, experiments.mesh
        for site in links.silent(now, mesh.patience_seconds):
            seconds = now - links.neighbours[site].heard_at
            text = f"{mesh.sites[site]} has been silent for {seconds:.0f} s"
            self._throttle.warn((site, "silent"), text)
        quiet_seconds = max(3.0, _REDIAL_PINGS * links.ping_seconds)
        link_states = experiments.router.link_states
        for site in link_states.down.difference(links.silent(now, quiet_seconds)):
            text = f"the link to {mesh.sites[site]} is down; going around it where that is possible"
            self._throttle.warn((site, "down"), text)
        quiet = sorted({*links.silent(now, quiet_seconds), *link_states.down})
        for site in quiet:
            self._sockets.redial(site, now, quiet_seconds)
        for site in self._sockets.stuck():  # As after dialling while this site was evicted.
            self._sockets.redial(site, now, _STUCK_PINGS * links.ping_seconds)
        listener = self._sockets.listener
        if listener is not None and self._drops.is_unexplained(listener.dropped, links, now):
            self._throttle.warn(
                "dropped",
                "a connection broke although no neighbour has exited: the network failed, or its"
                " peer was refused or sent an oversized message",
            )
        return self._new_address() if quiet else None

    def _new_address(self) -> str | None:
        """A host that was cut off its network may come back with another address."""
        address = self._core.record.contact.address
        if self._route_target and address and (host := facing(self._route_target)):
            moved = str(parse(address, "")._replace(host=host))
            if moved != address:
                log.info("now reached at %s", moved)
                return moved
        return None
