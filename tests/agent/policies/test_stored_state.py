"""What the learners store depends on their schemas alone, and is all that they need."""

import shutil

import msgpack
import numpy as np
import pytest
from faults.schedules import finish
from samples import world_of
from samples.test_samples import learned, resumed
from support import ROOT

from meshbandit import RunError
from meshbandit._policies import describe_built_in
from meshbandit._policies.learning import Snapshot
from meshbandit._policies.lockstep import LockstepLearner, Policy
from meshbandit._policies.tally.learner import TallyLearner
from meshbandit._policies.tally.planner import Planner
from meshbandit._stats import Floats
from meshbandit._storage import Schema, dumps, read_schema

RUNS = ["tight", "tally", "gossip", "dis", "dpe2"]


def rename_attributes(monkeypatch):
    """Every attribute of the learners and policies is kept under another name from now on."""

    def set_renamed(self, name, value):
        vars(self)[f"renamed_{name}"] = value

    def get_renamed(self, name):
        try:
            return vars(self)[f"renamed_{name}"]
        except KeyError:
            raise AttributeError(name) from None

    for kind in (LockstepLearner, Policy, TallyLearner, Planner):
        monkeypatch.setattr(kind, "__setattr__", set_renamed, raising=False)
        monkeypatch.setattr(kind, "__getattr__", get_renamed, raising=False)


def run_and_record(name, monkeypatch, *, forgets):
    """A run's result and snapshots. One that forgets keeps only what each snapshot holds."""
    snapshots, last_seldom = [], {}

    def recording(take_snapshot):
        def snapshot(learner):
            often, seldom, _ = parts = take_snapshot(learner)
            seldom = last_seldom[learner] = seldom or last_seldom.get(learner)
            snapshots.append((often, seldom))
            if forgets:
                fresh = describe_built_in(learner.host.config.policy).learner(
                    learner.host, learner.source
                )
                fresh.finished, fresh.steps = learner.finished, learner.steps
                fresh.restore(Snapshot(often, seldom))
                learner.__dict__.clear()
                learner.__dict__.update(vars(fresh))
            return parts

        return snapshot

    with monkeypatch.context() as patch:
        for kind in (LockstepLearner, TallyLearner):
            patch.setattr(kind, "snapshot", recording(kind.snapshot))
        return learned(finish(world_of(name))), snapshots


@pytest.mark.parametrize("name", RUNS)
def test_renaming_attributes_changes_neither_what_is_stored_nor_a_resumed_result(name, monkeypatch):
    result, snapshots = run_and_record(name, monkeypatch, forgets=False)
    assert len(snapshots) > 20
    rename_attributes(monkeypatch)
    assert run_and_record(name, monkeypatch, forgets=True) == (result, snapshots)


@pytest.mark.parametrize("name", RUNS)
def test_nor_the_result_of_a_run_that_the_release_began(name, monkeypatch, tmp_path):
    rename_attributes(monkeypatch)
    world, expected = resumed(shutil.copytree(ROOT / "tests/samples/1", tmp_path / "1"), name)
    assert learned(finish(world)) == learned(expected)


class Sums(Schema):
    sums: Floats


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (dumps({}), "missing required field `sums`"),
        (dumps({"sums": np.ones(2), "totals": 1}), "unknown field `totals`"),
        (dumps({"sums": np.arange(2)}), "expected an array of float64, got int64"),
        (dumps({"sums": [1.0]}), "expected an array"),
        (msgpack.packb({"sums": 1})[:-1], "truncated"),
    ],
)
def test_state_that_does_not_fit_its_schema_is_refused_with_the_cause(stored, cause):
    with pytest.raises(RunError, match=cause):
        read_schema(stored, Sums)
