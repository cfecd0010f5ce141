"""The tracker alone: which rewards enter a plan, what it counts, its bounds and its journal."""

import random
import tracemalloc
from math import inf, nan

import numpy as np
import pytest
from choice_support import filler
from hypothesis import given, settings
from hypothesis import strategies as st

from meshbandit import InputError
from meshbandit._base import limits
from meshbandit._config.scale import Scale
from meshbandit._serving import ChoiceTracker, Chosen, Pick
from meshbandit._serving.choices import event_log
from meshbandit._storage import Changes, Stored


def choose(tracker, now):
    chosen = tracker.choose(now)
    return chosen.serial, chosen.pick.arm


def sums(tracker, *plan):
    totals = tracker.sampler.totals(np.array(plan))
    return None if totals is None else totals.sums.tolist()


def asked_for(*plan, scale=None, **options):
    tracker = ChoiceTracker(filler(len(plan)), scale or Scale(), **options)
    tracker.restore(Stored(), 0)
    tracker.sampler.guide(0, [], is_learning=True)
    assert sums(tracker, *plan) is None
    return tracker


@pytest.fixture
def small_bounds(monkeypatch):
    monkeypatch.setattr(limits, "PENDING_CHOICES", 100)
    monkeypatch.setattr(limits, "SPARE_SAMPLES", 20)


def test_choices_fill_the_plan_and_then_serve_the_leader():
    tracker = asked_for(1, 2, 3)
    arms = [choose(tracker, 0)[1] for _ in range(9)]
    assert sorted(arms[:6]) + arms[6:] == [0, 1, 1, 2, 2, 2, 0, 0, 0]
    assert (tracker.sampler.owed(), tracker.sampler.awaited()) == (0, 6)


def test_a_plan_is_filled_in_random_order_that_differs_between_experiments():
    def order(secret):
        tracker = ChoiceTracker(filler(2, secret), Scale())
        assert sums(tracker, 1_500, 500) is None
        return np.array([choose(tracker, 0)[1] for _ in range(2_000)])

    first, second = order(b"one"), order(b"two")
    assert first.sum() == second.sum() == 500
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1
    assert 100 < first[-500:].sum() < 150  # The arm with few samples is not done early.


def test_rewards_may_come_in_any_order_and_twice():
    tracker = asked_for(2, 1)
    choices = sorted((choose(tracker, 0) for _ in range(3)), key=lambda choice: choice[1])
    (first, _), (third, _), (second, _) = choices
    assert tracker.reward(third, 0.5) and tracker.reward(second, 1)
    assert not tracker.reward(third, 0.0)
    assert sums(tracker, 2, 1) is None and tracker.sampler.awaited() == 1
    assert tracker.reward(first, 0.25)
    assert sums(tracker, 2, 1) == [0.75, 1.0]
    assert tracker.counts.rewarded == [2, 1]


def test_quick_rewards_cannot_bias_the_estimate():
    tracker, draw = asked_for(100, 0), random.Random(0)
    outcomes = {choose(tracker, 0)[0]: float(draw.random() < 0.3) for _ in range(1_000)}
    for serial in [serial for serial, value in outcomes.items() if value]:
        tracker.reward(serial, 1.0)
    assert tracker.counts.rewarded[0] > 100 and sums(tracker, 100, 0) is None
    for serial, value in reversed(outcomes.items()):
        tracker.reward(serial, value)
    values = list(outcomes.values())
    assert sums(tracker, 100, 0) == [sum(values[:100]), 0]
    assert sums(tracker, 300, 0) == [sum(values[100:400]), 0]  # Choices made while it waited.


def test_a_missing_reward_is_asked_for_again():
    tracker = asked_for(0, 1, window_seconds=10)
    lost, _ = choose(tracker, 0)
    tracker.expire(9.9)
    assert tracker.sampler.owed() == 0
    tracker.expire(10)
    again, arm = choose(tracker, 10)
    assert arm == 1 and not tracker.reward(lost, 1.0) and tracker.reward(again, 0.25)
    assert sums(tracker, 0, 1) == [0, 0.25] and tracker.counts.missing == [0, 1]


def test_a_missing_reward_becomes_the_default_in_the_users_units():
    tracker = asked_for(0, 1, scale=Scale(0, 200, True), window_seconds=10, default_reward=150)
    choose(tracker, 0)
    tracker.expire(10)
    assert sums(tracker, 0, 1) == [0, 0.25] and tracker.counts.missing == [0, 1]


@pytest.mark.parametrize(
    ("value", "clip"), [(1.5, False), (-1e-9, False), (nan, False), (nan, True), (inf, True)]
)
def test_a_refused_reward_is_counted_and_leaves_the_choice_waiting(value, clip):
    tracker = asked_for(1, 0, clip=clip)
    serial, _ = choose(tracker, 0)
    with pytest.raises(InputError, match="outside the range 0:1"):
        tracker.reward(serial, value)
    assert tracker.counts.refused == [1, 0] and tracker.counts.rewarded == [0, 0]
    assert tracker.reward(serial, 0.5) and sums(tracker, 1, 0) == [0.5, 0]


