"""Each site's place in the graph, and how to reach its neighbours."""

from typing import Annotated

from msgspec import Meta, Struct

from meshbandit._base import Count, Moment, Total, Unit
from meshbandit._mesh.messages.wire import Address, Key


class Contact(Struct, frozen=True):
    """How to reach an agent's process. One without an address only dials."""

    key: Key
    address: Address | None
    incarnation: Count  # Goes up with each start and each move, so a stale address never wins.
    protocol: Annotated[int, Meta(ge=1, le=2**16)] = 1  # The version that it speaks.
    started_at: Moment = 0.0  # Tells two processes of one site apart.
    younger_twin: Moment | None = None  # When another process of this site was started.


class Assignment(Struct, frozen=True):
    """One agent's part of one epoch's topology. Sites are numbered as in the mesh."""

    epoch: Count
    start_slot: Count
    error_share: Annotated[float, Meta(ge=1e-150, le=1)]
    earlier_error: Unit  # The sum of the earlier epochs' error bounds.
    site: Count
    rank: Count  # Among this epoch's sites.
    agents: Count
    diameter: Count
    lambda2: Annotated[float, Meta(ge=0, lt=1)]
    consensus_error: Total
    sends_to: list[Count]
    hears_from: list[Count]
    weights: list[float]  # The agent's own, then one for each of ``hears_from``.
    edges: list[tuple[Count, Count]]  # By rank, and only for policies that draw edges.
    report_to: Count | None  # The spanning trees. None at the root.
    verdict_from: Count | None
    reporters: list[Count]
    listeners: list[Count]
    # The latest earlier epoch that has no member in this one, though one of its own may return.
    absent_epoch: Count | None = None

    def __post_init__(self) -> None:
        if self.weights and not (min(self.weights) >= 0 and abs(sum(self.weights) - 1) < 1e-9):
            raise ValueError("the mixing weights must be numbers from 0 up that add up to 1")

    @property
    def neighbours(self) -> list[int]:
        return sorted({*self.sends_to, *self.hears_from})
