"""The algorithms, free of sockets, clocks and files."""

from meshbandit._policies.drrb import NO_LABEL, Drrb
from meshbandit._policies.factory import check_message, check_plan, make_policy
from meshbandit._policies.lockstep import Context, Inbox, Policy, first_pulls, policy_streams
from meshbandit._policies.radius import PaperRadius, TightRadius
from meshbandit._policies.tally import Planner, deviations_from_mean, first_plan, tally_error

__all__ = [
    "NO_LABEL",
    "Context",
    "Drrb",
    "Inbox",
    "PaperRadius",
    "Planner",
    "Policy",
    "TightRadius",
    "check_message",
    "check_plan",
    "deviations_from_mean",
    "first_plan",
    "first_pulls",
    "make_policy",
    "policy_streams",
    "tally_error",
]