def test_clipping_tells_the_bad_end_from_the_good():
    tracker = asked_for(1, 1, scale=Scale(10, 20, minimize=True), clip=True)
    tracker.reward(choose(tracker, 0)[0], 99)
    tracker.reward(choose(tracker, 0)[0], 1)
    assert sums(tracker, 1, 1) == [0, 1]
    assert (tracker.counts.clipped, tracker.counts.clipped_bad) == ([1, 1], [1, 0])


def test_pending_choices_are_bounded_and_leave_room_for_a_plan(small_bounds):
    tracker = ChoiceTracker(filler(2), Scale())
    tracker.sampler.guide(0, [], is_learning=True)
    for _ in range(1_000):
        choose(tracker, 0)
    assert tracker.pending == 50 and not tracker.reward(999, 1.0)
    assert sums(tracker, 0, 500) is None
    waiting = [choose(tracker, 0) for _ in range(1_000)]
    assert tracker.pending == 100
    for serial, arm in waiting:
        assert tracker.reward(serial, 1.0) == (arm == 1)
    while tracker.sampler.owed():
        tracker.reward(choose(tracker, 0)[0], 1.0)
    assert sums(tracker, 0, 500) == [0, 500]


@pytest.mark.parametrize("state", ["cut off", "unrewarded", "stopped"])
def test_memory_is_flat(small_bounds, state):
    tracker = asked_for(5, 5)
    if state == "stopped":
        tracker.close()

    def traced_after(choices):
        for _ in range(choices):
            serial, _ = choose(tracker, 0)
            if state != "unrewarded":
                tracker.reward(serial, 0.5)
            if state != "stopped":  # Nothing stores a run that has ended.
                tracker.add_changes(Changes())
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early = traced_after(16_000)  # The history of rewards grows with the logarithm.
        assert traced_after(10_000) - early < 10_000  # Under a byte for each.
    finally:
        tracemalloc.stop()


STEPS = st.one_of(
    st.tuples(st.just("choose"), st.integers(1, 8)),
    st.tuples(st.just("reward"), st.integers(1, 12), st.sampled_from([0, 0.25, 1, 7, -7, nan])),
    st.tuples(st.just("expire")),
    st.tuples(st.just("plan"), st.tuples(*[st.integers(0, 3)] * 3)),
    st.tuples(st.just("fail"), st.integers(0, 2)),
    st.tuples(st.just("abandon")),
)


def take(tracker, step, *details):
    if step == "choose":
        for _ in range(details[0]):
            choose(tracker, tracker.serial)
    elif step == "reward":
        try:
            return tracker.reward(tracker.serial - details[0], details[1])
        except InputError:
            return None
    elif step == "expire":
        tracker.expire(tracker.serial - 4)
    elif step == "plan":
        return sums(tracker, *details[0])
    elif step == "fail":
        tracker.count_failure(Chosen(0, Pick(*details, True, weight=1.0), 0, True))
    else:
        tracker.sampler.abandon()
    return None


def facts(tracker):
    return (
        tracker.counts,
        tracker.pending,
        tracker.sampler.owed(),
        tracker.sampler.awaited(),
        tracker.sampler.spare().tolist(),
        tracker.sampler.left_out(),
    )


@settings(max_examples=40)
@given(
    st.lists(st.tuples(STEPS, st.booleans()), min_size=20, max_size=60),
    st.sampled_from([None, 0.0]),
    st.sampled_from([-(10**6), 0, 10**6]),  # A snapshot at every step, at some, at none.
)
def test_a_journal_restores_the_tracker_after_any_step(steps, default, threshold):
    def restored():
        tracker = ChoiceTracker(
            filler(3),
            Scale(),
            clip=True,
            window_seconds=1,
            default_reward=default,
            journalled=True,
        )
        tracker.restore(stored, now=0)
        tracker.sampler.guide(1, [0, 2], is_learning=True)
        return tracker

    stored = Stored()
    tracker = restored()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_log, "_EVENTS_BEFORE_SNAPSHOT", threshold)
        for step, crashes in steps:
            twin = restored()
            result = take(tracker, *step)
            if step[0] in ("plan", "reward"):
                assert take(twin, *step) == result
            tracker.add_changes(changes := Changes())
            stored.apply(changes)
            twin = restored()
            assert facts(twin) == facts(tracker)
            tracker = twin if crashes else tracker


def test_the_journal_is_compacted():
    tracker, longest, length = asked_for(1, 1, journalled=True), 0, 0
    tracker.sampler.guide(0, [], is_learning=False)
    for _ in range(16_000):
        tracker.reward(choose(tracker, 0)[0], 1.0)
        tracker.add_changes(changes := Changes())
        length = 0 if changes.cleared_logs else length + len(changes.logs)
        longest = max(longest, length)
    assert 100 < longest < 600


def test_a_restart_gives_pending_choices_a_new_window():
    tracker = asked_for(1, 0, window_seconds=10, journalled=True)
    serial, _ = choose(tracker, 0)
    tracker.add_changes(changes := Changes())
    tracker = ChoiceTracker(filler(2), Scale(), window_seconds=10, journalled=True)
    tracker.restore(Stored(logs={0: [changes.logs[0]]}), now=1_000)
    tracker.expire(1_009)
    assert tracker.reward(serial, 1.0)
