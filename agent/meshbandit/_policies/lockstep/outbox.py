"""Rounds in which an agent chooses which neighbours to tell, and what to tell each of them.

Arrays here have an axis of *places*: entry i is about ``context.neighbours[..., i]`` when sending,
and about ``context.senders[..., i]`` when receiving.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from meshbandit._stats import Flags, Floats, Integers

NOBODY = -1


@dataclass(frozen=True)
class Outbox:
    """What ``Policy.message`` returns to address its neighbours one by one.

    A field of shape ``context.shape + (values,)`` is the same for all who get it. One of shape
    ``context.shape + (places, values)`` differs by neighbour. ``to`` broadcasts to
    ``context.shape + (places,)``, and says who gets a message: with none, the agent is silent.
    """

    fields: Mapping[str, Floats]
    to: Flags | bool = True


@dataclass(frozen=True)
class Received:
    """What ``Policy.merge`` gets after an ``Outbox``: each neighbour's message by itself.

    ``received[name]`` has the shape ``context.shape + (places, values)``, and holds zeros for a
    neighbour that was silent.
    """

    fields: Mapping[str, Floats]
    heard: Flags  # By place, whether a message came.
    # By place, the neighbour's mixing weight, or 0 if its link is absent in this round. The rest
    # of 1 is the agent's own.
    weights: Floats

    def __getitem__(self, name: str) -> Floats:
        return self.fields[name]


def places_of(owners: Integers) -> Integers:
    """Numbers each owner's entries from 0, in the order in which they come.

    >>> places_of(np.array([1, 0, 1, 1, 0])).tolist()
    [0, 0, 1, 2, 1]
    """
    order = np.argsort(owners, kind="stable")
    places = np.empty_like(owners)
    places[order] = np.arange(len(owners)) - np.searchsorted(owners[order], owners[order])
    return places


def neighbour_table(pairs: Integers, agents: int) -> Integers:
    """A row for each site, with the sites that it is paired with in rising order, then NOBODY."""
    owners, others = np.unique(pairs, axis=0).T
    places = places_of(owners)
    table = np.full((agents, places.max(initial=0) + 1), NOBODY)
    table[owners, places] = others
    return table
