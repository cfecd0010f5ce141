"""How much of the minimum duration has been spent by real traffic.

The time since the first request would not do. A test request, an idle stretch or a week at a
hundredth of the traffic would use the minimum up, and the answer would be about a few hours.
"""

from functools import lru_cache
from math import ceil

import msgspec
import numpy as np

from meshbandit._policies.split.evidence.packing import FLOAT_BYTES, pack, unpack
from meshbandit._stats import Floats

SLICES = 56  # To a minimum duration. With twice as many, neighbours are merged.
PEAK_PART = 0.25  # The peak is the rate at which the busiest quarter of the requests came.
BUSY = 0.1  # A slice is busy if it has this part of the peak's rate.
NIGHT = 1 / 7  # Of the minimum. So much of a quiet stretch between busy slices is spent too.

# Each count of a period asks several times, and simulated trials all have the same traffic.
_remembered = lru_cache(maxsize=64)


class Traffic(msgspec.Struct, frozen=True, array_like=True):
    """The requests in each slice of some time. The last slice may have only begun.

    >>> day = 86_400
    >>> tested = Traffic.begin(7 * day).after(1, 60).after(0, 9 * day)
    >>> round(tested.after(120_000, day).spent(7 * day) / day)
    1
    """

    slice_seconds: float
    seconds: float = 0.0
    counts: bytes = b""

    def __post_init__(self) -> None:
        if not (
            1e-12 < self.slice_seconds < 1e15
            and 0 <= self.seconds <= 2 * SLICES * self.slice_seconds
            and len(self.counts) == FLOAT_BYTES * ceil(self.seconds / self.slice_seconds)
        ):
            raise ValueError("the traffic must have one count for each slice of its time")

    @classmethod
    def begin(cls, minimum: float) -> "Traffic":
        return cls(max(minimum / SLICES, 1e-9))

    @property
    def _edges(self) -> Floats:
        return _edges(self.seconds, self.slice_seconds)

    @_remembered
    def after(self, requests: int, seconds: float) -> "Traffic":
        """With so many more requests, spread evenly over so much more time."""
        total, length = self.seconds + seconds, self.slice_seconds
        while total > 2 * SLICES * length:
            length *= 2
        so_far = np.concatenate(([0.0], np.cumsum(unpack(self.counts))))
        times, by_then = [*self._edges, total], [*so_far, so_far[-1] + requests]
        counts = np.diff(np.interp(_edges(total, length), times, by_then))
        return Traffic(length, total, pack(counts))

    @_remembered
    def spent(self, minimum: float) -> float:
        """The busy time, and the nights in between."""
        counts, lengths = unpack(self.counts), np.diff(self._edges)
        if not counts.sum() > 0:
            return 0.0
        rates = counts / np.maximum(lengths, 1e-12)
        order = np.argsort(-rates, kind="stable")
        peak = rates[order[np.argmax(np.cumsum(counts[order]) >= PEAK_PART * counts.sum())]]
        busy = np.flatnonzero(rates >= BUSY * peak)
        quiet = np.minimum((np.diff(busy) - 1) * self.slice_seconds, NIGHT * minimum)
        # Traffic may have begun late in its first slice, which then has less than the next.
        first, second = rates[busy[0]], rates[busy[:2]].max()
        return float(lengths[busy].sum() + quiet.sum() - lengths[busy[0]] * (1 - first / second))


def _edges(seconds: float, slice_seconds: float) -> Floats:
    edges: Floats = np.arange(ceil(seconds / slice_seconds) + 1.0) * slice_seconds
    return edges.clip(max=seconds)
