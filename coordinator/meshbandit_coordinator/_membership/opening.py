"""Resumes the run in a coordinator's journal, or begins a new one."""

from meshbandit._base import InputError
from meshbandit._storage import Stored, resuming
from meshbandit_coordinator._membership import format1
from meshbandit_coordinator._membership.configs import (
    as_begun,
    fingerprint,
    first_experiment,
    require_same_settings,
)
from meshbandit_coordinator._membership.records import MeshRecord, Records, SiteRecord
from meshbandit_coordinator._scenario import Problem


@resuming()
def open_records(stored: Stored, problem: Problem, new_run: str, now: float) -> Records:
    """``new_run`` is the id of the run, if the journal holds none."""
    records = Records.read(stored)
    stored_mark = records.mesh.fingerprint if records.mesh else format1.fingerprint_in(stored)
    if stored_mark is not None and records.mesh is None:
        problem = format1.with_its_defaults(problem)
    problem = as_begun(problem, records.experiments)
    if records.experiments and records.experiments[0].settings is None and problem.arms:
        require_same_settings(problem, records.experiments[0].config)
    mark = fingerprint(problem)
    if stored_mark not in (None, mark):
        raise InputError(
            f"--state {problem.scenario.state} holds an unfinished run of another scenario. Resume"
            " it with the settings and files that it began with, or name an empty folder"
        )
    if stored_mark is None:
        records.mesh = MeshRecord(new_run, mark, now, [SiteRecord(name) for name in problem.sites])
        records.experiments = [first_experiment(problem, now)] if problem.arms else []
        records.save_all()
    elif records.mesh is None:
        format1.upgrade(stored, problem, records)
    return records
