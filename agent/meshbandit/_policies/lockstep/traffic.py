"""Counts what a batch of simulated agents sends, as agents over sockets count it."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from meshbandit._mesh.messages import encode, round_type
from meshbandit._policies import SimulatedGraph
from meshbandit._stats import Flags, Floats, Integers


@lru_cache(maxsize=4_096)
def body_bytes(*widths: tuple[str, int]) -> int:
    """The encoded size of a round's message whose fields have so many values each."""
    body = round_type({name: (0.0, 0.0) for name, _ in widths})
    return len(encode(body(*([0.0] * width for _, width in widths))))


def bytes_of(fields: Mapping[str, Floats]) -> int:
    return body_bytes(*[(name, values.shape[-1]) for name, values in fields.items()])


class Traffic:
    """A message's size is one for all, or an array by sender and trial."""

    def __init__(self, graph: SimulatedGraph, trials: int) -> None:
        agents = len(graph.sites)
        self._receivers = np.bincount(graph.arcs[:, 0], minlength=agents)[:, None]
        self._by_sender = np.argsort(graph.arcs[:, 0])
        self._first_arcs = np.cumsum(self._receivers) - self._receivers[:, 0]
        self._broadcasts = 0
        self._broadcast_bytes: int | Integers = 0  # To one receiver.
        self._sends, self._messages, self._bytes = np.zeros((3, agents, trials), np.int64)

    def broadcast(self, size: int | Integers) -> None:
        """Every agent tells all its neighbours the same."""
        self._broadcasts += 1
        self._broadcast_bytes = self._broadcast_bytes + size

    def address(self, to: Flags, size: int, *, is_one_send: bool) -> None:
        """``to`` is by sender, trial and place. One send tells all its receivers the same."""
        self._add(np.dot(to, np.ones(to.shape[-1], np.int64)), size, is_one_send)

    def broadcast_over(self, present: Flags, size: int | Integers) -> None:
        """Every agent tells the same to all that it can reach. ``present`` is by arc and trial."""
        told = np.add.reduceat(present[self._by_sender], self._first_arcs, dtype=np.int64)
        self._add(told, size, is_one_send=True)

    def _add(self, told: Integers, size: int | Integers, is_one_send: bool) -> None:
        self._sends += np.minimum(told, 1) if is_one_send else told
        self._messages += told
        self._bytes += told * size

    def totals(self) -> Integers:
        """The sends, the messages and the bytes so far, each by trial."""
        counts = (
            self._sends + self._broadcasts * (self._receivers > 0),
            self._messages + self._broadcasts * self._receivers,
            self._bytes + self._broadcast_bytes * self._receivers,
        )
        totals: Integers = np.sum(counts, axis=1)
        return totals
