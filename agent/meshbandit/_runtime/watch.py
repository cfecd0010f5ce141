"""Looks after an agent's quiet links: it names them in the log, and dials them again."""

from meshbandit._core import SiteCore
from meshbandit._learning import Node
from meshbandit._system import Throttle, log
from meshbandit._transport import Endpoint, PeerSockets, facing, parse

_REDIAL_PINGS = 8


class Watch:
    def __init__(
        self, member: SiteCore, mesh: PeerSockets, throttle: Throttle, route_target: Endpoint | None
    ) -> None:
        """``route_target`` is set if the agent's address is the one on its route to that host."""
        self._member, self._mesh, self._throttle = member, mesh, throttle
        self._route_target = route_target
        self._dropped = (0, 0.0)

    def tick(self, node: Node, now: float) -> None:
        for site in node.silent(now, node.config.patience_seconds):
            seconds = now - node.channels[site].heard_at
            text = f"{node.config.sites[site]} has been silent for {seconds:.0f} s"
            self._throttle.warn((site, "silent"), text)
        quiet_seconds = max(3.0, _REDIAL_PINGS * node.ping_seconds)
        for site in node.silent(now, quiet_seconds):
            self._mesh.redial(site, now, quiet_seconds)
            self._follow_route()
        self._log_drops(now)

    def _log_drops(self, now: float) -> None:
        # libzmq hangs up on an oversized frame without a word. The delay spares an orderly end.
        listener, (logged, calm_at) = self._mesh.listener, self._dropped
        if listener is not None and (listener.dropped == logged or now - calm_at > 2):
            if listener.dropped != logged:
                text = "a connection was dropped: its peer went away, or sent an oversized message"
                self._throttle.warn("dropped", text)
            self._dropped = (listener.dropped, now)

    def _follow_route(self) -> None:
        """A host that was cut off its network may come back with another address."""
        address = self._member.record.contact.address
        if self._route_target and address and (host := facing(self._route_target)):
            moved = str(parse(address, "")._replace(host=host))
            if moved != address:
                log.info("now reached at %s", moved)
                self._member.move(moved)
