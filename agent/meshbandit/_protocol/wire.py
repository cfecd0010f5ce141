"""What neighbours send each other. docs/formats.md describes it for other implementations."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from meshbandit._base import PeerError, limits

VERSION = 1

Count = Annotated[int, Meta(ge=0, le=2**62)]
Slot = Annotated[int, Meta(ge=0, le=limits.HORIZON)]
Unit = Annotated[float, Meta(ge=0, le=1)]
Total = Annotated[float, Meta(ge=0, le=1e18)]
Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
Text = Annotated[str, Meta(max_length=10_000)]
Moment = Annotated[float, Meta(ge=0, le=1e12)]
Address = Annotated[
    str, Meta(max_length=300, pattern=r"\Atcp://(\[[0-9A-Fa-f:.]+\]|[\w.-]+):[0-9]{1,5}\Z")
]


class Body(Struct, tag_field="type", forbid_unknown_fields=True, omit_defaults=True):
    """Base of all that an envelope can hold."""


class Signal(Body, tag="signal"):
    """An unnumbered sign of life. It also says where the sender listens, and where it stands."""

    ask: bool  # Please answer with a signal.
    incarnation: Count  # Goes up when the sender restarts, so that a stale address never wins.
    address: Address | None
    sent: Count
    delivered: Count
    finished: bool
    blocker: Count | None  # The site whose samples the sender is waiting for, as far as it knows.


class Estimates(Struct, forbid_unknown_fields=True):
    """What an agent believes about the arms, on the scale of [0, 1]."""

    leader: Count
    decided_at: Slot | None
    means: list[Annotated[float, Meta(ge=-1e18, le=1e18)] | None]
    low: list[Unit] | None
    high: list[Unit] | None
    left_at: list[Slot]  # 0 for a candidate.

    def fits(self, arms: int) -> bool:
        lists = (self.means, self.low, self.high, self.left_at)
        return self.leader < arms and all(each is None or len(each) == arms for each in lists)


class Totals(Body, tag="totals"):
    """Tally, toward the root: one batch's sums over the sender's subtree."""

    batch: Count
    slot: Slot
    complete: bool  # False when the horizon came first somewhere in the subtree.
    sums: list[Total]
    deviations: list[Total]
    spare: list[Slot]


class Verdict(Body, tag="verdict"):
    """Tally, from the root: what the totals say, and the next plan unless the run is over."""

    batch: Count
    slot: Slot
    plan: list[Slot] | None
    view: Estimates | None


def round_type(fields: Mapping[str, tuple[float, float]]) -> type[Body]:
    """The body of a lockstep round: a list of numbers for each field, the first one required."""
    specs: list[Any] = []
    for name, (least, greatest) in fields.items():
        number: Any = Annotated[float, Meta(ge=max(least, -1e300), le=min(greatest, 1e300))]
        specs.append((name, list[number] | None, None) if specs else (name, list[number]))
    return msgspec.defstruct("Round", specs, bases=(Body,), tag="round")  # type: ignore[return-value]


class Codec:
    """Packs and checks envelopes: [version, run, epoch, sender, sequence, acknowledged, body]."""

    def __init__(self, run: str, site: int, bodies: Any) -> None:
        self._run, self._site = run, site
        self.encode = msgspec.msgpack.Encoder().encode
        envelope = tuple[int, str, Count, Count, Count, Count, bodies | Signal | None]
        self._decode = msgspec.msgpack.Decoder(envelope).decode

    def pack(self, epoch: int, sequence: int, acknowledged: int, body: object) -> bytes:
        return self.encode((VERSION, self._run, epoch, self._site, sequence, acknowledged, body))

    def unpack(self, sender: int, data: bytes) -> tuple[int, int, int, Any]:
        """Epoch, sequence, acknowledgement and body. ``sender`` is who the link's key says."""
        try:
            version, run, epoch, claimed, sequence, acknowledged, body = self._decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            check_version(data)
            raise PeerError(f"malformed message: {str(error)[:200]!r}") from None
        if version != VERSION:
            check_version(data)
        if run != self._run:
            raise PeerError(f"message of another run, {run[:32]!r}")
        if claimed != sender:
            raise PeerError(f"claims the identity of site number {claimed}")
        return epoch, sequence, acknowledged, body


class _Head(Struct, array_like=True):
    version: int


def check_version(data: bytes) -> None:
    """Every version's messages are arrays that start with the version, whatever else changes."""
    try:
        version = msgspec.msgpack.decode(data, type=_Head).version
    except (msgspec.DecodeError, RecursionError):
        return
    if version != VERSION:
        raise PeerError(f"message of wire version {version}, but this is version {VERSION}")
