"""Benchmarks of the split policy: the requests it needs, and how often it errs."""

from benchmarks.split.errors import steady_validity, validity, watching
from benchmarks.split.requests import against_peers, measure, site_exceptions

__all__ = ["against_peers", "measure", "site_exceptions", "steady_validity", "validity", "watching"]
