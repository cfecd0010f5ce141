"""A round's exchange for a whole batch, at a cost that grows with the edges."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from meshbandit._policies import MixingWeights, SimulatedGraph
from meshbandit._policies.lockstep.outbox import NOBODY, Received, places_of
from meshbandit._stats import Flags, Floats, Integers

_MOST_COPIES = 8  # Of a message, gathered at a time. A dense graph would otherwise fill the memory.


class _Group(NamedTuple):
    """Some sites with equally many neighbours. Arrays are by neighbour and site."""

    sites: Integers
    arcs: Integers
    sources: Integers  # This and the weights have a first row more, for the site itself.
    weights: Floats


class Exchange:
    """An inbox for arrays whose first axes are the agents and the trials.

    Each agent's own value comes first, then its neighbours' in order, as over sockets. A matrix
    product would add in another order, and its last bits would differ from a real agent's.
    """

    def __init__(self, graph: SimulatedGraph, mixing: MixingWeights, trials: int) -> None:
        self.message: Mapping[str, Floats] = {}
        self.present: Flags | None = None  # By arc and trial, this round's links. None for all.
        self._agents, self._trials = len(graph.sites), trials
        self._senders, self._receivers = senders, receivers = graph.arcs.T
        self._outlets, self._inlets = places_of(senders), places_of(receivers)
        self._weights = mixing.matrix[receivers, senders] if len(senders) else np.zeros(0)
        self._groups = list(self._grouped(mixing.matrix.diagonal()))

    def __contains__(self, name: str) -> bool:
        return name in self.message

    @property
    def heard(self) -> Flags:
        return self._by_place(self._arcs_in)

    def mix(self, name: str) -> Floats:
        return self._fold(np.add, name, is_weighted=True)

    def total(self, name: str) -> Floats:
        return self._fold(np.add, name)

    def minimum(self, name: str) -> Floats:
        return self._fold(np.minimum, name)

    def maximum(self, name: str) -> Floats:
        return self._fold(np.maximum, name)

    def reachable(self) -> Flags:
        """By sender, trial and place, whether a link is there in this round."""
        return self._by_place(self._arcs_out)

    def by_arc(self, to: Flags) -> Flags:
        """From an array by sender, trial and place, one by trial and arc."""
        return to[self._senders, :, self._outlets].T

    def deliver(self, fields: Mapping[str, Floats], to: Flags) -> Received:
        """Carry an outbox's messages, as ``checked_outbox`` gives them."""
        agent_rows, place_rows, weights = self._routes
        heard = to.take(place_rows) & (place_rows >= 0)
        delivered = {}
        for name, values in fields.items():
            rows = agent_rows if values.shape[-2] == 1 else place_rows
            width = values.shape[-1]
            with_zeros = np.zeros((values.size // width + 1, width))
            with_zeros[:-1] = values.reshape(-1, width)
            delivered[name] = with_zeros.take(np.where(heard, rows, NOBODY), axis=0)
        return Received(
            delivered, heard, weights.copy() if self.present is None else weights * self.heard
        )

    def _fold(self, combine: np.ufunc, name: str, *, is_weighted: bool = False) -> Floats:
        values = self.message[name]
        if len(self._groups) == 1:
            return self._fold_group(combine, values, self._groups[0], is_weighted)[: self._agents]
        result = np.empty(values.shape)
        for group in self._groups:
            result[group.sites] = self._fold_group(combine, values, group, is_weighted)
        return result

    def _fold_group(
        self, combine: np.ufunc, values: Floats, group: _Group, is_weighted: bool
    ) -> Floats:
        rows, weights = values.take(group.sources, axis=0), group.weights
        if self.present is not None:
            absent = ~self.present[group.arcs, :, None]
            if is_weighted:  # A site keeps the weight of a neighbour that it has not heard.
                lost = weights[1:] * absent
                weights = np.concatenate([weights[:1] + lost.sum(axis=0), weights[1:] - lost])
            else:
                np.copyto(rows[1:], 0.0 if combine is np.add else rows[0], where=absent)
        if is_weighted:
            rows *= weights
        folded: Floats = combine.reduce(rows, 0)
        return folded

    def _grouped(self, own_weights: Floats) -> Iterator[_Group]:
        degrees = np.bincount(self._receivers, minlength=self._agents)
        first_arcs = np.cumsum(degrees) - degrees
        for degree in np.unique(degrees).tolist():
            alike = np.flatnonzero(degrees == degree)
            step = max(2, _MOST_COPIES * self._agents // (degree + 1))
            for start in range(0, len(alike), step):
                sites = alike[start : start + step]
                if len(sites) == 1:  # numpy adds a lone column in pairs, and not in order.
                    sites = sites.repeat(2)
                arcs = first_arcs[sites] + np.arange(degree)[:, None]
                weights = np.vstack([own_weights[sites], self._weights[arcs]])[..., None, None]
                yield _Group(sites, arcs, np.vstack([sites, self._senders[arcs]]), weights)

    @cached_property
    def _arcs_in(self) -> Integers:
        return self._arc_table(self._receivers, self._inlets)

    @cached_property
    def _arcs_out(self) -> Integers:
        return self._arc_table(self._senders, self._outlets)

    def _arc_table(self, sites: Integers, places: Integers) -> Integers:
        table = np.full((self._agents, places.max(initial=0) + 1), NOBODY)
        table[sites, places] = np.arange(len(sites))
        return table

    def _by_place(self, arcs: Integers) -> Flags:
        linked: Flags = (arcs != NOBODY)[:, None].repeat(self._trials, axis=1)
        return linked if self.present is None else linked & self.present[arcs].swapaxes(1, 2)

    @cached_property
    def _routes(self) -> tuple[Integers, Integers, Floats]:
        """By receiver, trial and place: its sender's row in arrays by agent and by place, and W."""
        arcs = self._arcs_in[:, None]
        senders, outlets, weights = (
            np.append(each, 0)[arcs] for each in (self._senders, self._outlets, self._weights)
        )
        agent_rows = senders * self._trials + np.arange(self._trials)[:, None]
        place_rows = agent_rows * self._arcs_out.shape[-1] + outlets
        weights = weights.repeat(self._trials, axis=1)
        return agent_rows, np.where(arcs == NOBODY, NOBODY, place_rows), weights
