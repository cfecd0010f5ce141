"""Reads a coordinator's journal of format 1, which holds a run with a single experiment."""

from dataclasses import replace

from msgspec import Struct, structs

from meshbandit._mesh.messages import Contact, Report
from meshbandit._storage import Stored, read_part
from meshbandit_coordinator._membership.configs import first_experiment
from meshbandit_coordinator._membership.records import (
    AgentRecord,
    Edge,
    Epoch,
    MeshRecord,
    Outcome,
    Records,
    SiteRecord,
)
from meshbandit_coordinator._scenario import Problem, with_other_defaults


class _Epoch(Struct):
    number: int
    members: list[int]
    cuts: list[Edge]
    start_slot: int
    reason: str | None
    earlier_bounds: list[float]


class _Run(Struct):
    run: str
    fingerprint: bytes
    started_at: float
    folder: str
    epochs: list[_Epoch]
    outcome: Outcome | None


class _Seat(Struct):
    identity: bytes
    contact: Contact
    site: int
    report: Report | None
    gone: str | None


def fingerprint_in(stored: Stored) -> bytes | None:
    return read_part(stored, "run", _Run).fingerprint if "run" in stored.parts else None


def with_its_defaults(problem: Problem) -> Problem:
    """Such a journal holds no settings. Those that are not given had the defaults of format 1."""
    scenario = structs.replace(problem.scenario, format=1)
    return with_other_defaults(replace(problem, scenario=scenario))


def upgrade(stored: Stored, problem: Problem, records: Records) -> None:
    """Fill in the records, so that the next write replaces the old parts."""
    run = read_part(stored, "run", _Run)
    sites = [SiteRecord(name) for name in problem.sites]
    for epoch in reversed(run.epochs):  # So that the first epoch without a site gives the reason.
        for site in set(range(len(sites))) - set(epoch.members):
            sites[site].membership, sites[site].reason = "evicted", epoch.reason
    records.mesh = MeshRecord(
        run.run,
        run.fingerprint,
        run.started_at,
        sites,
        run.folder,
        revision=len(run.epochs) + 1,  # Agents take an epoch of format 1 for a revision.
        has_started=bool(run.epochs),
        cuts=run.epochs[-1].cuts if run.epochs else [],
        outcome=run.outcome,
    )
    experiment = first_experiment(problem, run.started_at)
    bounds = [*run.epochs[-1].earlier_bounds, None] if run.epochs else []
    experiment.epochs = [
        Epoch(
            each.number,
            each.members,
            each.cuts,
            start_slot=each.start_slot,
            reason=each.reason,
            earlier_error=sum(each.earlier_bounds),
            error_bound=bound,
        )
        for each, bound in zip(run.epochs, bounds, strict=True)
    ]
    records.experiments = [experiment]
    records.unsaved["run"] = None
    for name in (name for name in stored.parts if name.startswith("seat ")):
        seat = read_part(stored, name, _Seat)
        records.agents.append(AgentRecord(seat.identity, seat.contact, seat.site, gone=seat.gone))
        records.unsaved[name] = None
        if seat.report is not None:
            records.reports.setdefault(0, {})[seat.site] = seat.report
            records.save_report(0, seat.site, seat.report)
    records.save_all()
