"""What a core asks of the world after an event, and the one order in which that is done.

The agent's runtime, the coordinator's and the fault simulator all run ``carry_out``.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from meshbandit._storage.changes import Changes


class Notice(NamedTuple):
    """A warning for the log. Of those with one ``kind``, only a few are written."""

    text: str
    kind: Hashable = None  # From a small set, and never from what a peer sent.


class Effects(Struct, kw_only=True):
    """All that follows from one event."""

    changes: Changes | None  # None where nothing is stored.
    messages: list[tuple[Any, bytes]] = []  # Each with its destination.
    notices: list[Notice] = []


class Outside(Protocol):
    """A disk, a network and a log, real or simulated."""

    def store(self, changes: Changes) -> None:
        """Write one transaction, or raise."""

    def send(self, destination: Any, data: bytes) -> None: ...

    def warn(self, notice: Notice) -> None: ...


def carry_out(effects: Effects, outside: Outside) -> None:
    """Store first, so that nobody ever hears of something that a crash could undo."""
    if effects.changes:
        outside.store(effects.changes)
    for destination, data in effects.messages:
        outside.send(destination, data)
    for notice in effects.notices:
        outside.warn(notice)
