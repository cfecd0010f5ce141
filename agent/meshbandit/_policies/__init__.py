"""The algorithms, free of sockets, clocks and files.

Each folder here holds a policy, or a family of them, and lists their descriptions in its
``DESCRIPTIONS``. The rest of the program knows a policy only by its description.
"""

from meshbandit._policies.description import DEFAULT_ERROR, Description, Parameters, Prediction
from meshbandit._policies.drift import Drift
from meshbandit._policies.job import Job, MixingWeights, SimulatedGraph, Trial
from meshbandit._policies.links import NeighbourLinks, TreeLinks
from meshbandit._policies.options import read_options
from meshbandit._policies.registry import built_in, describe_built_in

__all__ = [
    "DEFAULT_ERROR",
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
    "read_options",
]
