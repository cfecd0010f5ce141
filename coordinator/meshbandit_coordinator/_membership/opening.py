"""Resumes the run in a coordinator's journal, or begins a new one."""

import msgspec

from meshbandit._base import MeshbanditError
from meshbandit._config import DEFAULT_EXPERIMENT
from meshbandit._storage import Stored, resuming
from meshbandit._storage.migrations import lacks_scenario, with_scenario
from meshbandit_coordinator._membership.configs import experiment_config, first_experiment
from meshbandit_coordinator._membership.fingerprints import (
    fingerprint,
    has_fingerprint,
    with_earlier_defaults,
)
from meshbandit_coordinator._membership.records import MemberRecord, MeshRecord, Records
from meshbandit_coordinator._membership.resuming import (
    another_scenario,
    as_begun,
    require_same_settings,
)
from meshbandit_coordinator._scenario import Problem


@resuming()
def open_records(stored: Stored, problem: Problem, new_run: str, now: float) -> Records:
    """``new_run`` is this process's own id, and that of the run if the journal holds none."""
    records = _completed(stored, problem) if lacks_scenario(stored.parts) else Records.read(stored)
    records.author = new_run
    if records.mesh is None:
        sites = [MemberRecord(name) for name in problem.sites]
        records.mesh = MeshRecord(new_run, fingerprint(problem), now, sites)
        records.experiments = [first_experiment(problem, now)] if problem.arms else []
        records.save_all()
        return records
    problem = as_begun(problem, records)
    if records.experiments and records.experiments[0].settings is None and problem.arms:
        require_same_settings(problem, records.experiments[0].config)
    if not has_fingerprint(problem, records.mesh.fingerprint):
        raise another_scenario(problem)
    records.mesh.fingerprint = fingerprint(problem)  # In place of an earlier release's.
    return records


def newer_records(backup: Stored, own: Records, problem: Problem, now: float) -> Records | None:
    """The records in an agent's backup, if they should take the place of the coordinator's own.

    A run that has not started gives way to any of the same scenario. Otherwise the backup must have
    a change that the coordinator lacks, and all of its changes that some agent is known to follow.
    """
    try:
        records = open_records(backup, problem, own.author, now)
    except MeshbanditError:
        return None
    mine, theirs = own.mesh, records.mesh
    assert mine is not None and theirs is not None
    if theirs.run in own.ended_runs or mine.ending is not None:
        return None
    if theirs.run != mine.run:
        return None if mine.has_started or own.is_adopted else records
    is_new = not mine.has_passed(theirs.revision_at(theirs.revision))
    return (
        records if is_new and theirs.has_passed(mine.revision_at(mine.followed_revision)) else None
    )


def _completed(stored: Stored, problem: Problem) -> Records:
    """The records of a journal whose migration needs the scenario. The next write stores them."""
    if not problem.arms:
        raise another_scenario(problem)
    problem = with_earlier_defaults(problem)
    config = msgspec.to_builtins(experiment_config(problem, 0, DEFAULT_EXPERIMENT))
    parts = with_scenario(stored.parts, problem.sites, config)
    records = Records.read(Stored(parts))
    records.unsaved = dict.fromkeys(stored.parts.keys() - parts.keys())
    records.save_all()
    return records
