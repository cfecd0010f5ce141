"""Tally against its own weaker test, a lower bound and a central learner, on many cases."""

from benchmarks.tally.central import against_central
from benchmarks.tally.certificates import certificates

__all__ = ["against_central", "certificates"]
