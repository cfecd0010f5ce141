"""One experiment at one site: the learners that run a policy over links."""

from meshbandit._learning.lockstep_learner import view_of
from meshbandit._learning.node import TICK_SECONDS, Node
from meshbandit._learning.tally_learner import planner_view
from meshbandit._learning.views import add_counts, answer, bias_warnings, combine, counts_by_arm

__all__ = [
    "TICK_SECONDS",
    "Node",
    "add_counts",
    "answer",
    "bias_warnings",
    "combine",
    "counts_by_arm",
    "planner_view",
    "view_of",
]
