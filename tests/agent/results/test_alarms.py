"""The warnings that follow from what became of choices and rewards."""

from contextlib import suppress

import pytest
from choice_support import filler
from msgspec.structs import replace

from meshbandit import InputError
from meshbandit._config import ExperimentConfig
from meshbandit._config.policy import PolicySettings
from meshbandit._config.scale import Scale
from meshbandit._mesh.messages import Estimates, RewardCounts
from meshbandit._results.alarms import reward_alarms
from meshbandit._serving import ChoiceTracker, Chosen, Pick

LATENCY = Scale(0, 1_000, minimize=True)


def alarms_of(sites, means, scale=None, by_traffic=False):
    scale = scale or Scale()
    config = ExperimentConfig(["a", "b"], PolicySettings("tally"), None, 0, scale, "sample")
    view = Estimates(0, None, [scale.to_unit(mean) for mean in means], None, None, [0, 0])
    named = [(f"site-{number}", counts) for number, counts in enumerate(sites)]
    alarms = reward_alarms(config, named, view, weighs_by_traffic=by_traffic)
    return {alarm.kind: alarm for alarm in alarms}


def measured(a, b, clip=False):
    """The counts of a site that got these values. None is a timeout."""
    tracker = ChoiceTracker(filler(2), LATENCY, clip=clip)
    for arm, values in enumerate((a, b)):
        for value in values:
            if value is None:
                tracker.count_failure(Chosen(0, Pick(arm, False), 0, True), timed_out=True)
                continue
            with suppress(InputError):
                tracker.reward(tracker.choose(0, None, [arm]).serial, value)
    return tracker.counts


@pytest.mark.parametrize(("clip", "recorded"), [(False, 30), (True, 68.8)])
def test_values_out_of_range_that_would_change_the_winner_are_named(clip, recorded):
    counts = measured([30] * 96 + [4_000] * 4, [70] * 100, clip)
    alarm = alarms_of([counts], [recorded, 70], LATENCY)["out_of_range"]
    assert alarm.arms == ("a",)
    assert "b is better, with a mean of about 70 against 188.8. Widen --range" in alarm.text


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([30] * 999 + [4_000], [70] * 1_000),  # Too rare to matter.
        ([30] * 96 + [4_000] * 4, [70] * 96 + [4_000] * 4),  # Both stall alike.
        ([30] * 100, [70] * 96 + [4_000] * 4),
    ],
)
def test_values_out_of_range_that_would_not_are_no_alarm(a, b):
    assert "out_of_range" not in alarms_of([measured(a, b)], [30, 70], LATENCY)


def test_a_rival_whose_best_values_were_refused_is_found_too():
    counts = measured([30] * 100, [40] * 90 + [-500] * 10)
    assert "b is better" in alarms_of([counts], [30, 40], LATENCY)["out_of_range"].text


def test_a_quiet_site_weighs_as_much_as_a_busy_one_unless_traffic_is_the_weight():
    sites = [measured([30] * 9 + [4_000], [70] * 10), measured([30] * 500, [70] * 500)]
    assert "out_of_range" in alarms_of(sites, [30, 70], LATENCY)
    assert "out_of_range" not in alarms_of(sites, [30, 70], LATENCY, by_traffic=True)


def test_a_leader_that_times_out_more_often_is_named_with_the_cost_at_which_it_loses():
    stalls, steady = [30] * 96 + [None] * 4, [70] * 100
    text = alarms_of([measured(stalls, steady)], [30, 70], LATENCY)["timed_out"].text
    assert "4.0% of its measurements" in text and "more than 1030, b is better" in text
    assert alarms_of([measured([30] * 100, [70] * 96 + [None] * 4)], [30, 70], LATENCY) == {}


def test_a_warning_gives_the_share_of_all_rewards_reported():
    counts = measured([30] * 10 + [2_000] * 30, [])
    assert "75.0%" in alarms_of([counts], [30, 70], LATENCY)["flattered"].text


@pytest.mark.parametrize(
    ("losses", "means", "flattered"),
    [
        ({}, [0.5, 0.49], ()),
        ({"missing": [0, 30]}, [0.9, 0.2], ("b",)),
        ({"refused": [0, 30]}, [0.9, 0.2], ("b",)),
        ({"clipped": [0, 30], "clipped_bad": [0, 30]}, [0.9, 0.2], ("b",)),
        ({"clipped": [0, 30]}, [0.9, 0.2], ()),
        ({"missing": [10, 900], "defaulted": [10, 900]}, [0.5, 0.1], ()),
        ({"missing": [10, 10]}, [0.9, 0.2], ()),
        ({"missing": [10, 10]}, [0.5, 0.49], ("a",)),
    ],
)
def test_warnings_name_the_arms_that_losses_may_flatter(losses, means, flattered):
    counts = replace(RewardCounts.zeros(2), rewarded=[100, 100], **losses)
    assert [each.arms for each in alarms_of([counts], means).values()] == [flattered] * len(
        flattered
    )
