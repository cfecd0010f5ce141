"""Random numbers as a function of where they are used.

Nothing here has state, so timing, batching and restarts cannot change a draw, and there is nothing
to journal. Each stream is SplitMix64 (Steele, Lea and Flood 2014), entered at any index.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meshbandit._stats.arrays import Floats

Streams = NDArray[np.uint64]

_STEP = np.uint64(0x9E3779B97F4A7C15)


class Purpose(IntEnum):
    """Keeps the streams of different uses apart. Stored seeds depend on these values."""

    REWARD = 1
    BATCH = 2
    POLICY = 3
    SHARED = 4
    INSTANCE = 5
    CENTRAL = 6
    LINK = 7
    TIE = 8


def streams(seed: int, purpose: Purpose, *coordinates: ArrayLike) -> Streams:
    """One stream for each combination of the coordinates, such as trial, site and arm."""
    state = _draw(np.asarray(seed, np.uint64), int(purpose))
    for coordinate in coordinates:
        state = _draw(state, coordinate)
    return state


def uniform(stream: Streams, index: ArrayLike) -> Floats:
    """Draw number ``index`` of each stream, in [0, 1).

    >>> uniform(streams(0, Purpose.REWARD, 7), [0, 1, 0]).round(3).tolist()
    [0.873, 0.413, 0.873]
    """
    return (_draw(stream, index) >> np.uint64(11)).view(np.int64).astype(np.float64) * 2.0**-53


def generator(seed: int, purpose: Purpose, *coordinates: int) -> np.random.Generator:
    """A numpy generator for one use that needs more than uniform numbers."""
    return np.random.default_rng([seed, int(purpose), *coordinates])


def _draw(stream: Streams, index: ArrayLike) -> Streams:
    with np.errstate(over="ignore"):
        bits: Streams = stream + (np.asarray(index).astype(np.uint64) + np.uint64(1)) * _STEP
        bits ^= bits >> np.uint64(30)
        bits *= np.uint64(0xBF58476D1CE4E5B9)
        bits ^= bits >> np.uint64(27)
        bits *= np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
    return bits
