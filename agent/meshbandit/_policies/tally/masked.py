"""A batch's totals in a private experiment, where only the whole mesh's can be read.

In the open, a live site also says how many spare samples it has, and the root goes by the least.
Masks can only add. So a private site says whether it lacks the samples to double an arm's count,
and the root plans to double where none does.
"""

import numpy as np

from meshbandit._base import limits
from meshbandit._mesh.masking import FixedPoint, Masks
from meshbandit._policies.tally.messages import BatchTotals
from meshbandit._stats import Floats, Integers


class MaskedBatch:
    """The layout of one batch's masked numbers. ``counts`` includes the batch's own samples."""

    def __init__(self, sites: int, plan: Integers, counts: Integers, *, is_live: bool) -> None:
        self._fixed = FixedPoint.holding(sites, int(plan.max()))
        self._doubling = np.minimum(counts, limits.SPARE_SAMPLES // 2)
        self._rows = 3 if is_live else 2  # Sums, deviations, and the sites that lack samples.
        self.size = self._rows * len(plan)

    def hide(self, masks: Masks, own: BatchTotals, spare: Integers) -> bytes:
        """Deviations are rounded up, which can only widen an interval."""
        rows = np.array([own.sums, own.deviations, spare < self._doubling][: self._rows])
        rounds_up = np.repeat(np.arange(self._rows) == 1, len(spare))
        return masks.hide((own.batch,), self._fixed.encode(rows.ravel(), rounds_up))

    def reveal(self, whole: bytes) -> tuple[Floats, Floats, Integers | None]:
        """The mesh's sums and deviations and, if it is live, the spare samples of every site."""
        sums, deviations, *lacking = self._fixed.decode(whole).reshape(self._rows, -1)
        return sums, deviations, self._doubling * (lacking[0] == 0) if lacking else None
