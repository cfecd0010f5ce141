"""What agents and the coordinator say to each other. Each exchange can be repeated safely."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from meshbandit._base import PeerError
from meshbandit._protocol.config import Assignment, Contact, ExperimentConfig
from meshbandit._protocol.reports import Report
from meshbandit._protocol.wire import VERSION, Count, Key, Text, check_version

CHUNK_BYTES = 4 * 2**20

Feed = Literal["coordinator", "file", "measured", "live"]
Ending = Literal["complete", "failed", "interrupted"]


class Status(Struct, tag="Status"):
    """All that an agent ever tells the coordinator."""

    identity: Key  # Derived from its secret key, so that not even a neighbour knows it.
    contact: Contact
    site: Text | None
    feed: Feed
    run: Text | None = None  # Set once the agent holds state of a run.
    ready: bool = False  # It has read the terms, and can meet them.
    epoch: Count | None = None
    data_bytes: Count = 0  # How much of its site's table has arrived.
    poke: Count = 0  # The latest one it has seen.
    silent: list[Count] = []
    report: Report | None = None
    leaving: Text | None = None  # Why it will not be back.


class Command(Struct, tag="Command"):
    """From ``meshbandit collect`` or ``stop``. A repeat has the same number."""

    number: Count
    stop: bool


class Waiting(Struct, tag="Waiting"):
    terms: ExperimentConfig
    joined: Count


class Assigned(Struct, tag="Assigned"):
    place: Assignment
    contacts: dict[int, Contact]
    data_offset: Count = 0
    data_size: Count = 0
    data: bytes = b""
    acknowledged: bool = False  # The final report of this epoch is safe.


class StatusRequest(Struct, tag="Poke"):
    """Asks for a status with a fresh report."""

    number: Count


class Refused(Struct, tag="Refused"):
    reason: str
    bad_input: bool


class Released(Struct, tag="Released"):
    run: str
    status: Ending
    reason: str | None
    superseded: bool = False  # That run ended earlier, and this coordinator has begun another.


class Collected(Struct, tag="Collected"):
    folder: str
    summary: dict[str, Any]


Request = Status | Command
Directive = Waiting | Assigned | StatusRequest | Refused | Released | Collected

_REQUESTS = msgspec.msgpack.Decoder(tuple[int, Request])
_DIRECTIVES = msgspec.msgpack.Decoder(tuple[int, Directive])


def pack(message: Request | Directive) -> bytes:
    return msgspec.msgpack.encode((VERSION, message))


def unpack_request(data: bytes) -> Request:
    request: Request = _unpack(_REQUESTS, data)
    return request


def unpack_directive(data: bytes) -> Directive:
    directive: Directive = _unpack(_DIRECTIVES, data)
    return directive


def _unpack(decoder: "msgspec.msgpack.Decoder[Any]", data: bytes) -> Any:
    check_version(data)
    try:
        return decoder.decode(data)[1]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise PeerError(f"malformed control message: {str(error)[:200]!r}") from None
