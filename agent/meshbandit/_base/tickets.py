"""A visitor's ticket: signed text that says which arms the visitor has, and which site drew each.

It is base64url of a version, marks of the run and of the key, a stub for each experiment, and a
keyed BLAKE2b of all that together with the key. With every running experiment it fits a cookie.
"""

import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2b
from hmac import compare_digest
from typing import Literal, NamedTuple
from zlib import crc32

from meshbandit._base import limits

Flaw = Literal["forged", "stale", "foreign"]
"""It was not made by this mesh, it is of another run, or it is for another key."""

_VERSION, _SIGNATURE_BYTES = 1, 12
_HEAD = struct.Struct("<BHI")
_STUB = struct.Struct("<HQIIf")
_MOST_CHARACTERS = 4_000
MARK_BITS = 22


class Stub(NamedTuple):
    """A visitor's choice in one experiment."""

    experiment: int
    home: int  # The site that made it.
    serial: int  # Its number there.
    mark: int  # Of that start of the agent. A lost journal gives out serial numbers again.
    arm: int
    shown: int  # What the visitor gets if that arm is withdrawn. The same, until it is.
    probability: float  # 0 if the choice does not help to compare arms.
    time: int  # When it was made, in seconds since 1970.

    def pack(self) -> bytes:
        experiment, home, serial, mark, arm, shown, probability, time = self
        bits = home | arm << 10 | shown << 22 | mark << 34 | serial >> 32 << 56
        return _STUB.pack(experiment, bits, serial & 0xFFFFFFFF, time % 2**32, probability)

    @classmethod
    def unpack(cls, packed: bytes) -> "Stub":
        """Raises ValueError for bytes that are no stub."""
        if len(packed) != _STUB.size:
            raise ValueError("it is no stub")
        experiment, bits, low, time, probability = _STUB.unpack(packed)
        if not (probability == 0 or 1e-12 < probability <= 1):
            raise ValueError("it is no stub")
        serial, mark = low | bits >> 56 << 32, bits >> 34 & 2**MARK_BITS - 1
        arm, shown = bits >> 10 & 0xFFF, bits >> 22 & 0xFFF
        return cls(experiment, bits & 0x3FF, serial, mark, arm, shown, probability, time)


class Tickets:
    """Makes and reads the tickets of one run. Stubs stay packed, by experiment.

    >>> tickets, stub = Tickets(b"secret", "run"), Stub(3, 1, 77, 5, 2, 2, 0.5, 0)
    >>> ticket = tickets.write("visitor-7", {3: stub.pack()})
    >>> Stub.unpack(tickets.read("visitor-7", ticket)[3]) == stub, tickets.read("other", ticket)
    (True, 'foreign')
    """

    def __init__(self, secret: bytes, run: str) -> None:
        self._hash = blake2b(key=secret, digest_size=_SIGNATURE_BYTES)
        self._run = _mark(run)

    def write(self, key: str, stubs: dict[int, bytes]) -> str:
        owner, newest = key.encode(), [*stubs.values()][-limits.RUNNING_EXPERIMENTS :]
        body = _HEAD.pack(_VERSION, self._run, crc32(owner)) + b"".join(newest)
        return urlsafe_b64encode(body + self._signature(owner, body)).rstrip(b"=").decode()

    def read(self, key: str, ticket: object) -> dict[int, bytes] | Flaw:
        if (packed := _decoded(ticket)) is None:
            return "forged"
        owner, body = key.encode(), packed[:-_SIGNATURE_BYTES]
        if compare_digest(packed[-_SIGNATURE_BYTES:], self._signature(owner, body)):
            return _stubs(body)
        version, run, mark = _HEAD.unpack_from(body)
        if version != _VERSION or (run, mark) == (self._run, crc32(owner)):
            return "forged"
        return "foreign" if run == self._run else "stale"

    def _signature(self, owner: bytes, body: bytes) -> bytes:
        hash = self._hash.copy()
        hash.update(b"%d %b%b" % (len(owner), owner, body))
        return hash.digest()


def arms_in(ticket: object, key: str, run: str) -> dict[int, int]:
    """By experiment, the arm to show. A client has no secret, so it checks no signature."""
    packed = _decoded(ticket)
    if packed is None or _HEAD.unpack_from(packed) != (_VERSION, _mark(run), crc32(key.encode())):
        return {}
    try:
        stubs = map(Stub.unpack, _stubs(packed[:-_SIGNATURE_BYTES]).values())
        return {stub.experiment: stub.shown for stub in stubs}
    except ValueError:
        return {}


def _mark(run: str) -> int:
    return crc32(run.encode()) % 2**16


def _decoded(ticket: object) -> bytes | None:
    if not isinstance(ticket, str) or len(ticket) > _MOST_CHARACTERS:
        return None
    try:
        packed = urlsafe_b64decode(ticket + "==")
    except ValueError:
        return None
    stubs, rest = divmod(len(packed) - _HEAD.size - _SIGNATURE_BYTES, _STUB.size)
    return None if rest or stubs < 0 else packed


def _stubs(body: bytes) -> dict[int, bytes]:
    return {
        body[start] | body[start + 1] << 8: body[start : start + _STUB.size]
        for start in range(_HEAD.size, len(body), _STUB.size)
    }
