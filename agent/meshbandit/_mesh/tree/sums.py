"""What is added up the tree: a few blocks of numbers, each with a layout that all sites know."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike, NDArray

from meshbandit._mesh.masking import FixedPoint, Words, add_masked, integers_in
from meshbandit._stats import LEFT_OUT_COLUMNS, resized

Block = list[Annotated[float, Meta(ge=-1e100, le=1e100)]] | bytes
"""Numbers in the open, or 64-bit words. The words are masked in a private experiment."""
PartialSum = tuple[Block, ...]
"""The sum over some sites, or one site's own part of it."""


@dataclass(frozen=True)
class BlockLayout:
    """One block's numbers. ``low`` and ``high`` bound them in any partial sum."""

    size: int
    fixed: FixedPoint | None  # How they are masked. None for integers, which are always words.
    low: ArrayLike = -np.inf
    high: ArrayLike = np.inf
    rounds_up: ArrayLike = False  # Those that may only err upward, such as costs.
    # An optional block may have any length. A number too large to mask is cut to size, so that one
    # absurd value does not stop the experiment.
    is_optional: bool = False

    @classmethod
    def of_left_out(cls, arms: int, fixed: FixedPoint) -> "BlockLayout":
        return cls(1 + arms * LEFT_OUT_COLUMNS, fixed, is_optional=True)

    def admits(self, numbers: NDArray[Any]) -> bool:
        """A site that does not know how many arms a period had may add zeros for too many."""
        if self.is_optional:
            return True
        own, excess = numbers[: self.size], numbers[self.size :]
        is_whole = len(own) == self.size and not excess.any()
        return is_whole and bool(((own >= self.low) & (own <= self.high)).all())

    def words(self, block: Block) -> Words:
        if isinstance(block, bytes):
            return np.frombuffer(block, "<u8")
        assert self.fixed is not None
        numbers = resized(np.array(block), self.size)
        if self.is_optional:
            numbers = numbers.clip(-self.fixed.largest / 2, self.fixed.largest / 2)
        return self.fixed.encode(numbers, self.rounds_up)

    def numbers(self, block: Block) -> NDArray[Any]:
        """Of the sum over all sites, in which any masks have cancelled."""
        if not isinstance(block, bytes):
            return np.array(block)
        return integers_in(block) if self.fixed is None else self.fixed.decode(block)


def add_sums(parts: Iterable[PartialSum]) -> PartialSum:
    """Parts that have passed ``Tree.check``. Give them in a fixed order, for the same last bits."""
    return tuple(_add_blocks(blocks) for blocks in zip(*parts, strict=True))


def _add_blocks(blocks: Sequence[Any]) -> Block:
    if isinstance(blocks[0], bytes):
        return add_masked(blocks)
    return [sum(column) for column in zip_longest(*blocks, fillvalue=0.0)]
