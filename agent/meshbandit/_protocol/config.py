"""What the coordinator decides and agents follow: settings, and each site's place."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._base import Scale, limits
from meshbandit._protocol.settings import PolicySettings
from meshbandit._protocol.wire import Address, Count, Key, Unit

DEFAULT_EXPERIMENT = "default"
DEFAULT_STICKY_SECONDS = 30 * 86_400.0

Draw = Literal["bernoulli", "beta", "gaussian", "sample", "in-order"]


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
    number: Count = 0  # Permanent. The experiment that a mesh starts with has 0.
    name: str = DEFAULT_EXPERIMENT
    retired: list[Count] = []  # Arms keep their numbers, so ``arms`` only ever grows.
    sticky_seconds: Annotated[float, Meta(gt=0)] = DEFAULT_STICKY_SECONDS
    may_evict: bool = False  # A silent site may be left out of the next epoch.
    weights: str = "equal"  # How sites count in the mean: equal, traffic, or the name of a file.
    paces: list[Unit] = []  # By site, its weight over the largest. Empty when equal, or live.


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
    # The latest earlier epoch that has no member in this one, though one of its own may return.
    absent_epoch: Count | None = None

    @property
    def neighbours(self) -> list[int]:
        return sorted({*self.sends_to, *self.hears_from})
