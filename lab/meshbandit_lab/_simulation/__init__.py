"""Many trials of a policy with no sockets, and predictions made from them."""

from meshbandit._policies import Trial
from meshbandit_lab._simulation.jobs import job_of
from meshbandit_lab._simulation.prediction import describe
from meshbandit_lab._simulation.running import check_simulable, trials_of
from meshbandit_lab._simulation.simulation import Simulation, sheets
from meshbandit_lab._simulation.workers import run_trials

__all__ = [
    "Simulation",
    "Trial",
    "check_simulable",
    "describe",
    "job_of",
    "run_trials",
    "sheets",
    "trials_of",
]
