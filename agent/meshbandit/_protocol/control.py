"""What agents and the coordinator say to each other. Each exchange can be repeated safely."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from meshbandit._base import PeerError, Scale, limits
from meshbandit._protocol.settings import PolicySettings
from meshbandit._protocol.wire import VERSION, Address, Count, Estimates, Unit, check_version

CHUNK_BYTES = 4 * 2**20

Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
Text = Annotated[str, Meta(max_length=10_000)]
Moment = Annotated[float, Meta(ge=0, le=1e12)]
Feed = Literal["coordinator", "file", "measured", "live"]
Draw = Literal["bernoulli", "beta", "sample", "in-order"]
Ending = Literal["complete", "failed", "interrupted"]


class ExperimentConfig(Struct, frozen=True):
    """What holds for every agent, for the whole run."""

    run: str
    sites: Annotated[list[str], Meta(max_length=limits.SOCKET_AGENTS)]
    arms: Annotated[list[str], Meta(min_length=2, max_length=limits.ARMS)]
    policy: PolicySettings
    horizon: Annotated[int, Meta(ge=1, le=limits.HORIZON)] | None  # None when live.
    seed: Count
    scale: Scale
    draw: Draw
    clip: bool = False
    patience_seconds: Annotated[float, Meta(gt=0)] = 60.0
    reward_window_seconds: Annotated[float, Meta(gt=0)] = 300.0
    default_reward: float | None = None
    trace: bool = False


class Contact(Struct, frozen=True):
    """How to reach an agent. One without an address only dials."""

    key: Key
    address: Address | None
    incarnation: Count


class Assignment(Struct, frozen=True):
    """One agent's part of one epoch's topology. Sites are numbered as in the terms."""

    epoch: Count
    start_slot: Count
    error_share: Unit
    earlier_error: Unit  # The sum of the earlier epochs' error bounds.
    site: Count
    rank: Count  # Among this epoch's sites.
    agents: Count
    diameter: Count
    lambda2: Unit
    consensus_error: float
    sends_to: list[Count]
    hears_from: list[Count]
    weights: list[float]  # The agent's own, then one for each of ``hears_from``.
    edges: list[tuple[Count, Count]]  # By rank, and only for policies that draw edges.
    report_to: Count | None  # Tally's trees. None at the root.
    verdict_from: Count | None
    reporters: list[Count]
    listeners: list[Count]

    @property
    def neighbours(self) -> list[int]:
        return sorted({*self.sends_to, *self.hears_from})


class MessageCounts(Struct, array_like=True):
    """An agent's counts over the whole run. The first four leave out all repeats."""

    rounds: Count = 0
    sends: Count = 0
    messages: Count = 0
    bytes: Count = 0
    acknowledgements: Count = 0
    resends: Count = 0
    refused: Count = 0


class RewardCounts(Struct):
    """What became of each arm's choices at one site."""

    served: list[Count]
    rewarded: list[Count]
    clipped: list[Count]
    clipped_bad: list[Count]  # The clipped ones that were worse than the range allows.
    refused: list[Count]
    missing: list[Count]
    defaulted: list[Count]  # The missing ones that were counted as the worst reward.


class Checkpoint(Struct, array_like=True, frozen=True):
    """How often each arm had been pulled at some slot, and the epoch that led up to it."""

    epoch: int
    pulls: list[Annotated[int, Meta(ge=0, le=limits.HORIZON)]]


class Report(Struct):
    """An agent's results so far. It holds no reward."""

    epoch: Count
    slot: Count
    finished: bool
    steps: Count  # Rounds in this epoch: the report with the most has the newest view.
    view: Estimates | None
    error_bound: Unit | None
    marks: list[Checkpoint]
    traffic: MessageCounts
    linked_at: Moment | None
    exchanged_at: Moment | None
    rewards: RewardCounts | None = None

    @property
    def age(self) -> tuple[int, bool, int, int]:
        """Of two reports from one site, the later has the greater."""
        return self.epoch, self.finished, self.steps, self.slot

    def fits(self, arms: int, epochs: int) -> bool:
        counts = msgspec.structs.astuple(self.rewards) if self.rewards else ()
        return (
            self.epoch < epochs
            and (self.view is None or self.view.fits(arms))
            and bool(self.marks)
            and all(0 <= mark.epoch < epochs and len(mark.pulls) == arms for mark in self.marks)
            and all(len(each) == arms for each in counts)
        )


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
