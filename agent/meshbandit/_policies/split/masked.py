"""A period's totals in a private experiment, where only the whole mesh's can be read.

The numbers are the requests and the imbalance, then each arm's score and squares. So a live site
that does not know how many arms a period had may send zeros for too many, and those are cut off.
"""

import numpy as np

from meshbandit._base import RunError
from meshbandit._mesh.masking import FixedPoint, Masks, count_masked
from meshbandit._policies.split.wire import Sums


def hide(masks: Masks, label: tuple[int, ...], own: Sums, fixed: FixedPoint) -> bytes:
    """The imbalance and the squares are rounded up, which can only weaken the evidence."""
    pairs = np.column_stack(([own.requests, *own.scores], [own.imbalance, *own.squares]))
    return masks.hide(label, fixed.encode(pairs.ravel(), np.tile([False, True], len(pairs))))


def arms_in(masked: bytes) -> int | None:
    """For how many arms these are masked totals, or None if they are no such thing."""
    count = count_masked(masked)
    return count // 2 - 1 if count and count % 2 == 0 else None


def reveal(whole: bytes, arms: int, fixed: FixedPoint) -> Sums:
    """The mesh's totals, with the slack that the rounding of its scores calls for."""
    pairs = fixed.decode(whole).reshape(-1, 2)[: arms + 1]
    (requests, *scores), (imbalance, *squares) = pairs.T.tolist()
    if len(scores) != arms or min(requests, imbalance, *squares) < 0:
        raise RunError("a private sum came to totals that no sites can have. It was not counted")
    return Sums(round(requests), scores, squares, imbalance, fixed.slack)
