"""Where a site's samples come from: tables, measurements and live choices."""

from meshbandit._rewards.plan_filler import PlanFiller
from meshbandit._rewards.pull_counter import PullCounter, checkpoints, in_arm_order, in_turn
from meshbandit._rewards.rewards import Rewards
from meshbandit._rewards.sampler import Outcome, PeriodRecord, Pick, Sampler
from meshbandit._rewards.sources import Replay, Source
from meshbandit._rewards.tracker import ChoiceTracker

__all__ = [
    "ChoiceTracker",
    "Outcome",
    "PeriodRecord",
    "Pick",
    "PlanFiller",
    "PullCounter",
    "Replay",
    "Rewards",
    "Sampler",
    "Source",
    "checkpoints",
    "in_arm_order",
    "in_turn",
]
