"""One experiment at one site, and the contract between it and a policy's learner."""

from meshbandit._learning.findings import (
    History,
    findings_facts,
    history_facts,
    request_counts,
    site_means,
)
from meshbandit._learning.learner import Host, Learner, Snapshot
from meshbandit._learning.node import TICK_SECONDS, Node
from meshbandit._learning.views import (
    add_counts,
    answer,
    bias_warnings,
    combine,
    counts_by_arm,
    question,
)

__all__ = [
    "TICK_SECONDS",
    "History",
    "Host",
    "Learner",
    "Node",
    "Snapshot",
    "add_counts",
    "answer",
    "bias_warnings",
    "combine",
    "counts_by_arm",
    "findings_facts",
    "history_facts",
    "question",
    "request_counts",
    "site_means",
]
