"""Many trials of a policy with no sockets, and predictions made from them."""

from meshbandit._policies import Trial
from meshbandit_lab._simulation.api import check_simulable, simulate, trials_of
from meshbandit_lab._simulation.jobs import job_of
from meshbandit_lab._simulation.prediction import describe
from meshbandit_lab._simulation.simulation import Simulation, sheets

__all__ = [
    "Simulation",
    "Trial",
    "check_simulable",
    "describe",
    "job_of",
    "sheets",
    "simulate",
    "trials_of",
]
