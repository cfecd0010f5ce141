"""Clocks that are wrong at a start, or are stepped later, change nothing but times of day."""

from datetime import datetime

import pytest

from faults.shop import DAY, HOUR, Shop, tracker_at
from faults.test_split_stories import CLEAR, busy_world, is_evicted, status
from meshbandit._site.runtime.decision_log import Author, _decision

ERRORS = [8 * DAY, -9 * HOUR]


def restart(site, clock_error, down_seconds=0.0):
    site.crash()
    site.world.wait(down_seconds)
    site.clock_error = clock_error
    site.start()


def leaf_of(world):
    return next(site for site in world.sites if site is not world.root())


def seconds_counted(site):
    return site.learner().agreement.confirmed.evidence.seconds


def assert_keeps_time(world, site):
    """The evidence is fresh, and grows by a second in each."""
    world.wait(10)
    before = seconds_counted(site)
    world.wait(20)
    assert seconds_counted(site) - before == pytest.approx(20, abs=3)
    assert 1 < status(site)["evidence_age_seconds"] < 8


def test_a_root_that_restarts_ahead_brings_no_certificate_forward():
    world = busy_world(CLEAR, requests=20, min_duration=60, period=30.0, on_loss="wait")
    began = world.now
    world.wait(20)
    for days in (8, 16, 24):
        restart(world.root(), days * DAY)
        world.wait(3)
    world.wait_for(lambda: status(world.root())["decided"])
    assert 60 <= world.now - began < 80


@pytest.mark.parametrize("pick", [lambda world: world.root(), leaf_of], ids=["root", "leaf"])
@pytest.mark.parametrize("error", ERRORS)
def test_learning_goes_on_with_a_wrong_clock_and_once_it_is_put_right(pick, error):
    world = busy_world()
    site = pick(world)
    for clock_error in (error, 0):
        world.wait(5)
        restart(site, clock_error)
        assert_keeps_time(world, site)


@pytest.mark.parametrize("error", ERRORS)
def test_a_new_root_with_another_time_goes_on_from_where_the_last_one_was(error):
    world = busy_world()
    old = world.root()
    restart(old, error)
    world.wait(10)
    old.crash()
    world.wait_for(lambda: is_evicted(world, old))
    assert_keeps_time(world, world.root())


@pytest.mark.parametrize("policy", ["split", "tally[goal=decide]"])
def test_the_evidence_ages_after_a_clock_was_put_right(policy):
    shop = Shop(policy=policy, on_loss="wait")
    shop.tick_seconds = 1
    shop.wait(shop.slow_tick_seconds)
    site, other = shop.root(), leaf_of(shop)
    restart(site, 9 * HOUR)
    for _ in range(40):
        for each in shop.sites:
            tracker_at(each).reward_id(shop.choose(each)[0], 1.0)
            shop.store(each)
        shop.wait(1)
    assert shop.status(site)["requests"] > 0
    other.crash()
    restart(site, 0)
    shop.wait(300)
    assert 300 <= shop.status(site)["evidence_age_seconds"] < 345


def test_a_start_far_ahead_loses_no_key_and_ends_no_window():
    shop = Shop(sticky_for=30 * DAY, reward_window=4 * HOUR)
    site = shop.sites[0]
    choices = {key: shop.choose(site, key) for key in map(str, range(100))}
    for id, _ in list(choices.values())[:90]:
        tracker_at(site).reward_id(id, 1.0)
    shop.store(site)
    for error in (40 * DAY, 0):
        restart(site, error)
        shop.wait(HOUR)
        assert (tracker_at(site).keys, tracker_at(site).pending) == (100, 10)
    assert {key: shop.choose(site, key) for key in choices} == choices
    shop.wait(3 * HOUR)
    assert tracker_at(site).pending == 0


@pytest.mark.parametrize("down_seconds", [0, 3 * DAY])
def test_a_window_grows_by_the_time_for_which_the_agent_was_down(down_seconds):
    shop = Shop(reward_window=4 * HOUR, on_loss="wait")
    site = shop.sites[0]
    shop.choose(site)
    shop.store(site)
    shop.wait(2 * HOUR)
    restart(site, 0, down_seconds)
    shop.wait(1.9 * HOUR)
    assert tracker_at(site).pending == 1
    shop.wait(0.9 * HOUR)
    assert tracker_at(site).pending == 0


def test_a_restart_never_sets_the_clock_back_behind_a_choice():
    shop = Shop()
    site = shop.sites[0]
    for _ in range(20):
        shop.wait(shop.random.uniform(0, 3))
        before = site.now
        for _ in range(shop.random.choice((1, 200))):  # So many go into a snapshot.
            shop.choose(site)
        shop.store(site)
        restart(site, -HOUR)
        assert 0 <= site.now - before < 0.11


def test_records_have_the_time_of_day_as_soon_as_the_clock_is_put_right():
    world = busy_world(on_loss="wait")
    root = world.root()
    restart(root, 9 * HOUR, down_seconds=60)
    world.wait(5)
    root.clock_error = 0
    world.wait(10)
    tracker = tracker_at(root)
    tracker.outbox.state.is_on = True
    tracker.reward(tracker.choose(root.now).serial, 1.0)
    line = _decision(tracker.outbox.peek()[-1], Author(root.name, "", root.experiment().config))
    assert line.time == pytest.approx(world.now, abs=1e-3, rel=0)
    compared = next(iter(status(root)["compared_over"].values()))
    assert 0 < world.now - datetime.fromisoformat(compared["to"]).timestamp() < 8
