"""Tally's logical time, for one site over sockets or for arrays of simulated ones.

A pull takes one slot, and so does a message for each hop. A site that waits for a message goes on
pulling. Those pulls are *spare*: their rewards stay unseen until a later plan asks for that arm.
"""

from typing import TypeVar

import numpy as np

from meshbandit._base import limits
from meshbandit._stats import Integers

_Slots = TypeVar("_Slots", int, Integers)

HOP_SLOTS = 1


def arrival(sent_at: _Slots, hops: _Slots) -> _Slots:
    """The slot at which a message has come that many hops."""
    return sent_at + hops * HOP_SLOTS


def fresh_pulls(plan: Integers, spare: Integers) -> Integers:
    """The pulls that a plan needs beyond the spare ones."""
    fresh: Integers = np.maximum(plan - spare, 0)
    return fresh


def spare_after_plan(spare: Integers, plan: Integers) -> Integers:
    left: Integers = np.maximum(spare - plan, 0)
    return left


def spare_after_wait(spare: Integers, waited: Integers) -> Integers:
    """A live site can hold only so many unseen rewards, and the same bound applies everywhere."""
    held: Integers = np.minimum(spare + waited, limits.SPARE_SAMPLES)
    return held
