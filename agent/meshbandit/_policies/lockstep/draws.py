"""Random numbers and rewards, drawn many rounds ahead.

On a round's small arrays, numpy's cost for each call outweighs the arithmetic. A draw is a function
of its index, so making it early changes nothing.
"""

import numpy as np

from meshbandit._serving import Rewards
from meshbandit._stats import Floats, Integers, Streams, uniform

_MOST_AHEAD = 256
_MOST_NUMBERS = 2**14  # At a time, so that they stay in the processor's cache.
_MOST_STORED_REWARDS = 2**18


class UniformsAhead:
    """The draws of some streams. It looks further ahead for as long as the indices keep rising."""

    def __init__(self, streams: Streams, shape: tuple[int, ...]) -> None:
        self._streams, self._shape = np.broadcast_to(streams, shape), shape
        self._longest = min(_MOST_AHEAD, max(1, _MOST_NUMBERS // self._streams.size))
        self._first = 0
        self._block: Floats = np.zeros((0, *shape))

    def draw(self, index: int | Integers) -> Floats:
        if not isinstance(index, int | np.integer):
            return np.broadcast_to(uniform(self._streams, index), self._shape)
        row, rows = int(index) - self._first, len(self._block)
        if not 0 <= row < rows:
            rows = min(2 * rows, self._longest) if 0 < rows <= row < 2 * rows + 2 else 1
            indices = (index + np.arange(rows)).reshape(-1, *(1 for _ in self._shape))
            self._first, self._block, row = int(index), uniform(self._streams, indices), 0
            self._block.flags.writeable = False
        return self._block[row, ...]


class RewardsAhead:
    """Each cell's next rewards, in a ring of its own. Arrays are flat, with an entry for each."""

    def __init__(self, rewards: Rewards, cells: Integers, streams: Streams, horizon: int) -> None:
        self._rewards, self._cells, self._streams = rewards, cells, streams
        room = min(_MOST_AHEAD, horizon, max(1, _MOST_STORED_REWARDS // len(cells)))
        self._length = 1 << room.bit_length() - 1
        self._rings = np.zeros(len(cells) * self._length)
        self._drawn = np.zeros(len(cells), np.int64)
        self._rounds_left = 0  # Before some ring may have run dry.

    def any(self, places: Integers, indices: Integers) -> Floats:
        """These rewards of these cells, however many each gives."""
        self._rounds_left = 0
        return self._rewards.single(self._cells[places], self._streams[places], indices)

    def next(self, places: Integers, indices: Integers, counts: Integers) -> Floats:
        """The same where each cell gives at most one. ``counts`` has how many each has given."""
        if not self._rounds_left:
            self._refill(counts)
        self._rounds_left -= 1
        return self._rings[self._positions(places, indices)]

    def skip(self) -> None:
        """Some rewards have been taken in another way."""
        self._rounds_left = 0

    def _positions(self, places: Integers, indices: Integers) -> Integers:
        return places * self._length + (indices & (self._length - 1))

    def _refill(self, counts: Integers) -> None:
        first, self._drawn = np.maximum(self._drawn, counts), counts + self._length
        lacking = self._drawn - first
        every = np.repeat(np.arange(len(counts)), lacking)
        every_index = np.arange(len(every)) + (self._drawn - np.cumsum(lacking))[every]
        for start in range(0, len(every), _MOST_NUMBERS):
            places, indices = (each[start : start + _MOST_NUMBERS] for each in (every, every_index))
            self._rings[self._positions(places, indices)] = self.any(places, indices)
        self._rounds_left = self._length
