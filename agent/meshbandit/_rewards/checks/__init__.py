"""Sequential tests by which a site notices that an assumption behind the answer has failed."""

from meshbandit._rewards.checks.change_test import ChangeTest
from meshbandit._rewards.checks.share_test import ShareTest

__all__ = ["ChangeTest", "ShareTest"]
