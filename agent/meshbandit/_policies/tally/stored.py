"""Tally in the journal, and the reader of what release 0.1 kept there."""

from enum import Enum
from typing import Any

from meshbandit._mesh.messages import Estimates
from meshbandit._policies.tally.messages import BatchTotals
from meshbandit._policies.tally.options import Test
from meshbandit._stats import Floats, Integers
from meshbandit._storage import Schema, read_schema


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


def read_format_1(position: Any, site: int) -> StoredBatch:
    (plan, counts, sums, spare, has_reported), view, totals, planner = position
    phase = "reported" if has_reported else "gathering" if site in totals else "planned"
    if planner is not None:
        evidence = ("counts", "plan", "sums", "deviations")
        conclusions = ("low", "high", "left_at", "leader", "decided_at")
        planner = {name: planner[name] for name in evidence + conclusions}
    own = {"phase": phase, "plan": plan, "counts": counts, "sums": sums, "spare": spare}
    shared = {"test": "intervals", "view": view, "totals": totals, "planner": planner}
    return read_schema(own | shared, StoredBatch)
