"""Admits agents, begins epochs and ends runs, without I/O."""

from meshbandit_coordinator._membership.assignments import consensus_error, epoch_graph, graph_facts
from meshbandit_coordinator._membership.records import Outcome, RunRecord, fingerprint, read_journal
from meshbandit_coordinator._membership.session import Session

__all__ = [
    "Outcome",
    "RunRecord",
    "Session",
    "consensus_error",
    "epoch_graph",
    "fingerprint",
    "graph_facts",
    "read_journal",
]
