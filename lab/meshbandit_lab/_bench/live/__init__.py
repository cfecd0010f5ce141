"""Benchmarks of an agent inside an application: the cost of a decision, and of many that wait."""

from meshbandit_lab._bench.live.decisions import against_river, many_experiments
from meshbandit_lab._bench.live.waiting import many_waiting

__all__ = ["against_river", "many_experiments", "many_waiting"]
