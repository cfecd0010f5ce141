"""Looks after an agent's quiet links: it names them in the log, and dials them again."""

from meshbandit._core import SiteCore
from meshbandit._system import Throttle, log
from meshbandit._transport import Endpoint, PeerSockets, facing, parse

_REDIAL_PINGS = 8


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
        self._dropped = (0, 0.0)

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
        quiet = links.silent(now, quiet_seconds)
        for site in quiet:
            self._sockets.redial(site, now, quiet_seconds)
        self._log_drops(now)
        return self._new_address() if quiet else None

    def _log_drops(self, now: float) -> None:
        # libzmq hangs up on an oversized frame without a word. The delay spares an orderly end.
        listener, (logged, calm_at) = self._sockets.listener, self._dropped
        if listener is not None and (listener.dropped == logged or now - calm_at > 2):
            if listener.dropped != logged:
                text = "a connection was dropped: its peer went away, or sent an oversized message"
                self._throttle.warn("dropped", text)
            self._dropped = (listener.dropped, now)

    def _new_address(self) -> str | None:
        """A host that was cut off its network may come back with another address."""
        address = self._core.record.contact.address
        if self._route_target and address and (host := facing(self._route_target)):
            moved = str(parse(address, "")._replace(host=host))
            if moved != address:
                log.info("now reached at %s", moved)
                return moved
        return None
