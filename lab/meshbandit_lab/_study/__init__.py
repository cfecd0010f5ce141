"""Studies for researchers: ``simulate`` and ``sweep``, with their tidy tables and figures."""

from meshbandit_lab._simulation import Simulation
from meshbandit_lab._study.results import Results, simulate, warnings_about
from meshbandit_lab._study.sweeps import Sweep, SweepPlan, sweep, sweep_folder
from meshbandit_lab._study.table import Table
from meshbandit_lab._study.variations import read_variations

__all__ = [
    "Results",
    "Simulation",
    "Sweep",
    "SweepPlan",
    "Table",
    "read_variations",
    "simulate",
    "sweep",
    "sweep_folder",
    "warnings_about",
]
