"""Simulates a served experiment with metrics, covariates and guardrails, and plans one."""

from meshbandit_lab._launches.history import PastValues
from meshbandit_lab._launches.planning import Planner
from meshbandit_lab._launches.simulator import DAY_SECONDS, SimulatedExperiment
from meshbandit_lab._launches.visitors import Visitors

__all__ = ["DAY_SECONDS", "PastValues", "Planner", "SimulatedExperiment", "Visitors"]
