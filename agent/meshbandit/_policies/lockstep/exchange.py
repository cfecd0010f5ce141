"""A round's exchange for a whole batch, at a cost that grows with the edges."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshbandit._policies import MixingWeights, SimulatedGraph
from meshbandit._policies.lockstep.outbox import Received, places_of
from meshbandit._stats import Flags, Floats


class Exchange:
    """An inbox for arrays whose first axis is the agents.

    Each agent's own value comes first, then its neighbours' in order, as over sockets. A matrix
    product would add in another order, and its last bits would differ from a real agent's.
    """

    def __init__(self, graph: SimulatedGraph, mixing: MixingWeights) -> None:
        self.message: Mapping[str, Floats] = {}
        self._own_weights = mixing.matrix.diagonal()[:, None, None]
        senders, receivers = graph.arcs.T
        weights = mixing.matrix[receivers, senders] if len(senders) else np.zeros(0)
        turns = places_of(receivers)
        self._from, self._to = (senders, places_of(senders)), (receivers, turns)
        self._weights, self._places = weights, int(turns.max(initial=0)) + 1
        order = np.argsort(turns, kind="stable")
        # Layer k holds every agent's k-th neighbour, for the agents that have one.
        self._layers = [
            (
                slice(None) if len(arcs) == len(graph.sites) else receivers[arcs],
                senders[arcs],
                weights[arcs, None, None],
            )
            for arcs in np.split(order, np.cumsum(np.bincount(turns))[:-1])
        ]

    def __contains__(self, name: str) -> bool:
        return name in self.message

    def mix(self, name: str) -> Floats:
        values = np.asarray(self.message[name], np.float64)
        mixed: Floats = values * self._own_weights
        for receivers, senders, weights in self._layers:
            heard = values.take(senders, axis=0)
            heard *= weights
            mixed[receivers] += heard
        return mixed

    def total(self, name: str) -> Floats:
        return self._fold(np.add, name)

    def minimum(self, name: str) -> Floats:
        return self._fold(np.minimum, name)

    def maximum(self, name: str) -> Floats:
        return self._fold(np.maximum, name)

    def deliver(self, fields: Mapping[str, Floats], to: Flags) -> tuple[Received, Flags]:
        """Carry an outbox's messages. Also gives, by trial and arc, whether one went."""
        (senders, outlets), (receivers, inlets) = self._from, self._to
        spoken = to[senders, :, outlets]

        def at_receivers(by_arc: NDArray[Any]) -> NDArray[Any]:
            placed = np.zeros((*to.shape[:2], self._places, *by_arc.shape[2:]), by_arc.dtype)
            placed[receivers, :, inlets] = by_arc
            return placed

        heard = {}
        for name, values in fields.items():
            by_arc = np.broadcast_to(values, (*to.shape, values.shape[-1]))[senders, :, outlets]
            heard[name] = at_receivers(np.where(spoken[..., None], by_arc, 0.0))
        return Received(heard, at_receivers(spoken), at_receivers(self._weights[:, None])), spoken.T

    def _fold(self, combine: np.ufunc, name: str) -> Floats:
        values = self.message[name]
        result = np.array(values, np.float64)
        for receivers, senders, _ in self._layers:
            result[receivers] = combine(result[receivers], values.take(senders, axis=0))
        return result
