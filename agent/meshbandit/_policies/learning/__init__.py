"""Hosts a policy's learner for one experiment at one site, and puts its findings into words."""

from meshbandit._policies.learning.history import History
from meshbandit._policies.learning.host import LearnerHost, Observations, refusal
from meshbandit._policies.learning.learner import Host, Learner, Snapshot

__all__ = [
    "History",
    "Host",
    "Learner",
    "LearnerHost",
    "Observations",
    "Snapshot",
    "refusal",
]
