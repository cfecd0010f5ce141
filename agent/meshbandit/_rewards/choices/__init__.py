"""Live choices whatever the policy: ids, reward windows, keys, counts and the decision log."""

from meshbandit._rewards.choices.records import Chosen, Line, PeriodEnded
from meshbandit._rewards.choices.starts import experiment_of
from meshbandit._rewards.choices.tracker import ChoiceTracker

__all__ = ["ChoiceTracker", "Chosen", "Line", "PeriodEnded", "experiment_of"]
