"""What can happen to a site, and what its core answers."""

from typing import Any

from msgspec import Struct

from meshbandit._mesh.messages import Contact, Directive, Released
from meshbandit._storage import Effects

COORDINATOR = -1
"""The destination of a message that is for no neighbour."""


class PacketsReceived(Struct):
    """Packets have come, each from the site whose key its link has. With none, work goes on."""

    packets: list[tuple[int, bytes]]


class Ticked(Struct):
    """About ``TICK_SECONDS`` have passed."""


class Directed(Struct):
    """The coordinator has spoken. Its directives may be lost, repeated or late."""

    directive: Directive


class Reconnected(Struct):
    """The connection to the coordinator is new."""


class Moved(Struct):
    """The agent is now reached at another address."""

    address: str


class Served(Struct):
    """An application has made choices, or given rewards, in these experiments.

    Nothing is sent after this event, so it may come from any thread.
    """

    experiments: tuple[int, ...]


class Stopping(Struct):
    """The process is about to end. With a reason, it will not be back."""

    reason: str | None


Event = PacketsReceived | Ticked | Directed | Reconnected | Moved | Served | Stopping


class SiteEffects(Effects, kw_only=True):
    """Messages go to a neighbour's number, or to ``COORDINATOR``."""

    contacts: dict[int, Contact] | None = None  # Whom to be connected to, if that has changed.
    trace: list[dict[str, Any]] | None = None
    has_more: bool = (
        False  # Work is left over: send ``PacketsReceived`` soon, even with no packets.
    )
    released: Released | None = None  # The run has just ended, so the journal must be cleared.
