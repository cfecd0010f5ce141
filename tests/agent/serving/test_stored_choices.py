"""Choices in the journal: ids, windows, counts, and what stays in memory and on the disk."""

import random
import tracemalloc
from contextlib import closing, suppress

import pytest
from choice_support import Dice, Site, dice

from meshbandit import InputError, UnknownChoiceError
from meshbandit._base import limits
from meshbandit._config.scale import Scale
from meshbandit._serving import ChoiceTracker
from meshbandit._serving.choices import event_log, windows
from meshbandit._storage import Changes
from meshbandit._storage.disk import Journal


@pytest.fixture
def frequent_snapshots(monkeypatch):
    monkeypatch.setattr(event_log, "_EVENTS_BEFORE_SNAPSHOT", 20)
    monkeypatch.setattr(windows, "_EXPIRIES_AT_ONCE", 7)


def test_a_journal_that_was_rolled_back_or_copied_gives_no_id_twice():
    site = Site()
    kept = site.tracker.id_of(site.choose())
    backup = site.disk.in_memory()
    lost = [site.tracker.id_of(site.choose()) for _ in range(10)]
    copy = Site(disk=backup)
    fresh = [copy.tracker.id_of(copy.choose()) for _ in range(5)]
    assert set(fresh).isdisjoint(lost)
    for id in lost:
        with pytest.raises(UnknownChoiceError):
            copy.tracker.reward_id(id, 1)
    assert all(copy.tracker.reward_id(id, 1) for id in [kept, *fresh])
    assert copy.tracker.counts.ignored.unknown == 10


def test_every_reward_lands_in_one_counter(monkeypatch):
    monkeypatch.setattr(limits, "PENDING_CHOICES", 4)
    tracker = ChoiceTracker(dice((1.0, 0.0)), Scale(), window_seconds=10, default_reward=0.5)
    late = tracker.id_of(tracker.choose(0))
    twice, _, _, past_the_limit = (tracker.id_of(tracker.choose(5)) for _ in range(4))
    tracker.expire(10)
    answers = [tracker.reward_id(id, 1) for id in (late, twice, twice, past_the_limit)]
    counts, ignored = tracker.counts, tracker.counts.ignored
    assert answers == [False, True, False, False]
    assert (ignored.late, counts.rewarded[0], ignored.repeated, ignored.untracked) == (1, 1, 1, 1)
    assert (counts.missing[0], counts.untracked[0], counts.pending()[0]) == (1, 1, 2)
    assert (counts.served[0], counts.imputed[0], counts.counted[0]) == (5, 1, 2)


def test_a_closed_tracker_answers_but_its_counts_are_final(frequent_snapshots):
    site = Site(window_seconds=10, default_reward=0)
    ids = [site.tracker.id_of(site.choose(0, f"key-{number}")) for number in range(60)]
    site.tracker.end(1)
    final = site.tracker.counts
    for now in range(30):
        site.tick(now)
        assert not site.tracker.reward_id(ids[now], 1) and not site.tracker.reward_key("key-1", 1)
        chosen = site.choose(now, f"key-{now}")
        assert (chosen.pick.arm, chosen.pick.counted) == (1, False)
        ids.append(site.tracker.id_of(chosen))
        if now % 7 == 0:
            site.restart(now)
    assert site.tracker.counts == final and site.tracker.pending == 60
    assert len(set(ids)) == len(ids)
    assert sum(len(body) for _, body in site.disk.rows.scan(b"", b"\xff")) < 1_000


def test_experiments_share_a_journal_and_only_the_touched_one_writes(frequent_snapshots):
    first = Site(number=0)
    second = Site(number=1, disk=first.disk)
    for number in range(100):
        first.choose(0, str(number))
        if number % 2:
            second.choose(0, str(number))
    assert not first.tracker.has_changes and not second.tracker.has_changes
    assert (first.restart(0).pending, second.restart(0).pending) == (100, 50)
    assert first.tracker.reward_key("2", 1)
    with pytest.raises(UnknownChoiceError):
        second.tracker.reward_key("2", 1)


@pytest.mark.parametrize("seed", range(6))
def test_a_site_that_crashes_answers_as_one_that_has_all_in_memory(seed, frequent_snapshots):
    class InTurn(Dice):
        renews_windows = False

        def pick(self, serial, room):
            self._random.seed(serial)
            return super().pick(serial, room)

    options = {"window_seconds": 40, "sticky_seconds": 90, "default_reward": 0, "keeps_log": True}
    site, model = Site(InTurn, **options), ChoiceTracker(InTurn, Scale(), **options)
    draw, now, logs = random.Random(seed), 0.0, ([], [])

    def step(tracker, lines, kind, number):
        if kind == "choose":
            return tracker.choose(now, str(number) if number % 3 else None).serial
        if kind == "reward":
            with suppress(InputError):
                return tracker.reward(max(0, tracker.serial - 1 - number % 60), number % 5 / 3)
        elif kind == "tick":
            while tracker.expire(now):
                pass
        elif kind == "log":
            while tracker.outbox:
                items = tracker.outbox.peek()
                lines += [(each.chosen.serial, each.value, each.outcome) for each in items]
                tracker.mark_written(len(items), "file", 0)
        elif kind == "give up":
            tracker.give_up()
            step(tracker, lines, "tick", 0)
        return None

    kinds = ["choose", "reward", "tick", "log", "give up"]
    for kind in [*draw.choices(kinds, [50, 25, 20, 1, 0.2], k=1_000), "log"]:
        number = draw.randrange(200)
        now += draw.random() * (kind == "tick") * 3
        assert step(site.tracker, logs[0], kind, number) == step(model, logs[1], kind, number)
        site.store()
        if kind == "choose" and draw.random() < 0.1:
            site.restart(now)
        assert (site.tracker.counts, site.tracker.pending) == (model.counts, model.pending)
    assert site.tracker.sampler.settled == model.sampler.settled
    assert logs[0] == logs[1] and len(logs[0]) == model.serial - model.pending > 200


def test_waiting_choices_and_keys_take_disk_and_not_memory_and_give_it_back(tmp_path):
    class Forgetful(Dice):
        def on_settled(self, *details):
            pass

    def start(journal):
        options = {"window_seconds": 100, "sticky_seconds": 200, "journalled": True}
        tracker = ChoiceTracker(Forgetful, Scale(), **options)
        tracker.restore(journal.stored, 0)
        return tracker

    def store():
        tracker.add_changes(changes := Changes())
        journal.save(changes)

    def choose(numbers):
        for number in numbers:
            tracker.choose(0, f"visitor-{number:0248}")
            if number % 100 == 0:
                store()
        store()

    with closing(Journal(tmp_path, "agent")) as journal:
        tracker = start(journal)
        choose(range(10_000))
    full = journal.path.stat().st_size
    with closing(Journal(tmp_path, "agent")) as journal:
        tracemalloc.start()
        tracker = start(journal)
        memory = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (tracker.pending, tracker.keys) == (10_000, 10_000)
        assert memory < 1_000_000 and full > 4_000_000
        assert tracker.reward_key(f"visitor-{7:0248}", 1)
        while tracker.pending or tracker.keys:
            tracker.expire(1_000)
            store()
        while journal.is_untidy:
            journal.tidy()
    assert journal.path.stat().st_size < full * 0.7
