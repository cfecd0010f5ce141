"""What a journal holds of one experiment's learning, and under which names."""

from typing import NamedTuple

from msgspec import Raw

from meshbandit._base import Hold
from meshbandit._mesh.masking import MaskState
from meshbandit._mesh.messages import MessageCounts
from meshbandit._serving import ReplayPosition
from meshbandit._storage import Schema

ChannelPosition = tuple[int, int, list[Raw]]
"""How many messages were delivered and how many consumed, then those not yet acknowledged."""
PullPosition = tuple[int, bytes, bytes, int, int]
"""The epoch, each arm's pulls, the arms of the latest round, its repeats, and the slot."""


class StoredProgress(Schema):
    """All that may change in a round."""

    finished: bool
    steps: int
    learner: bytes
    channels: dict[int, ChannelPosition]
    samples: ReplayPosition | None
    pulls: PullPosition
    counts: MessageCounts
    linked_at: float | None
    exchanged_at: float | None
    masks: MaskState | None = None
    objection: Hold | None = None
    stepped_at: float | None = None  # By the site's clock. The other two are times of day.


class PartNames(NamedTuple):
    """The names of one experiment's parts."""

    progress: str
    policy: str  # What the learner seldom changes.
    checkpoints: str
    learner_prefix: str  # Of any further parts that the learner keeps.

    @classmethod
    def of(cls, experiment: int) -> "PartNames":
        return cls(*(f"{experiment}/{name}" for name in ("progress", "policy", "checkpoints", "+")))
