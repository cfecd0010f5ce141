"""Masked sums: sites add up their numbers over a tree, and only the root can read the result.

The two ends of each edge of the graph agree on a secret seed. For every sum, both derive the same
masks from it, which one end adds to its numbers and the other subtracts. A partial sum therefore
carries the masks of all the edges that leave its subtree, and only in the whole do they cancel
(Gupta, Katz and Chopra 2017). docs/security.md says what that does and does not hide.
"""

from meshbandit._mesh.masking.fixed_point import (
    FixedPoint,
    Words,
    add_masked,
    as_words,
    count_masked,
    integers_in,
    masked_numbers,
)
from meshbandit._mesh.masking.masks import (
    LEAST_NEIGHBOURS,
    MaskKey,
    Masks,
    MaskState,
    load_cryptography,
)

__all__ = [
    "LEAST_NEIGHBOURS",
    "FixedPoint",
    "MaskKey",
    "MaskState",
    "Masks",
    "Words",
    "add_masked",
    "as_words",
    "count_masked",
    "integers_in",
    "load_cryptography",
    "masked_numbers",
]
