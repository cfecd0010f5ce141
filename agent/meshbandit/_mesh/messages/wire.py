"""The version of the protocol, its basic types, and the bodies that policies send."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from meshbandit._base import Count, Hold, Moment, PeerError, Slot, Unit
from meshbandit._mesh.messages.contrasts import LaunchFindings

VERSION = 3
"""The version of the protocol. Processes of different versions refuse each other's messages."""

MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
Text = Annotated[str, Meta(max_length=10_000)]
Address = Annotated[
    str, Meta(max_length=300, pattern=r"\Atcp://(\[[0-9A-Fa-f:.]+\]|[\w.-]+):[0-9]{1,5}\Z")
]


class Body(Struct, tag_field="type", forbid_unknown_fields=True, omit_defaults=True):
    """Base of all that an envelope can hold."""


class Estimates(Struct, forbid_unknown_fields=True):
    """What an agent believes about the arms, on the scale of [0, 1]."""

    leader: Count
    decided_at: Slot | None
    means: list[Annotated[float, Meta(ge=-1e18, le=1e18)] | None]
    low: list[Unit] | None
    high: list[Unit] | None
    left_at: list[Slot]  # 0 for a candidate.
    holds: Annotated[tuple[Hold, ...], Meta(max_length=8)] = ()
    launch: LaunchFindings | None = None
    dates: tuple[Moment, Moment] | None = None  # When live, between which the requests came.

    def fits(self, arms: int) -> bool:
        lists = (self.means, self.low, self.high, self.left_at)
        return (
            self.leader < arms
            and all(each is None or len(each) == arms for each in lists)
            and all(hold.fits(arms) for hold in self.holds)
            and (self.launch is None or self.launch.fits(arms))
        )

    @property
    def needs_more(self) -> bool:
        """Whether it is undecided, and not for a cause that only a wider range would remove."""
        is_clipped = any(hold.cause in ("range", "clipped") for hold in self.holds)
        return self.decided_at is None and not is_clipped

    def disputed(self, hold: Hold) -> "Estimates":
        """These estimates with no arm ruled out, because something speaks against them."""
        left_at = [0] * len(self.left_at)
        return msgspec.structs.replace(self, decided_at=None, left_at=left_at, holds=(hold,))

    def with_arms(self, arms: int) -> "Estimates":
        """These estimates with the arms that were added since, which void any certificate."""
        added = arms - len(self.means)
        if added <= 0:
            return self
        low, high = self.low and self.low + [0.0] * added, self.high and self.high + [1.0] * added
        means, left_at = self.means + [None] * added, self.left_at + [0] * added
        return msgspec.structs.replace(
            self, decided_at=None, means=means, low=low, high=high, left_at=left_at
        )


def round_type(fields: Mapping[str, tuple[float, float]]) -> type[Body]:
    """The body of a lockstep round: a list of numbers for each field, the first one required."""
    specs: list[Any] = []
    for name, (least, greatest) in fields.items():
        number: Any = Annotated[float, Meta(ge=max(least, -1e300), le=min(greatest, 1e300))]
        specs.append((name, list[number] | None, None) if specs else (name, list[number]))
    return msgspec.defstruct("Round", specs, bases=(Body,), tag="round")  # type: ignore[return-value]


class OtherProtocolError(PeerError):
    """A message is from another release. Its sender is alive, and must not be taken for lost."""

    def __init__(self, version: int) -> None:
        super().__init__(
            f"message of protocol version {version}, and this release speaks {VERSION}; learning"
            " goes on when all processes run one release"
        )
        self.version = version


class _Head(Struct, array_like=True):
    version: Annotated[int, Meta(ge=1, le=2**16)]


def check_version(data: bytes) -> None:
    """Every version's messages are arrays that start with the version, whatever else changes."""
    try:
        version = msgspec.msgpack.decode(data, type=_Head).version
    except (msgspec.DecodeError, RecursionError):
        return
    if version != VERSION:
        raise OtherProtocolError(version)
