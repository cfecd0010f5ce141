"""Where a site's samples come from: tables, measurements and live choices."""

from meshbandit._serving.choices import (
    ChoiceTracker,
    Chosen,
    Line,
    PeriodEnded,
    digest_of,
    experiment_of,
)
from meshbandit._serving.plan_filler import PlanFiller
from meshbandit._serving.pull_counter import PullCounter, checkpoints, in_arm_order, in_turn
from meshbandit._serving.rewards import Rewards, is_binary, is_once, is_shuffled
from meshbandit._serving.sampler import (
    MetricSampler,
    MetricTerms,
    Outcome,
    PeriodRecord,
    Pick,
    Profile,
    Sampler,
    SamplerHost,
    Value,
)
from meshbandit._serving.shared_keys import SharedKeys
from meshbandit._serving.sources import Replay, ReplayPosition, Source

__all__ = [
    "ChoiceTracker",
    "Chosen",
    "Line",
    "MetricSampler",
    "MetricTerms",
    "Outcome",
    "PeriodEnded",
    "PeriodRecord",
    "Pick",
    "PlanFiller",
    "Profile",
    "PullCounter",
    "Replay",
    "ReplayPosition",
    "Rewards",
    "Sampler",
    "SamplerHost",
    "SharedKeys",
    "Source",
    "Value",
    "checkpoints",
    "digest_of",
    "experiment_of",
    "in_arm_order",
    "in_turn",
    "is_binary",
    "is_once",
    "is_shuffled",
]
