"""Tally against its own weaker test, a lower bound and a central learner, on many cases."""

from meshbandit_lab._bench.tally.central import against_central
from meshbandit_lab._bench.tally.certificates import certificates

__all__ = ["against_central", "certificates"]
