"""An agent's sockets: those to its neighbours, and the one to the coordinator."""

from collections.abc import Callable
from contextlib import ExitStack

from meshbandit._base import MeshbanditError
from meshbandit._base.system import Throttle
from meshbandit._base.system import now as steady
from meshbandit._mesh.messages import Reply
from meshbandit._mesh.transport import Endpoint, KeyPair, PeerSockets, Pin, Uplink, new_context
from meshbandit._site.core import COORDINATOR, SiteRecord
from meshbandit._site.runtime.listening import listen
from meshbandit._site.runtime.options import AgentOptions

_GOODBYE_MS = 500


class Connections:
    """Call ``listen`` and then ``dial_coordinator``. They are closed with the ``resources``."""

    def __init__(
        self,
        options: AgentOptions,
        coordinator: Endpoint,
        keys: KeyPair,
        on_packets: Callable[[], None],
        throttle: Throttle,
        resources: ExitStack,
    ) -> None:
        self._options, self._coordinator, self._resources = options, coordinator, resources
        self._context = new_context()
        resources.callback(self._context.term)
        listens = not options.outbound_only
        self.peers = PeerSockets(self._context, keys, on_packets, throttle, listens=listens)
        resources.callback(lambda: self.peers.close(_GOODBYE_MS if self.has_farewell else 0))
        self.has_farewell = False  # The last packets to neighbours are worth waiting for.
        self.route_target: Endpoint | None = None  # Set if the route to it chose the address.
        # Only a run from a table has nothing to do but wait for its neighbours.
        self.may_block = options.feed in ("coordinator", "file") and options.owns_loop and listens

    async def listen(self, earlier: SiteRecord | None) -> str | None:
        """Gives the address for neighbours, unless this agent only dials."""
        if self.peers.listener is None:
            return None
        address, self.route_target = await listen(
            self.peers.listener, self._options, self._coordinator, earlier
        )
        return str(address)

    def dial_coordinator(
        self, identity: bytes, pin: Pin, on_event: Callable[[Reply | MeshbanditError | None], None]
    ) -> None:
        credentials, route = self._options.credentials, b"a" + identity
        self.uplink = Uplink(self._context, self._coordinator, credentials, route, on_event, pin)
        self._resources.callback(self.uplink.close, _GOODBYE_MS)

    def send(self, destination: int, data: bytes) -> None:
        if destination == COORDINATOR:
            self.uplink.send(data, steady())
        else:
            self.peers.send(destination, data)
