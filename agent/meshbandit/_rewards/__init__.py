"""Where a site's samples come from: tables, measurements and live choices."""

from meshbandit._rewards.choices import ChoiceTracker, Chosen, Line, PeriodEnded, experiment_of
from meshbandit._rewards.left_out import BothScores, LeftOut
from meshbandit._rewards.plan_filler import PlanFiller
from meshbandit._rewards.pull_counter import PullCounter, checkpoints, in_arm_order, in_turn
from meshbandit._rewards.rewards import Rewards, is_once, is_shuffled
from meshbandit._rewards.sampler import Outcome, PeriodRecord, Pick, Sampler
from meshbandit._rewards.sources import Replay, ReplayPosition, Source

__all__ = [
    "BothScores",
    "ChoiceTracker",
    "Chosen",
    "LeftOut",
    "Line",
    "Outcome",
    "PeriodEnded",
    "PeriodRecord",
    "Pick",
    "PlanFiller",
    "PullCounter",
    "Replay",
    "ReplayPosition",
    "Rewards",
    "Sampler",
    "Source",
    "checkpoints",
    "experiment_of",
    "in_arm_order",
    "in_turn",
    "is_once",
    "is_shuffled",
]
