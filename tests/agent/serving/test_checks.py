"""The sequential tests at a site: what they find, and how seldom they cry wolf."""

import random
from math import pi, sin

import numpy as np
import pytest
from choice_support import Dice, Site, dice

from meshbandit._config.scale import Scale
from meshbandit._serving import ChoiceTracker, PlanFiller
from meshbandit._serving.checks import ChangeTest, RewardHistory, ShareTest, changes


def serving_one_arm(host):
    sampler = PlanFiller(host, 2)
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
    tracker = ChoiceTracker(serving_one_arm, Scale(), window_seconds=4_000, default_reward=0)
    convert(tracker, [0.3] * 10_000, random.Random(0))
    while tracker.expire(1e9):
        pass
    tracker.close()
    assert tracker.counts.changes == [] and tracker.counts.missing[1] > 6_000


def test_a_small_change_in_steady_values_is_found():
    tracker, draw = ChoiceTracker(serving_one_arm, Scale(0, 1_000, True)), random.Random(0)
    for now in range(12_000):
        tracker.reward(tracker.choose(now).serial, draw.gauss(500 if now < 6_000 else 520, 10))
    tracker.close()
    assert [change.arm for change in tracker.counts.changes] == [1]


def drifting(host, shares=(0.5, 0.5)):
    """A sampler that allows for drift, and whose leader is arm 1."""
    sampler = Dice(host, shares)
    sampler.leader, sampler.on_settled = 1, lambda *details: None
    return sampler


def serve(tracker, requests, rates_at, draw):
    """Reward each request at once. Gives the findings that were seen on the way."""
    seen = []
    for _ in range(requests):
        chosen = tracker.choose(tracker.serial)
        tracker.reward(chosen.serial, draw.random() < rates_at(chosen.serial)[chosen.pick.arm])
        if chosen.serial % 500 == 0:
            tracker.expire(chosen.serial)
            seen += tracker.counts.changes
    return seen


def test_under_drift_a_leader_is_named_once_it_falls_behind_and_until_it_recovers():
    site, draw = Site(drifting), random.Random(1)
    assert not serve(site.tracker, 2_000, lambda _: (0.2, 0.6), draw)
    assert not serve(site.tracker, 2_000, lambda _: (0.2, 0.3), draw)  # It is still ahead.
    serve(site.tracker, 2_000, lambda _: (0.2, 0), draw)
    site.store()
    (fall,) = site.restart(6_000).counts.changes
    assert (fall.arm, fall.rival, fall.is_rival_tried) == (1, 0, True)
    assert fall.recent < 0.1 and fall.rival_mean == pytest.approx(0.2, abs=0.05)
    serve(site.tracker, 2_000, lambda _: (0.2, 0.6), draw)
    assert site.tracker.counts.changes == []


def test_a_dead_winner_stays_named_however_long_ago_it_died():
    tracker, draw = ChoiceTracker(drifting, Scale()), random.Random(1)
    serve(tracker, 1_400, lambda _: (0.4, 0.6), draw)
    tracker.sampler.shares = np.array([0.0, 1.0])
    serve(tracker, 16_000, lambda _: (0.4, 0), draw)
    (fall,) = tracker.counts.changes
    assert (fall.arm, fall.rival, fall.is_rival_tried) == (1, 0, False)
    assert fall.earlier > 0.4 and fall.count > 8_000


def test_a_daily_cycle_that_moves_all_arms_is_no_alarm_under_drift():
    def rates_at(serial):  # At night the leader earns a third of what its rival does by day.
        return np.multiply((0.4, 0.5), 1 + 0.6 * sin(2 * pi * serial / 4_000))

    assert not serve(ChoiceTracker(drifting, Scale()), 10_000, rates_at, random.Random(1))


def false_alarms(trials, error):
    """Runs of 60 stretches, tested after each, with the kinds of rewards taking turns."""
    draw, alarms, shape = np.random.default_rng(0), 0, (60, 128)
    for trial in range(trials):
        rewards = [
            draw.random(shape) < 0.5,
            draw.random(shape) < 0.01,
            draw.beta(50, 50, shape),
            np.where(draw.random(shape) < 0.002, 1, 0.1),
        ][trial % 4].astype(float)
        history = RewardHistory()
        for stretch in rewards:
            history.begin_stretch(history.end, history.end)
            history.stretches[-1].sums[0] = [len(stretch), stretch.sum(), stretch @ stretch]
            if ChangeTest(history, 1, error).change(0):
                alarms += 1
                break
    return alarms


def test_false_alarms_of_a_change_stay_within_their_bound():
    assert false_alarms(100, error=0.05) <= 5


@pytest.mark.system
def test_false_alarms_of_a_change_stay_within_their_bound_over_many_runs():
    assert false_alarms(3_000, error=0.001) <= 3


def test_the_count_of_false_alarms_can_fail(monkeypatch):
    def fixed_sample(parts, threshold):  # Right for one look, but not for a look at every stretch.
        radius = parts.deviations**0.5 / np.maximum(parts.count, 1)
        return parts.mean - radius, parts.mean + radius

    monkeypatch.setattr(changes._Parts, "interval", fixed_sample)
    assert false_alarms(40, error=0.05) > 2


def test_what_the_history_keeps_stays_small_behind_a_reward_that_never_comes():
    tracker = ChoiceTracker(serving_one_arm, Scale())
    tracker.choose(0)
    for _ in range(60_000):
        tracker.reward(tracker.choose(0).serial, 0.5)
    history = tracker._state.history
    assert len(history.stretches) < 250
    tracker.reward(0, 0.5)
    tracker.expire(0)
    assert len(history.stretches) == 1 and len(history.marks) < 25


@pytest.mark.parametrize(("weights", "named"), [((0.9, 0.1), []), ((0.87, 0.13), [1])])
def test_draws_that_stray_from_the_shares_are_named(weights, named):
    tracker = ChoiceTracker(dice((0.9, 0.1), weights), Scale())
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
