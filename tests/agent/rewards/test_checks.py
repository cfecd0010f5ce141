"""The sequential tests at a site: what they find, and how seldom they cry wolf."""

import random

import numpy as np
import pytest
from choice_support import Dice, Site

from meshbandit._base import Scale
from meshbandit._rewards import ChoiceTracker, PlanFiller
from meshbandit._rewards.checks import ChangeTest, ShareTest
from meshbandit._rewards.checks import change_test as change_module


def serving_one_arm():
    sampler = PlanFiller(2)
    sampler.guide(1, [], is_learning=False)
    return sampler


def convert(tracker, rates, draw, start=0):
    """Purchases are reported at once, and all other choices wait out their window."""
    for now, rate in enumerate(rates, start):
        chosen = tracker.choose(now)
        if draw.random() < rate:
            tracker.reward(chosen.serial, 1)
        tracker.expire(now)


def test_an_arm_that_dies_is_named_also_across_a_restart():
    site, draw = Site(serving_one_arm, window_seconds=200, default_reward=0), random.Random(0)
    convert(site.tracker, [0.06] * 8_000, draw)
    site.store()
    assert site.restart(8_000).counts.changes == []
    convert(site.tracker, [0] * 1_500, draw, 8_000)
    site.store()
    (change,) = site.restart(9_500).counts.changes
    assert change.arm == 1 and change.earlier == pytest.approx(0.06, abs=0.01)
    assert change.recent < 0.01


def test_good_rewards_that_come_sooner_are_no_change():
    tracker = ChoiceTracker(serving_one_arm(), Scale(), window_seconds=4_000, default_reward=0)
    convert(tracker, [0.3] * 10_000, random.Random(0))
    while tracker.expire(1e9):
        pass
    tracker.close()
    assert tracker.counts.changes == [] and tracker.counts.missing[1] > 6_000


def test_a_small_change_in_steady_values_is_found():
    tracker, draw = ChoiceTracker(serving_one_arm(), Scale(0, 1_000, True)), random.Random(0)
    for now in range(12_000):
        tracker.reward(tracker.choose(now).serial, draw.gauss(500 if now < 6_000 else 520, 10))
    tracker.close()
    assert [change.arm for change in tracker.counts.changes] == [1]


def test_a_policy_that_allows_for_drift_gets_no_warning():
    tracker = ChoiceTracker(Dice(), Scale(), window_seconds=10, default_reward=0)
    convert(tracker, [0.9] * 1_000 + [0.1] * 1_000, random.Random(0))
    assert tracker.counts.changes == []


def false_alarms(trials, error):
    """Runs of 100 stretches, tested after each, with the kinds of rewards taking turns."""
    draw, alarms = np.random.default_rng(0), 0
    for trial in range(trials):
        shape = (100, 64)
        rewards = [
            draw.random(shape) < 0.5,
            draw.random(shape) < 0.01,
            draw.beta(50, 50, shape),
            np.where(draw.random(shape) < 0.002, 1, 0.1),
        ][trial % 4]
        test = ChangeTest(histories={0: change_module.History()})
        for stretch in rewards.astype(float).tolist():
            test.histories[0].add(64, sum(stretch), sum(each * each for each in stretch))
            test.untested.add(0)
            if test.find(1, error):
                alarms += 1
                break
    return alarms


def test_false_alarms_of_a_change_stay_within_their_bound():
    assert false_alarms(100, error=0.05) <= 5


@pytest.mark.system
def test_false_alarms_of_a_change_stay_within_their_bound_over_many_runs():
    assert false_alarms(4_000, error=0.05) <= 200


def test_the_count_of_false_alarms_can_fail(monkeypatch):
    def fixed_sample(totals, threshold):  # Right for one look, but not for a look at every stretch.
        radius = (totals.deviations**0.5) / totals.count
        return totals.mean - radius, totals.mean + radius

    monkeypatch.setattr(change_module, "_interval", fixed_sample)
    assert false_alarms(20, error=0.05) > 1


def test_what_the_test_keeps_stays_small_behind_a_reward_that_never_comes():
    test = ChangeTest()
    for serial in range(100_000):
        test.on_chosen(serial)
        if serial:
            test.on_settled(serial, 0, 0.5)
    assert len(test.stretches) < 300
    test.on_settled(0, 0, None)
    assert len(test.stretches) == 1 and len(test.histories[0].marks) < 30


@pytest.mark.parametrize(("weights", "named"), [((0.9, 0.1), []), ((0.87, 0.13), [1])])
def test_draws_that_stray_from_the_shares_are_named(weights, named):
    tracker = ChoiceTracker(Dice((0.9, 0.1), weights), Scale())
    for _ in range(10_000):
        tracker.choose(0)
    tracker.expire(0)
    assert tracker.counts.mismatched == named


def test_false_alarms_of_a_mismatch_stay_within_their_bound():
    draw, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        test, found = ShareTest(3), []
        for _ in range(30):
            shares = draw.dirichlet([1, 1, 1])
            for arm in draw.choice(3, 30, p=shares).tolist():
                test.add(arm, shares)
            found += test.find(error=0.05)
        alarms += bool(found)
    assert alarms <= 5
