"""The envelope of every message between neighbours, and the heartbeat that keeps a link alive."""

from typing import Any

import msgspec
from msgspec import Struct

from meshbandit._base import Count, Hold, Moment, PeerError
from meshbandit._mesh.messages.control import Released
from meshbandit._mesh.messages.places import Contact
from meshbandit._mesh.messages.routing import RoutingBody
from meshbandit._mesh.messages.visitors import EventsHome, EventsTaken
from meshbandit._mesh.messages.wire import (
    MALFORMED,
    VERSION,
    Body,
    OtherProtocolError,
    check_version,
)

encode = msgspec.msgpack.Encoder().encode


class Envelope(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """A numbered message of one experiment or, with sequence 0, a heartbeat or a bare receipt."""

    version: int
    run: str
    epoch: Count
    sender: Count
    sequence: Count
    acknowledged: Count  # The highest number that the sender has used and stored.
    body: msgspec.Raw
    experiment: Count


class ChannelState(Struct, array_like=True, forbid_unknown_fields=True):
    """Where the sender of a heartbeat stands in one experiment that it shares with the receiver."""

    epoch: Count
    consumed: Count
    sent: Count
    delivered: Count
    finished: bool
    blocker: Count | None  # The site whose samples the sender waits for, as far as it knows.
    objection: Hold | None = None  # What some site has found against the policy's answer.


class Heartbeat(Body, tag="heartbeat"):
    """An unnumbered sign of life. It also says where the sender listens, and where it stands."""

    ask: bool  # Please answer with a heartbeat.
    contact: Contact
    channels: dict[Count, ChannelState]  # By experiment.
    twin: Contact | None = None  # Another process that has spoken for the receiver's site.
    released: Released | None = None  # For a neighbour that missed the end of the run.
    stored_time: Moment = 0.0  # On the sender's clock. No restart can go back before it.


_ENVELOPES = msgspec.msgpack.Decoder(Envelope)
Unnumbered = Heartbeat | RoutingBody | EventsHome | EventsTaken
UNNUMBERED = msgspec.msgpack.Decoder(Unnumbered | None)


def open_envelope(data: bytes, run: str, sender: int) -> Envelope:
    """Check an envelope. ``sender`` is the site whose key the link has."""
    try:
        envelope = _ENVELOPES.decode(data)
    except MALFORMED as error:
        check_version(data)
        raise _malformed(error) from None
    if envelope.version != VERSION:
        raise OtherProtocolError(envelope.version)
    if envelope.run != run:
        raise PeerError(f"message of another run, {envelope.run[:32]!r}")
    if envelope.sender != sender:
        raise PeerError(f"claims the identity of site number {envelope.sender}")
    return envelope


def read_body(envelope: Envelope, decoder: "msgspec.msgpack.Decoder[Any]") -> Any:
    try:
        return decoder.decode(envelope.body)
    except MALFORMED as error:
        raise _malformed(error) from None


def _malformed(error: Exception) -> PeerError:
    return PeerError(f"malformed message: {str(error)[:200]!r}")
