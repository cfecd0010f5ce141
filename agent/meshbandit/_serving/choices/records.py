"""The events that a journal holds of live choices. Tags and positions here are the format.

A ``reward`` is from 0 to 1, with larger being better. A ``value`` is in the user's units.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from meshbandit._base import LeftOutCause
from meshbandit._mesh.messages import RewardChange, SentEvent
from meshbandit._serving.sampler import Outcome, PeriodRecord, Pick

Serial = Annotated[int, msgspec.Meta(ge=0, lt=2**47)]
"""A choice's number at its site. A row's key has 48 bits for it."""


class Record(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """Stored as a list, since there is one for every request."""


class Chosen(Record, tag=0):
    """A choice was made. The same record stands for it while it waits, and for its key."""

    serial: Serial
    pick: Pick
    time: float  # By the site's clock.
    is_tracked: bool  # It waits for a reward. Past a limit it does not.
    is_free: bool = True  # The policy picked it, and not the request's ``among`` or earlier key.
    key: str | None = None
    sticks: bool = False  # Its key gets it again.
    # A key is sometimes shown another arm than its own. Each of the two choices then knows of the
    # other: this one of the key's own pick, or the key's own of what the key was last shown.
    own: Pick | None = None
    shown: "Chosen | None" = None
    skew: float = 0.0  # What turns ``time`` into the time of day.


class Rewarded(Record, tag=1):
    """A waiting choice got its reward."""

    serial: int
    reward: float
    value: float
    clipped: int = 0  # -1 if it was worse than the range allows, and 1 if better.
    excess: float = 0.0  # The reward as it was measured, less the clipped one.


class Expired(Record, tag=2):
    """The choices that wait, from ``first`` to ``last``, end with no reward of their own."""

    first: int
    last: int
    outcome: Outcome
    reward: float | None = None
    value: float | None = None


class RewardRefused(Record, tag=3):
    """A reward was outside the range, and its choice goes on waiting."""

    arm: int
    reward: float | None = None  # As it was measured, if it was a number.
    serial: int | None = None


class Failed(Record, tag=4):
    """A measurement gave nothing, and is tried again."""

    arm: int
    timed_out: bool = False


class SamplerChanged(Record, tag=5):
    """An event of the policy's sampler, which declares its type."""

    event: msgspec.Raw


class ArmsChanged(Record, tag=6):
    """Arms were added or retired."""

    arms: int
    retired: list[int]


class Closed(Record, tag=7):
    """The counts are final. With an arm, that one is served from now on."""

    arm: int | None


class Started(Record, tag=8):
    """The agent started."""

    nonce: str
    keeps_log: bool


class Ignored(Record, tag=10):
    """A reward came for which no choice was waiting."""

    reason: Literal["late", "repeated", "untracked", "unknown"]


class GaveUp(Record, tag=11):
    """The windows of all choices that wait end now."""


class Abandoned(Record, tag=12):
    """No measurement succeeded for this choice, so it gets the worst reward."""

    serial: int
    value: float


class ChangesFound(Record, tag=13):
    """These are all the arms whose recent rewards contradict their earlier ones."""

    changes: list[RewardChange]
    mark: int | None = None  # The mark of the history at which a leader's fall began.


class MismatchFound(Record, tag=14):
    """An arm was drawn more or less often than its shares allow."""

    arm: int


class PeriodEnded(Record, tag=15):
    """A period's fate is known, and the decision log is to have it."""

    period: PeriodRecord


class Written(Record, tag=16):
    """The decision log has these first items of the outbox. Its newest file has this size."""

    count: int
    file: str | None
    size: int


class NotCounted(Record, tag=18):
    """Part of the outcome of a counted choice stays out of the evidence."""

    pick: Pick
    cause: LeftOutCause
    amount: float


class Returned(Record, tag=19):
    """A key that had been shown another arm has got its own choice again."""

    key: str


class Tracked(Record, tag=20):
    """An event of a visitor came. ``metrics`` are those that it feeds, and whose window is open."""

    serial: int
    pick: Pick
    event: str
    value: float
    digest: bytes  # Of its id. Empty if it has none.
    metrics: list[int]


class Repeated(Record, tag=21):
    """An event came again, with the same id."""

    event: str


class Forwarded(Record, tag=22):
    """An event is to be sent to the site that made its visitor's choice."""

    home: int
    sent: SentEvent


class Delivered(Record, tag=23):
    """A site has stored so many more of the events that were for it."""

    home: int
    count: int


class Received(Record, tag=24):
    """Another site has sent an event. What it did here is recorded next."""

    source: int
    start: str
    number: int
    event: str


class Lost(Record, tag=25):
    """An event could not reach its visitor's choice, and is counted as late."""

    event: str


class Paused(Record, tag=26):
    """Everyone was given the control, so the windows that were open at this time are cut."""

    pauses: int
    time: float


class Identified(Record, tag=27):
    """The reward that was just recorded had an id."""

    serial: int
    digest: bytes


class LeftOpen(Record, tag=28):
    """The counts are final. The sampler's open periods in this span go to the decision log."""

    first: int
    end: int


Event = (
    Chosen
    | Rewarded
    | Expired
    | RewardRefused
    | Failed
    | SamplerChanged
    | ArmsChanged
    | Closed
    | Started
    | Ignored
    | GaveUp
    | Abandoned
    | ChangesFound
    | MismatchFound
    | PeriodEnded
    | Written
    | NotCounted
    | Returned
    | Tracked
    | Repeated
    | Forwarded
    | Delivered
    | Received
    | Lost
    | Paused
    | Identified
    | LeftOpen
)


class Line(Record, tag=17):
    """A settled choice, on its way to the decision log."""

    id: str
    chosen: Chosen
    value: float | None
    outcome: Outcome
    values: list[float | None] | None = None  # By metric, if visitors are followed.
