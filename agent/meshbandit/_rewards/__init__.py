"""Where a site's samples come from: tables, measurements and live choices."""

from meshbandit._rewards.ledger import Ledger
from meshbandit._rewards.pull_counter import PullCounter, checkpoints, in_arm_order, in_turn
from meshbandit._rewards.rewards import Rewards
from meshbandit._rewards.sources import Replay, Source

__all__ = [
    "Ledger",
    "PullCounter",
    "Replay",
    "Rewards",
    "Source",
    "checkpoints",
    "in_arm_order",
    "in_turn",
]
