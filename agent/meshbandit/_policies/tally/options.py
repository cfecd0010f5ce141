"""The settings that are tally's alone, and what follows from them."""

from typing import Literal

import msgspec

from meshbandit._config import PolicySettings

Test = Literal["pairs", "intervals"]


class Options(msgspec.Struct, frozen=True):
    """As in ``tally[test=intervals]``."""

    test: Test = "pairs"  # Test each pair's difference, or wait until two intervals part.


def chosen_test(settings: PolicySettings) -> Test:
    return msgspec.convert(settings.options, Options).test


def keeps_counts_equal(settings: PolicySettings, test: Test) -> bool:
    """Whether all candidates get the same pulls, also while a site waits for a message.

    A pair is told apart soonest that way. Otherwise a waiting site pulls the leader.
    """
    return settings.goal == "decide" and test == "pairs"
