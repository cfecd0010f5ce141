"""Turns settings into a problem: its files read, and its parts checked against each other."""

from meshbandit_coordinator._scenario.arm_values import with_value
from meshbandit_coordinator._scenario.defaults import (
    SERVED_MIN_DURATION,
    SERVED_WINDOW,
    settings_in,
)
from meshbandit_coordinator._scenario.experiments import experiment_problem
from meshbandit_coordinator._scenario.launches import require_room
from meshbandit_coordinator._scenario.log_size import (
    LogSize,
    against_whole_log,
    certificate_about,
    doubts_about_log,
    harmful_in,
    ran_out_in_words,
    wide_range_in_words,
)
from meshbandit_coordinator._scenario.privacy import privacy_facts, require_private_graph
from meshbandit_coordinator._scenario.problem import Problem, load_problem, with_other_defaults

__all__ = [
    "SERVED_MIN_DURATION",
    "SERVED_WINDOW",
    "LogSize",
    "Problem",
    "against_whole_log",
    "certificate_about",
    "doubts_about_log",
    "experiment_problem",
    "harmful_in",
    "load_problem",
    "privacy_facts",
    "ran_out_in_words",
    "require_private_graph",
    "require_room",
    "settings_in",
    "wide_range_in_words",
    "with_other_defaults",
    "with_value",
]
