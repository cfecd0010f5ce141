"""Turns settings into a problem: its files read, and its parts checked against each other."""

from meshbandit_coordinator._scenario.experiments import experiment_problem
from meshbandit_coordinator._scenario.problem import Problem, load_problem

__all__ = ["Problem", "experiment_problem", "load_problem"]
