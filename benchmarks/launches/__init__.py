"""Benchmarks of launch decisions: the requests that they need, their errors, and `plan`."""

from benchmarks.launches.errors import validity
from benchmarks.launches.plans import accuracy
from benchmarks.launches.requests import against_coarse, against_gbstats, guardrails

__all__ = ["accuracy", "against_coarse", "against_gbstats", "guardrails", "validity"]
