"""Tally in the journal."""

from enum import Enum
from typing import Literal

from meshbandit._mesh.messages import Estimates
from meshbandit._policies.learning import Gathered
from meshbandit._policies.tally.messages import BatchTotals
from meshbandit._stats import Floats, Integers, Moments
from meshbandit._storage import Schema

Test = Literal["pairs", "intervals"]
"""Test each pair's difference, or wait until two intervals part, as release 0.1 did.

That is right whenever all intervals hold. A run keeps its test until its next epoch, with or
without duels, so that its error is spent on one test only. New epochs all test pairs.
"""


class BatchPhase(Enum):
    """Where a batch stands at one site. It goes through these in order. The values are stored."""

    PLANNED = "planned"  # The plan is known, and its samples have not been asked for yet.
    SAMPLING = "sampling"  # The plan's rewards are awaited.
    HOLDING = "holding"  # The rewards are in. A private live site lets their window pass.
    GATHERING = "gathering"  # The reporters' totals are awaited, and then the verdict.


class Duels(Schema):
    """By arm: its own totals, and its challengers' in the same batches. Squares are deviations."""

    own: Moments
    challengers: Moments


class StoredPlanner(Schema):
    """The root's evidence and conclusions."""

    counts: Integers
    plan: Integers
    sums: Floats
    deviations: Floats
    low: Floats
    high: Floats
    left_at: Integers
    leader: Integers
    decided_at: Integers
    duels: Duels | None = None  # None where only pairs are tested.


class StoredBatch(Schema):
    """One site's learner."""

    test: Test
    phase: BatchPhase
    plan: Integers
    seen: Moments  # All of this site's samples, with the current batch's once they are in.
    spare: Integers
    view: Estimates | None
    own: list[float] | None  # The batch's sums and deviations. None if the horizon came first.
    gathered: Gathered[BatchTotals]
    planner: StoredPlanner | None
