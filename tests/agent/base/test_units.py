"""Times with units, and rewards against a threshold."""

from math import inf, nan

import numpy as np
import pytest

from meshbandit._base import InputError, parse_time
from meshbandit._config.scale import Scale


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("15m", 900), ("12h", 43_200), (" 7d", 604_800), ("2", 2), ("inf", inf)],
)
def test_a_time_is_read_in_its_unit(text, seconds):
    assert parse_time(text, "--period") == seconds


@pytest.mark.parametrize("text", ["", "d", "5ms", "1h30m", "nan", "3 weeks"])
def test_what_is_no_time_is_refused_with_examples(text):
    with pytest.raises(InputError, match=r"--period cannot be .* such as 90s"):
        parse_time(text, "--period")


def test_a_reward_on_the_threshold_meets_it_on_either_side():
    rewards = np.array([-inf, 199.9, 200, 1e300, inf])
    assert Scale.parse(None, False, 200).to_unit(rewards).tolist() == [0, 0, 1, 1, 1]
    assert Scale.parse(None, True, 200).to_unit(rewards).tolist() == [1, 1, 1, 0, 0]


def test_with_a_threshold_means_are_shares_of_which_more_is_better():
    scale = Scale.parse("0:5000", True, 200)
    assert (scale.width, scale.from_unit(0.9)) == (1, 0.9)
    assert (scale.facts()["range"], scale.facts()["minimize"]) == ([0, 1], False)


@pytest.mark.parametrize(
    ("text", "threshold", "cause"),
    [
        ("0:1", 2, "not a number in the range 0:1"),
        (None, nan, "not a number"),
        (None, inf, "not a number"),
        ("0:1", 0, "every reward"),
        ("0:inf", None, "two numbers"),
    ],
)
def test_a_threshold_that_cannot_part_any_rewards_is_refused(text, threshold, cause):
    with pytest.raises(InputError, match=cause):
        Scale.parse(text, False, threshold)
