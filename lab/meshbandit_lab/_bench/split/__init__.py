"""Benchmarks of the split policy: the requests it needs, and how often it errs."""

from meshbandit_lab._bench.split.errors import validity, watching
from meshbandit_lab._bench.split.requests import against_gbstats, measure

__all__ = ["against_gbstats", "measure", "validity", "watching"]
