"""One round's messages at one agent, as they came over sockets."""

import numpy as np

from meshbandit._policies.lockstep.outbox import NOBODY, Received
from meshbandit._policies.lockstep.policy import Context
from meshbandit._stats import Flags, Floats


class Neighbourhood:
    """One agent's inbox. It adds in the simulator's order, own value first, so the bits agree."""

    def __init__(self, weights: list[float], context: Context) -> None:
        self._weights, self._context = weights, context
        self.columns: dict[str, tuple[list[float] | None, ...]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    @property
    def heard(self) -> Flags:
        """A real round waits for every neighbour."""
        return np.asarray(self._context.senders != NOBODY)

    def mix(self, name: str) -> Floats:
        return self._sum(name, self._weights)

    def total(self, name: str) -> Floats:
        return self._sum(name, [1.0] * len(self._weights))

    def minimum(self, name: str) -> Floats:
        least: Floats = self._rows(name).min(axis=0)
        return least

    def maximum(self, name: str) -> Floats:
        greatest: Floats = self._rows(name).max(axis=0)
        return greatest

    def received(self) -> Received:
        """The neighbours' messages apart, for a round of outboxes. A silent one has no rows."""
        places = self._context.senders.shape[-1]
        fields, heard, weights = {}, np.zeros(places, np.bool_), np.zeros(places)
        for name, (own, *rows) in self.columns.items():
            if own is not None:
                values = fields[name] = np.zeros((places, len(own)))
                for place, row in enumerate(rows):
                    if row is not None:
                        values[place], heard[place] = row, True
        weights[: len(self._weights) - 1] = self._weights[1:]
        return Received(fields, heard, weights)

    def _rows(self, name: str) -> Floats:
        return np.array([row for row in self.columns[name] if row is not None], np.float64)

    def _sum(self, name: str, weights: list[float]) -> Floats:
        """The rows arrive as lists, and adding them as they are is cheaper than converting them."""
        total: list[float] = []
        for weight, row in zip(weights, self.columns[name]):  # noqa: B905
            if row is not None:
                total = total or [-0.0] * len(row)  # Adding to it changes no bit.
                for place, value in enumerate(row):
                    total[place] += weight * value
        return np.array(total)
