"""Numbers as 64-bit words, which can be masked and added modulo 2⁶⁴ with no further rounding.

Masked numbers travel as bytes: little-endian words, of which the first is a check. Every site
puts zero there, so the root can tell whether the masks have cancelled.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meshbandit._base import RunError
from meshbandit._stats import Floats, Integers

Words = NDArray[np.uint64]

WORD_BYTES = 8
FRACTION_BITS = 32
_MAGNITUDE_BITS = 63  # The last bit is the sign.


@dataclass(frozen=True)
class FixedPoint:
    """The format of one sum over ``sites`` sites. All of them must use the same.

    >>> fixed = FixedPoint(sites=2)
    >>> parts = [fixed.encode([0.25, -3.0], rounds_up=False).tobytes() for _ in range(2)]
    >>> fixed.decode(add_masked(parts)).tolist()
    [0.5, -6.0]
    """

    sites: int
    fraction_bits: int = FRACTION_BITS

    @classmethod
    def holding(cls, sites: int, largest: float) -> "FixedPoint":
        """For numbers up to this size at each site. Very large ones leave fewer fractional bits.

        >>> FixedPoint.holding(8, 1e6).fraction_bits, FixedPoint.holding(8, 1e12).fraction_bits
        (32, 19)
        """
        spare_bits = _MAGNITUDE_BITS - 1 - (sites * int(largest + 1)).bit_length()
        return cls(sites, min(FRACTION_BITS, spare_bits))

    @property
    def largest(self) -> float:
        """A site's numbers must stay below this in size."""
        return 2.0 ** (_MAGNITUDE_BITS - self.fraction_bits) / self.sites

    @property
    def slack(self) -> float:
        """The most that rounding to the nearest word can add to a difference of two sums."""
        return self.sites * 2.0**-self.fraction_bits

    def encode(self, numbers: ArrayLike, rounds_up: ArrayLike) -> Words:
        """The check word, then each number: rounded up where ``rounds_up``, else to the nearest."""
        scaled = np.asarray(numbers, float) * 2.0**self.fraction_bits
        rounded = np.where(rounds_up, np.ceil(scaled), np.rint(scaled))
        if not (np.abs(rounded) < 2**_MAGNITUDE_BITS / self.sites).all():
            raise RunError(
                f"a period's totals passed {self.largest:,.0f}, which is the"
                f" most that one of {self.sites} sites may add to a masked sum. Shorten --period"
            )
        return np.frombuffer(as_words(rounded.astype(np.int64)), "<u8")

    def decode(self, whole: bytes) -> Floats:
        """The numbers in the sum of every site's words."""
        return np.asarray(integers_in(whole) * 2.0**-self.fraction_bits)


def as_words(integers: Integers) -> bytes:
    """With the check word, for numbers that need no rounding."""
    return np.append(0, integers).astype("<i8").tobytes()


def integers_in(whole: bytes) -> Integers:
    check, integers = np.split(np.frombuffer(whole, "<i8"), [1])
    if check.any():
        raise RunError(
            "the masks of a private sum did not cancel, so some site's part of it is missing"
            " or wrong. It was not counted"
        )
    return integers


def add_masked(parts: Iterable[bytes]) -> bytes:
    """Add modulo 2⁶⁴. Words that some part lacks could never be unmasked, and are cut off."""
    words = [np.frombuffer(part, "<u8", len(part) // WORD_BYTES) for part in parts]
    length = min(map(len, words))
    total: Words = np.sum([each[:length] for each in words], axis=0, dtype="<u8")
    return total.tobytes()


def count_masked(masked: bytes) -> int:
    """How many numbers these bytes hold, after the check word."""
    return len(masked) // WORD_BYTES - 1


def masked_numbers(masked: bytes) -> list[int]:
    """The words as a neighbour sees them, for a trace."""
    numbers: list[int] = np.frombuffer(masked, "<u8").tolist()
    return numbers
