"""What was left out of a sum, masked like the sum and sent beside it."""

import numpy as np

from meshbandit._mesh.masking.fixed_point import FixedPoint, count_masked
from meshbandit._mesh.masking.masks import Masks
from meshbandit._stats import LEFT_OUT_COLUMNS, LeftOut

_PART = 1  # Ends the label, so that these masks differ from the sum's own.


def hide_left_out(
    masks: Masks, label: tuple[int, ...], own: LeftOut, arms: int, fixed: FixedPoint
) -> bytes:
    """Call it just after the sum with this label has been masked.

    One absurd value must not stop the experiment, so a total that does not fit is cut to size.
    """
    numbers = np.concatenate(([own.untracked], own.table(arms).ravel()))
    numbers = np.clip(numbers, -fixed.largest / 2, fixed.largest / 2)
    return masks.hide((*label, _PART), fixed.encode(numbers, rounds_up=False))


def reveal_left_out(whole: bytes, fixed: FixedPoint) -> LeftOut:
    """The total of all sites. There is none if some site's part had no numbers."""
    if not (count := count_masked(whole)):
        return LeftOut()
    untracked, *numbers = fixed.decode(whole)[: count - (count - 1) % LEFT_OUT_COLUMNS]
    return LeftOut.of_table(np.reshape(numbers, (-1, LEFT_OUT_COLUMNS)), max(round(untracked), 0))
