"""Turns settings into a problem: its files read, and its parts checked against each other."""

from meshbandit_coordinator._scenario.problem import Problem, load_problem

__all__ = ["Problem", "load_problem"]
