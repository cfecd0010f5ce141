"""What tally sends up and down the tree."""

import msgspec

from meshbandit._base import Count, Slot, Total
from meshbandit._mesh.messages import Body, Estimates
from meshbandit._stats import LeftOutRows


class BatchTotals(Body, tag="totals"):
    """Tally, toward the root: one batch's sums over the sender's subtree."""

    batch: Count
    slot: Slot
    complete: bool  # False when the horizon came first somewhere in the subtree.
    sums: list[Total]
    deviations: list[Total]
    spare: list[Slot]
    masked: bytes = b""  # In a private experiment, in place of the sums and the deviations.
    left_out: LeftOutRows = msgspec.field(
        default_factory=dict
    )  # Each site's for one sample, added up.
    masked_left_out: bytes = b""


class BatchVerdict(Body, tag="verdict"):
    """Tally, from the root: what the totals say, and the next plan unless the run is over."""

    batch: Count
    slot: Slot
    plan: list[Slot] | None
    view: Estimates | None
