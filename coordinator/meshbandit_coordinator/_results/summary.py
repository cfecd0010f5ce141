"""Turns the agents' reports into a run's summary and tables. Regret is computed only here."""

from typing import Any

import msgspec
import numpy as np

from meshbandit._learning import add_counts, answer, bias_warnings, combine, counts_by_arm
from meshbandit._numerics import Floats
from meshbandit._protocol import Estimates, MessageCounts, Report, RewardCounts
from meshbandit._runtime import find_policy
from meshbandit_coordinator._membership import Session, epoch_graph, graph_facts
from meshbandit_coordinator._results.folder import (
    ELIMINATION_COLUMNS,
    FORMAT,
    REGRET_COLUMNS,
    Sheet,
    as_text,
)
from meshbandit_coordinator._scenario import Problem


def summarise(session: Session, now: float) -> tuple[dict[str, Any], list[Sheet]]:
    problem, record, outcome = session.problem, session.record, session.outcome
    label, policy = problem.only_policy()
    sites, arms, epochs = problem.sites, problem.arms, record.epochs
    seats = sorted(session.roster.by_site.items())
    reports = {site: seat.report for site, seat in seats if seat.report is not None}
    current = [report for report in reports.values() if report.epoch == len(epochs) - 1]
    steps = max((report.steps for report in current), default=0)
    view = combine([each.view for each in current if each.steps == steps and each.view])
    curves = {site: _regret(session, report) for site, report in reports.items() if problem.table}
    counts = _reward_counts(problem, reports)
    graph = epoch_graph(problem, session.epoch) if epochs else problem.graph
    bounds = _error_bounds(session, current)
    summary = {
        "format": FORMAT,
        "status": outcome.status if outcome else "running",
        "reason": outcome.reason if outcome else None,
        "policy": label,
        "agents": len(sites),
        "horizon": problem.horizon,
        **answer(view, arms, problem.scale),
        "error_bound": min(1.0, sum(bounds)) if bounds else None,
        "tolerance": policy.tolerance * problem.scale.width,
        "range": [problem.scale.low, problem.scale.high],
        "minimize": problem.scale.minimize,
        "graph": graph_facts(problem, policy, graph),
        "regret": regret_facts(np.array([list(each.values())[-1] for each in curves.values()])),
        "communication": _communication(list(reports.values())),
        "pulls": {
            name: dict(zip(arms, _pulls(problem, reports[site]), strict=True))
            if site in reports
            else {}
            for site, name in enumerate(sites)
        },
        "rewards": counts_by_arm(counts, arms) if counts else None,
        "warnings": _warnings(session, view, counts),
        "epochs": [
            {
                "epoch": epoch.number,
                "start_slot": epoch.start_slot,
                "sites": [sites[site] for site in epoch.members],
                "cuts": [[sites[a], sites[b]] for a, b in epoch.cuts],
                "reason": epoch.reason,
                "error_bound": bounds[epoch.number] if bounds else None,
            }
            for epoch in epochs
        ],
        "seconds": {
            "total": round(now - record.started_at, 3),
            "learning": _learning_seconds(current),
        },
    }
    name = as_text(label)
    regret = [
        (name, 0, slot, as_text(sites[site]), round(value, 6))
        for site, curve in curves.items()
        for slot, value in curve.items()
    ]
    eliminations = [(name, 0, as_text(arm), slot) for arm, slot in summary["eliminated"].items()]
    return summary, [
        Sheet("regret.csv", REGRET_COLUMNS, regret),
        Sheet("eliminations.csv", ELIMINATION_COLUMNS, eliminations),
    ]


def regret_facts(individual: Floats) -> dict[str, float] | None:
    """Group regret is the sum of the individual ones, equation (2)."""
    if not len(individual):
        return None
    facts = {
        "individual_mean": individual.mean(),
        "individual_max": individual.max(),
        "group": individual.sum(),
    }
    return {name: round(float(value), 6) for name, value in facts.items()}


def _warnings(session: Session, view: Estimates | None, counts: RewardCounts | None) -> list[str]:
    problem, policy = session.problem, session.terms.policy
    warnings = problem.caveats + (bias_warnings(counts, view, problem.arms) if counts else [])
    return warnings + find_policy(policy).caveats(policy, view, problem.horizon)


def _regret(session: Session, report: Report) -> dict[int, float]:
    """Pseudo-regret by slot. Each epoch's pulls are held against the means of its own sites."""
    problem = session.problem
    assert problem.table is not None
    means = np.array(
        [problem.table.means[epoch.members].mean(axis=0) for epoch in session.record.epochs]
    )
    gaps = (means.max(axis=1, keepdims=True) - means) * problem.scale.width
    pulls = np.array([mark.pulls for mark in report.marks])
    steps = np.diff(pulls, axis=0, prepend=0) * gaps[[mark.epoch for mark in report.marks]]
    return dict(zip(pulls.sum(axis=1).tolist(), steps.sum(axis=1).cumsum().tolist(), strict=True))


def _pulls(problem: Problem, report: Report) -> list[int]:
    return (
        report.rewards.served
        if report.rewards and problem.horizon is None
        else report.marks[-1].pulls
    )


def _reward_counts(problem: Problem, reports: dict[int, Report]) -> RewardCounts | None:
    counts = [report.rewards for report in reports.values() if report.rewards]
    return add_counts(counts) if counts else None


def _error_bounds(session: Session, current: list[Report]) -> list[float]:
    """Each epoch's. The run's is their sum, as any of them might have been the last."""
    bound = current[0].error_bound if current else None
    return [] if bound is None else [*session.epoch.earlier_bounds, bound]


def _communication(reports: list[Report]) -> dict[str, int]:
    traffic = [msgspec.structs.asdict(report.traffic) for report in reports]
    totals = {name: sum(each[name] for each in traffic) for name in MessageCounts.__struct_fields__}
    return totals | {"rounds": max((report.traffic.rounds for report in reports), default=0)}


def _learning_seconds(reports: list[Report]) -> float | None:
    linked = [report.linked_at for report in reports if report.linked_at]
    exchanged = [report.exchanged_at for report in reports if report.exchanged_at]
    return round(max(0.0, max(exchanged) - max(linked)), 4) if linked and exchanged else None
