"""Benchmarks of the split policy: the requests it needs, and how often it errs."""

from benchmarks.split.errors import validity, watching
from benchmarks.split.requests import against_gbstats, measure

__all__ = ["against_gbstats", "measure", "validity", "watching"]
