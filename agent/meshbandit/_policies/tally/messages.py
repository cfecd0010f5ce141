"""What tally sends up and down the tree."""

from meshbandit._base import Count, Slot
from meshbandit._mesh.messages import Body, Estimates
from meshbandit._policies.learning import RoundTotals


class BatchTotals(RoundTotals, tag="totals"):
    """Up: a batch's sums and deviations, and then what was left out of an average sample."""

    slot: Slot
    spare: list[Slot]  # By arm, the fewest spare pulls of any site in the subtree.


class BatchVerdict(Body, tag="verdict"):
    """Down: what the totals say, and the next plan unless the run is over."""

    batch: Count
    slot: Slot
    plan: list[Slot] | None
    view: Estimates | None
