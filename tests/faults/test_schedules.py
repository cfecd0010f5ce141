"""Seeded schedules of faults pass, and they fail when a bug is planted."""

import os
from collections import Counter

import pytest

from faults.schedules import PROBLEMS, run_schedule, undisturbed
from meshbandit._mesh.links import Channel
from meshbandit._policies.learning import LearnerHost
from meshbandit._serving import ChoiceTracker, Replay
from meshbandit._storage import Stored
from meshbandit_coordinator._membership import Records

SCHEDULES = 3 * PROBLEMS if os.environ.get("CI") else PROBLEMS


def test_schedules_keep_every_invariant_and_end():
    totals = Counter()
    for seed in range(SCHEDULES):
        try:
            totals += run_schedule(seed)
        except Exception as error:
            error.add_note(f"replay with: make faults ARGS='1 {seed} --only fixed'")
            raise
    for kind in (
        "crashes",
        "partitions",
        "pauses",
        "duplicates",
        "new epochs",
        "lost sites",
        "cut links",
    ):
        assert totals[kind] >= 3, f"the schedules hardly exercise {kind}"


def test_a_seed_replays_its_schedule():
    assert [run_schedule(seed) for seed in range(5)] == [run_schedule(seed) for seed in range(5)]


def stores_only_whole_rounds(monkeypatch):
    real = LearnerHost.add_changes

    def add_changes(self, *changes):
        if self.learner.steps % 3 != 2:
            real(self, *changes)

    monkeypatch.setattr(LearnerHost, "add_changes", add_changes)


def forgets_its_samples(monkeypatch):
    monkeypatch.setattr(Replay, "seek", lambda self, position: None)


def never_resends(monkeypatch):
    monkeypatch.setattr(Channel, "tick", lambda self, now: None)


def takes_messages_in_any_order(monkeypatch):
    real = Channel.accept

    def accept(self, sequence, acknowledged, body):
        real(self, min(sequence, self.consumed + 1), acknowledged, body)

    monkeypatch.setattr(Channel, "accept", accept)


def acknowledges_unstored_reports(monkeypatch):
    monkeypatch.setattr(Records, "save_report", lambda *arguments: None)


def replays_no_last_event(monkeypatch):
    real = ChoiceTracker.restore

    def restore(self, stored, now):
        logs = {number: log[:-1] for number, log in stored.logs.items()}
        real(self, Stored(stored.parts, logs, stored.rows), now)

    monkeypatch.setattr(ChoiceTracker, "restore", restore)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (stores_only_whole_rounds, "before it.* was stored"),
        (forgets_its_samples, "lost or counted twice"),
        (never_resends, "no progress"),
        (takes_messages_in_any_order, "two different messages|differ|was refused"),
        (acknowledges_unstored_reports, "report was acknowledged before"),
        (replays_no_last_event, "was lost"),
    ],
)
def test_a_planted_bug_is_caught(plant, symptom):
    with pytest.raises(AssertionError, match=symptom):
        for seed in range(400):
            for mode in ("wait", "evict"):  # The references must come from the sound code.
                undisturbed(seed % PROBLEMS, mode)
            with pytest.MonkeyPatch.context() as monkeypatch:
                plant(monkeypatch)
                run_schedule(seed)
