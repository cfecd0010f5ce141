"""Turns the agents' reports into a run's summary and tables. Regret is computed only here."""

from itertools import zip_longest
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import listing
from meshbandit._mesh.messages import Estimates, MessageCounts, Report
from meshbandit._results import add_counts, alarm_facts, answer, count_facts, held, reward_alarms
from meshbandit._site.runtime import find_policy
from meshbandit._stats import Floats
from meshbandit_coordinator._membership import Experiment, Outcome, graph_facts
from meshbandit_coordinator._results.folder import (
    ELIMINATION_COLUMNS,
    FORMAT,
    REGRET_COLUMNS,
    Sheet,
    as_text,
)
from meshbandit_coordinator._results.logs import log_facts
from meshbandit_coordinator._results.privacy import private_facts
from meshbandit_coordinator._results.requests import request_facts, request_warnings
from meshbandit_coordinator._scenario import Problem


def summarise(
    experiment: Experiment, outcome: Outcome | None, lacking: dict[str, str], now: float
) -> tuple[dict[str, Any], list[Sheet]]:
    """``lacking`` names the sites whose counts may be incomplete, and says why."""
    problem, record, config = experiment.problem, experiment.record, experiment.config
    label, policy = problem.only_policy()
    sites, arms, epochs = problem.sites, problem.arms, record.epochs
    reports = dict(sorted(experiment.reports.items()))
    every_report = [*reports.items(), *((n, each) for n, each in record.former_reports if each)]
    newest = experiment.newest_reports()
    view, view_warnings = _estimates(experiment)
    has_regret = problem.table is not None and problem.draw != "whole"  # That chooses no arm.
    curves = {site: _regret(experiment, each) for site, each in reports.items() if has_regret}
    by_site = [(sites[site], each.rewards) for site, each in every_report if each.rewards]
    counts = add_counts((each for _, each in by_site), len(arms)) if by_site else None
    by_traffic = find_policy(policy).takes_weights
    alarms = reward_alarms(config, by_site, view, weighs_by_traffic=by_traffic)
    bound = newest[0].error_bound if newest else None
    about_log, log_warnings = log_facts(experiment, view)
    served = record.chosen_arm if outcome else None
    until = record.late.ended_at if record.late else now
    privacy, privacy_warnings = private_facts(experiment)
    summary = {
        "format": FORMAT,
        "status": outcome.status if outcome else "running",
        "reason": outcome.reason if outcome else None,
        "policy": label,
        "experiment": config.name,
        "agents": len(sites),
        "horizon": problem.horizon,
        **answer(view, arms, problem.scale, config.weights, config.retired),
        "held": held(view, policy, arms, sites, problem.strata),
        **request_facts(experiment, view),
        "retired": [arms[arm] for arm in config.retired],
        "serving": None if served is None else arms[served],
        "error_bound": None if bound is None else min(1.0, epochs[-1].earlier_error + bound),
        **about_log,
        "tolerance": policy.tolerance * problem.scale.width,
        "graph": graph_facts(problem, policy, experiment.graph),
        **privacy,
        "regret": regret_facts(np.array([list(each.values())[-1] for each in curves.values()])),
        "communication": _communication([report for _, report in every_report]),
        "pulls": _pulls(problem, every_report),
        **count_facts(counts, arms),
        "alarms": alarm_facts(alarms),
        "warnings": [alarm.text for alarm in alarms]
        + _warnings(problem, view, lacking)
        + log_warnings
        + view_warnings
        + privacy_warnings
        + request_warnings(experiment),
        "incomplete_sites": lacking,
        "epochs": [
            {
                "epoch": epoch.number,
                "start_slot": epoch.start_slot,
                "sites": [sites[site] for site in epoch.members],
                "cuts": [[sites[a], sites[b]] for a, b in epoch.cuts],
                "reason": epoch.reason,
                "error_bound": bound if epoch is epochs[-1] else epoch.error_bound,
            }
            for epoch in epochs
        ],
        "seconds": {
            "total": round(max(0.0, until - record.started_at), 3),
            "learning": _learning_seconds(experiment.current_reports()),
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


def _estimates(experiment: Experiment) -> tuple[Estimates | None, list[str]]:
    """A live policy that has just started over has no estimate yet, so the last one is given."""
    estimates, earlier = experiment.estimates(), experiment.record.earlier_estimates
    if estimates is not None or earlier is None or experiment.config.horizon is not None:
        return estimates, []
    epoch, estimates = earlier
    warning = (
        f"these estimates are from epoch {epoch}, which had other sites or links. The policy has"
        " started over since, and has no new estimate or certificate yet"
    )
    return msgspec.structs.replace(estimates, decided_at=None), [warning]


def _warnings(problem: Problem, view: Estimates | None, lacking: dict[str, str]) -> list[str]:
    policy = problem.only_policy()[1]
    warnings = list(problem.caveats)
    if lacking and problem.table is None:
        causes = listing(f"{site} ({why})" for site, why in lacking.items())
        warnings.append(f"the counts may lack choices and rewards of {causes}")
    return warnings + find_policy(policy).caveats(policy, view, problem.horizon)


def _regret(experiment: Experiment, report: Report) -> dict[int, float]:
    """Pseudo-regret by slot. Each epoch's pulls are held against the means of its own sites."""
    problem, epochs = experiment.problem, experiment.record.epochs
    assert problem.table is not None
    means = np.array([problem.weights.mean(problem.table.means, each.members) for each in epochs])
    gaps = (means.max(axis=1, keepdims=True) - means) * problem.scale.width
    pulls = np.array([mark.pulls for mark in report.marks])
    steps = np.diff(pulls, axis=0, prepend=0) * gaps[[mark.epoch for mark in report.marks]]
    slots = [sum(mark.pulls) if mark.slot is None else mark.slot for mark in report.marks]
    return dict(zip(slots, steps.sum(axis=1).cumsum().tolist(), strict=True))


def _pulls(problem: Problem, reports: list[tuple[int, Report]]) -> dict[str, dict[str, int]]:
    """By site and arm. A site has several reports if its agent was replaced."""
    pulls: dict[str, dict[str, int]] = {name: {} for name in problem.sites}
    for site, report in reports:
        is_live = report.rewards is not None and problem.horizon is None
        served = report.rewards.served if report.rewards and is_live else report.served
        counts = served or report.marks[-1].pulls
        own = pulls[problem.sites[site]]
        for arm, count in zip_longest(problem.arms, counts, fillvalue=0):
            own[str(arm)] = own.get(str(arm), 0) + count
    return pulls


def _communication(reports: list[Report]) -> dict[str, int]:
    traffic = [msgspec.structs.asdict(report.traffic) for report in reports]
    totals = {name: sum(each[name] for each in traffic) for name in MessageCounts.__struct_fields__}
    return totals | {"rounds": max((report.traffic.rounds for report in reports), default=0)}


def _learning_seconds(reports: list[Report]) -> float | None:
    linked = [report.linked_at for report in reports if report.linked_at]
    exchanged = [report.exchanged_at for report in reports if report.exchanged_at]
    return round(max(0.0, max(exchanged) - max(linked)), 4) if linked and exchanged else None
