"""The algorithms, free of sockets, clocks and files.

Each folder here holds a policy, or a family of them, and lists their descriptions in its
``DESCRIPTIONS``. The rest of the program knows a policy only by its description.
"""

from meshbandit._policies.description import DEFAULT_ERROR, Description, Parameters, Prediction
from meshbandit._policies.drift import Drift
from meshbandit._policies.job import (
    Decisions,
    Job,
    MixingWeights,
    SimulatedGraph,
    Trial,
    personal_gaps,
)
from meshbandit._policies.links import ChangingLinks, NeighbourLinks, TreeLinks, tree_bytes
from meshbandit._policies.options import read_options
from meshbandit._policies.registry import built_in, describe_built_in

__all__ = [
    "DEFAULT_ERROR",
    "ChangingLinks",
    "Decisions",
    "Description",
    "Drift",
    "Job",
    "MixingWeights",
    "NeighbourLinks",
    "Parameters",
    "Prediction",
    "SimulatedGraph",
    "TreeLinks",
    "Trial",
    "built_in",
    "describe_built_in",
    "personal_gaps",
    "read_options",
    "tree_bytes",
]
