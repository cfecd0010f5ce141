"""Live choices whatever the policy: ids, reward windows, keys, counts and the decision log."""

from meshbandit._serving.choices.event_log import last_choice_time
from meshbandit._serving.choices.records import Chosen, Line, PeriodEnded
from meshbandit._serving.choices.starts import experiment_of
from meshbandit._serving.choices.tracker import ChoiceTracker
from meshbandit._serving.choices.visitors import digest_of

__all__ = [
    "ChoiceTracker",
    "Chosen",
    "Line",
    "PeriodEnded",
    "digest_of",
    "experiment_of",
    "last_choice_time",
]
