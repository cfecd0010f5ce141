"""Simulates a served experiment with metrics, covariates and guardrails, and plans one."""

from meshbandit_lab._launches.history import History
from meshbandit_lab._launches.planning import Plan
from meshbandit_lab._launches.simulator import DAY_SECONDS, Experiment
from meshbandit_lab._launches.visitors import Visitors

__all__ = ["DAY_SECONDS", "Experiment", "History", "Plan", "Visitors"]
