"""Arrays as bytes, so that the values which hold them are compact, immutable and comparable."""

import numpy as np
from numpy.typing import ArrayLike

from meshbandit._stats import Floats

FLOAT_BYTES = 8


def pack(values: ArrayLike) -> bytes:
    """Little-endian doubles, row by row."""
    return np.asarray(values, "<f8").tobytes()


def unpack(packed: bytes) -> Floats:
    """A flat, read-only view of what ``pack`` made."""
    return np.frombuffer(packed, "<f8")
