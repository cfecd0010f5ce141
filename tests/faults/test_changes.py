"""Seeded schedules of faults and changes pass, and they fail when a bug is planted."""

import os
from collections import Counter

import pytest

from faults.changes import run_schedule
from faults.commands import remove_site, retire_arm
from meshbandit._policies.split.live.handover import Handovers
from meshbandit._policies.split.live.sampler import PeriodSampler
from meshbandit._serving import ChoiceTracker
from meshbandit._site.core import SiteClock
from meshbandit._site.core.experiment import Experiment
from meshbandit_coordinator._session import Session
from meshbandit_coordinator._session.sites import SiteChanges

SCHEDULES = 100 if os.environ.get("CI") else 16


def test_schedules_keep_every_invariant_and_the_mesh_moves_again():
    totals = Counter()
    for seed in range(SCHEDULES):
        try:
            totals += run_schedule(seed)
        except Exception as error:
            error.add_note(f"replay with: make faults ARGS='1 {seed} --only changes'")
            raise
    for kind in (
        *(f"commands {name}" for name in ("AddArm", "RetireArm", "AddSite", "RemoveSite")),
        *("kills of the coordinator in a command", "roots cut off", "new epochs", "certificates"),
        *("wrong clocks", "events repeated", "visitors audited on a further metric"),
        *(
            "commands ChangeRollout",
            "visitors held out",
            "returns with a ticket",
            "events sent home",
        ),
        *("verdicts replayed across a change of arms", "results that name a lacking site"),
    ):
        assert totals[kind], f"the schedules have no {kind}"


def test_a_seed_replays_its_schedule():
    assert run_schedule(1) == run_schedule(1)


def goes_on_serving_retired_arms(monkeypatch):
    real = ChoiceTracker.set_arms
    monkeypatch.setattr(ChoiceTracker, "set_arms", lambda self, arms, retired: real(self, arms))


def counts_under_shares_that_it_cannot_follow(monkeypatch):
    real = PeriodSampler._prepare

    def prepare(self):
        real(self)
        self.is_counting = self.current is not None

    monkeypatch.setattr(PeriodSampler, "_prepare", prepare)


def reports_what_it_inherits_twice(monkeypatch):
    real = Handovers.totals
    monkeypatch.setattr(
        Handovers, "totals", lambda self, at, sites, metric: real(self, at, sites * 2, metric)
    )


def takes_rewards_after_its_last_report(monkeypatch):
    real = Experiment.close

    def close(self):
        tracker, self.tracker = self.tracker, None
        real(self)
        self.tracker = tracker

    monkeypatch.setattr(Experiment, "close", close)


def believes_the_time_of_day(monkeypatch):
    monkeypatch.setattr(SiteClock, "read", lambda self, steady, time_of_day: time_of_day)


def names_no_lacking_site(monkeypatch):
    monkeypatch.setattr(Session, "lacking", lambda self, experiment, answered: {})


def never_takes_a_site_back(monkeypatch):
    monkeypatch.setattr(SiteChanges, "hear_from", lambda *arguments: None)


@pytest.mark.parametrize(
    ("plant", "command", "symptom"),
    [
        (goes_on_serving_retired_arms, retire_arm, "a retired arm was served"),
        (counts_under_shares_that_it_cannot_follow, retire_arm, "under the wrong shares"),
        (reports_what_it_inherits_twice, remove_site, "counted twice"),
        (takes_rewards_after_its_last_report, remove_site, "are missing|in silence"),
        (names_no_lacking_site, remove_site, "are missing|in silence|do not add up"),
        (believes_the_time_of_day, retire_arm, "more time than passed|no progress"),
        (never_takes_a_site_back, retire_arm, "no progress"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, command, symptom):
    """With only the one command that matters, which saves time."""
    monkeypatch.setattr("faults.changes.CHANGES", [command])
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=symptom):
        for seed in range(100):
            run_schedule(seed)
