"""Simulates a served experiment with metrics, covariates and guardrails, and plans one."""

from meshbandit_lab._launches.simulator import Experiment
from meshbandit_lab._launches.visitors import Visitors

__all__ = ["Experiment", "Visitors"]
