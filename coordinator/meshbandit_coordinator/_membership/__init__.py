"""What the coordinator holds and journals: sites, links, experiments and their epochs."""

from meshbandit_coordinator._membership.admissions import Admissions
from meshbandit_coordinator._membership.assignments import consensus_error, graph_facts, table_piece
from meshbandit_coordinator._membership.backups import Backups
from meshbandit_coordinator._membership.experiment import MeshExperiment
from meshbandit_coordinator._membership.fingerprints import fingerprint, folder_for
from meshbandit_coordinator._membership.mesh import Mesh
from meshbandit_coordinator._membership.opening import newer_records, open_records
from meshbandit_coordinator._membership.records import (
    AgentRecord,
    Edge,
    LateCounts,
    MemberRecord,
    Outcome,
    Records,
)
from meshbandit_coordinator._membership.rollouts import exposed

__all__ = [
    "Admissions",
    "AgentRecord",
    "Backups",
    "Edge",
    "LateCounts",
    "MemberRecord",
    "Mesh",
    "MeshExperiment",
    "Outcome",
    "Records",
    "consensus_error",
    "exposed",
    "fingerprint",
    "folder_for",
    "graph_facts",
    "newer_records",
    "open_records",
    "table_piece",
]
