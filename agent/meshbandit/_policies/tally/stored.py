"""Tally in the journal."""

from enum import Enum

from meshbandit._mesh.messages import Estimates
from meshbandit._policies.tally.messages import BatchTotals
from meshbandit._policies.tally.options import Test
from meshbandit._stats import Floats, Integers
from meshbandit._storage import Schema


class Phase(Enum):
    """Where a batch stands at one site. It goes through these in order. The values are stored."""

    PLANNED = "planned"  # The plan is known, and its samples have not been asked for yet.
    SAMPLING = "sampling"  # The plan's rewards are awaited.
    HOLDING = "holding"  # The rewards are in. A private live site lets their window pass.
    GATHERING = "gathering"  # The children's totals are awaited.
    REPORTED = "reported"  # The verdict is awaited. The root skips this, as it makes the verdict.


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


class StoredBatch(Schema):
    """One site's learner."""

    test: Test  # The one that the epoch began with, whatever the settings say now.
    phase: Phase
    plan: Integers
    counts: Integers
    sums: Floats
    spare: Integers
    view: Estimates | None
    totals: dict[int, BatchTotals]
    planner: StoredPlanner | None
