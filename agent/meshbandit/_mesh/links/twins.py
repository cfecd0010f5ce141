"""Tells a site that was started twice, from copies of its state, from one that was restarted.

Neighbours and the coordinator tell each process about any other that has spoken for its site. A
process that hears of a younger one says so in its own contact. If the younger then finds itself
named there, the older was alive after it had started, so both are running, and it steps down.
"""

from msgspec.structs import replace

from meshbandit._base import RunError
from meshbandit._mesh.messages import Contact


class Sightings:
    """The latest contacts of the last two processes that have spoken for one site."""

    def __init__(self) -> None:
        self._latest: Contact | None = None
        self._other: Contact | None = None

    def note(self, contact: Contact) -> None:
        if self._latest is not None and self._latest.started_at != contact.started_at:
            self._other = self._latest
        self._latest = contact

    def twin_of(self, contact: Contact) -> Contact | None:
        """The process to tell this one about."""
        for other in (self._latest, self._other):
            if other and other.key == contact.key and other.started_at != contact.started_at:
                return other
        return None


def answer_twin(own: Contact, twin: Contact) -> Contact:
    """A process's contact once it has heard of a twin. Raises if it must step down."""
    if twin.younger_twin == own.started_at:
        place = f" at {twin.address}" if twin.address else ""
        raise RunError(
            f"this site is already running{place}, from another copy of the same --state. That"
            " agent started first, so this one steps down; the choices that it has served are in"
            " no result. Give each site one agent, and do not start this copy again"
        )
    if twin.started_at > own.started_at:
        own = replace(own, younger_twin=twin.started_at)
    if twin.incarnation >= own.incarnation:  # Others would take the twin's address for the newer.
        own = replace(own, incarnation=twin.incarnation + 1)
    return own
