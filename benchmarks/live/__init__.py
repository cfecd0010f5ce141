"""Benchmarks of an agent inside an application: the cost of a decision, and of many that wait."""

from benchmarks.live.decisions import against_river, many_experiments
from benchmarks.live.visitors import launches_and_tickets
from benchmarks.live.waiting import many_waiting

__all__ = ["against_river", "launches_and_tickets", "many_experiments", "many_waiting"]
