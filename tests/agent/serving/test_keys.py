"""Sticky keys and ``among``, at the tracker."""

import pytest
from choice_support import Dice, Site, dice, filler

from meshbandit import InputError, UnknownChoiceError
from meshbandit._base import limits
from meshbandit._config.scale import Scale
from meshbandit._mesh.messages import Estimates
from meshbandit._serving import ChoiceTracker

KEYS = [f"visitor-{number}" for number in range(100)]


def ids(site, now):
    return [site.tracker.id_of(site.choose(now, key)) for key in KEYS]


def test_a_key_gets_the_same_choice_across_restarts_and_counts_once():
    site = Site(window_seconds=10)
    first = ids(site, 0)
    assert site.tracker.reward_key(KEYS[3], 1) and not site.tracker.reward_key(KEYS[3], 0)
    site.store()
    site.restart(1)
    assert ids(site, 1) == first and len(set(first)) == 100
    site.tick(100)
    site.restart(100)
    assert ids(site, 100) == first
    assert sum(site.tracker.counts.served) == 100 and sum(site.tracker.counts.rewarded) == 1


def test_a_key_is_new_again_after_its_time():
    site = Site(window_seconds=10, sticky_seconds=60)
    first = ids(site, 0)
    assert ids(site, 59) == first
    second = ids(site, 60)
    assert set(second).isdisjoint(first)
    for _ in range(3):
        site.tick(75)  # The old entries go, and must not take the new ones along.
    assert ids(site, 76) == second and site.tracker.keys <= 124


def test_a_key_takes_its_reward_for_the_whole_window_even_if_it_no_longer_sticks():
    site = Site(window_seconds=100, sticky_seconds=1)
    ids(site, 0)
    site.tick(99)
    assert all(site.tracker.reward_key(key, 1) for key in KEYS)
    while site.tick(99):
        pass
    with pytest.raises(UnknownChoiceError, match="no choice for the key 'visitor-0'"):
        site.tracker.reward_key(KEYS[0], 1)
    assert site.tracker.counts.ignored.unknown == 1


def test_a_key_leaves_a_retired_arm_and_is_not_counted_again():
    site = Site()
    before = [site.choose(0, key) for key in KEYS]
    site.tracker.set_arms(2, [0])
    after = [site.choose(1, key) for key in KEYS]
    assert {each.pick.arm for each in after} == {1}
    for old, new in zip(before, after, strict=True):
        assert new.serial == old.serial if old.pick.arm == 1 else not new.pick.counted
    assert [site.choose(2, key).serial for key in KEYS] == [each.serial for each in after]


def test_a_key_moves_to_the_winner_only_after_its_window():
    site = Site(window_seconds=10)
    before = [site.choose(0, key).pick.arm for key in KEYS]
    site.tracker.sampler.winner = 1
    assert [site.choose(9, key).pick.arm for key in KEYS] == before and 0 in before
    after = [site.choose(10, key) for key in KEYS]
    assert {each.pick.arm for each in after} == {1}
    assert not any(each.pick.counted for each in after if each.serial >= 100)


def test_a_key_that_cannot_be_remembered_is_answered_and_not_counted(monkeypatch):
    monkeypatch.setattr(limits, "KEYS_IN_MEMORY", 60)
    tracker = ChoiceTracker(Dice, Scale())
    chosen = [tracker.choose(0, key) for key in KEYS]
    assert [each.pick.counted for each in chosen] == [True] * 60 + [False] * 40
    assert sum(tracker.counts.untracked) == 40 and tracker.keys == 60
    assert tracker.choose(0, KEYS[0]) == chosen[0]


def test_among_counts_only_if_it_allows_every_arm_in_play():
    tracker = ChoiceTracker(dice((0.5, 0.25, 0.25, 0)), Scale())
    assert tracker.choose(0, None, [0, 1, 2]).pick.counted
    view = Estimates(0, None, [0.9, 0.2, 0.5, 0.1], None, None, [0] * 4)
    for among, best in [([1, 2, 3], 2), ([1, 0], 0), ([3], 3)]:
        chosen = tracker.choose(0, None, among, lambda: view)
        assert (chosen.pick.arm, chosen.pick.counted, chosen.pick.probability) == (best, False, 1)
        assert tracker.reward(chosen.serial, 1)
    assert tracker.sampler.settled == {}
    tracker.set_arms(4, [3])
    with pytest.raises(InputError, match="not retired"):
        tracker.choose(0, None, [3])


def test_a_request_that_rules_out_its_keys_arm_leaves_the_key_as_it_is():
    site = Site()
    first = site.choose(0, "key")
    other = site.choose(1, "key", [1 - first.pick.arm])
    assert other.pick.arm != first.pick.arm and not other.pick.counted
    assert site.choose(2, "key").serial == first.serial


def test_a_policy_that_does_not_randomise_gives_no_probability():
    tracker = ChoiceTracker(filler(3), Scale())
    assert tracker.choose(0, "key").pick.probability is None
    assert not tracker.choose(0, None, [0, 1]).pick.counted
