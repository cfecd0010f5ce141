"""Benchmarks of the split policy: the requests it needs, and how often it errs."""

from benchmarks.split.errors import validity, watching
from benchmarks.split.requests import against_peers, measure, site_exceptions

__all__ = ["against_peers", "measure", "site_exceptions", "validity", "watching"]
