"""Random orders that are computed one place at a time, so that none has to be stored."""

import numpy as np

from meshbandit._stats.arrays import Integers
from meshbandit._stats.randomness import Streams, uniform

_ROUNDS = 8
_LEAST_SIDE = 4  # On a smaller square, this many rounds leave some orders much likelier.


def shuffled(stream: Streams, index: Integers, size: Integers) -> Integers:
    """Item ``index`` of each stream's own random order of ``range(size)``. Arguments broadcast.

    The numbers are laid out in a square. Each round shifts every row by a random amount, and then
    swaps rows with columns, which makes a Feistel network. A number that lands at or past ``size``
    is sent through again.

    >>> sorted(shuffled(np.uint64(7), np.arange(5), np.int64(5)).tolist())
    [0, 1, 2, 3, 4]
    """
    shape = np.broadcast(stream, index, size).shape
    keys = np.broadcast_to(stream, shape).ravel()
    items, sizes = (np.broadcast_to(each, shape).flatten() for each in (index, size))
    sides = np.maximum(np.sqrt(sizes).astype(np.int64) + 1, _LEAST_SIDE)
    open_places = np.arange(len(items))
    while len(open_places):
        key, side = keys[open_places], sides[open_places]
        row, column = np.divmod(items[open_places], side)
        for step in range(_ROUNDS):
            shift = (uniform(key, row * _ROUNDS + step) * side).astype(np.int64)
            row, column = (column + shift) % side, row
        items[open_places] = row * side + column
        open_places = open_places[items[open_places] >= sizes[open_places]]
    return items.reshape(shape)
