"""Hosts a policy's learner for one experiment at one site, and puts its findings into words."""

from meshbandit._learning.findings import (
    History,
    equal_request_facts,
    equal_weights_warning,
    findings_facts,
    history_facts,
    request_counts,
    site_means,
)
from meshbandit._learning.host import LearnerHost, Observations, refusal
from meshbandit._learning.learner import Host, Learner, Snapshot
from meshbandit._learning.views import (
    add_counts,
    answer,
    bias_warnings,
    combine,
    counts_by_arm,
    question,
)

__all__ = [
    "History",
    "Host",
    "Learner",
    "LearnerHost",
    "Observations",
    "Snapshot",
    "add_counts",
    "answer",
    "bias_warnings",
    "combine",
    "counts_by_arm",
    "equal_request_facts",
    "equal_weights_warning",
    "findings_facts",
    "history_facts",
    "question",
    "refusal",
    "request_counts",
    "site_means",
]
