"""Many trials of a policy with no sockets, and predictions made from them."""

from meshbandit_lab._simulation.api import check_simulable, simulate, trials_of
from meshbandit_lab._simulation.prediction import describe
from meshbandit_lab._simulation.simulation import Simulation, sheets
from meshbandit_lab._simulation.tally import simulate_tally
from meshbandit_lab._simulation.trial import Job, Trial

__all__ = [
    "Job",
    "Simulation",
    "Trial",
    "check_simulable",
    "describe",
    "sheets",
    "simulate",
    "simulate_tally",
    "trials_of",
]
