"""Hosts a policy's learner for one experiment at one site, and stores and reports it."""

from meshbandit._policies.learning.history import History
from meshbandit._policies.learning.host import LearnerHost, Observations, refusal
from meshbandit._policies.learning.learner import Host, LastingLearner, Learner, Snapshot
from meshbandit._policies.learning.traces import readable
from meshbandit._policies.learning.tree_learner import Gathered, RoundTotals, TreeLearner

__all__ = [
    "Gathered",
    "History",
    "Host",
    "LastingLearner",
    "Learner",
    "LearnerHost",
    "Observations",
    "RoundTotals",
    "Snapshot",
    "TreeLearner",
    "readable",
    "refusal",
]
