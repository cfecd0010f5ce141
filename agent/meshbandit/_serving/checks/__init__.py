"""Sequential tests by which a site notices that an assumption behind the answer has failed."""

from meshbandit._serving.checks.changes import ChangeTest
from meshbandit._serving.checks.history import ArmHistory, RewardHistory
from meshbandit._serving.checks.share_test import ShareTest

__all__ = ["ArmHistory", "ChangeTest", "RewardHistory", "ShareTest"]
