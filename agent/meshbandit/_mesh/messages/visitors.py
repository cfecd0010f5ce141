"""Events on their way to the site that made the visitor's choice. No key or context is in them."""

from typing import Annotated

from msgspec import Meta, Struct

from meshbandit._base import Count, limits
from meshbandit._mesh.messages.wire import Body

EVENTS_IN_A_MESSAGE = 500

_Start = Annotated[str, Meta(max_length=64)]


class SentEvent(Struct, frozen=True, array_like=True, gc=False):
    """Each start of an agent numbers what it sends anew, so no lost journal repeats a number."""

    start: _Start
    number: Count
    stub: Annotated[bytes, Meta(max_length=64)]  # From the visitor's ticket.
    event: Annotated[str, Meta(max_length=limits.KEY_CHARACTERS)]
    value: Annotated[float, Meta(ge=-limits.EVENT_VALUE, le=limits.EVENT_VALUE)]
    digest: bytes  # Of its id. Empty if it has none.

    def __post_init__(self) -> None:
        if len(self.digest) not in (0, 8):
            raise ValueError("the digest of an id has 8 bytes")


class EventsHome(Body, tag="events"):
    """The oldest events that the receiver has not acknowledged, in their order."""

    events: Annotated[list[SentEvent], Meta(min_length=1, max_length=EVENTS_IN_A_MESSAGE)]


class EventsTaken(Body, tag="events-taken"):
    """The sender has stored every event up to this one."""

    start: _Start
    number: Count
