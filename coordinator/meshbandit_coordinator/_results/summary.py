"""Turns the agents' reports into a run's summary and tables. Regret is computed only here."""

import dataclasses
from itertools import zip_longest
from typing import Any

import msgspec
import numpy as np

from meshbandit._base import listing
from meshbandit._mesh.messages import Estimates, MessageCounts, Report
from meshbandit._results import Learned, Setup, add_counts, answer_of, as_json, counts_of
from meshbandit._results.alarms import arms_by_kind, reward_alarms
from meshbandit._site.plugins import find_policy
from meshbandit._stats import Floats
from meshbandit_coordinator._membership import MeshExperiment, Outcome, graph_facts
from meshbandit_coordinator._results.folder import (
    ELIMINATION_COLUMNS,
    REGRET_COLUMNS,
    CsvFile,
    as_text,
)
from meshbandit_coordinator._results.logs import basis_of_run
from meshbandit_coordinator._results.privacy import privacy_of
from meshbandit_coordinator._results.requests import (
    coverage_of,
    every_report,
    findings_of,
    request_warnings,
)
from meshbandit_coordinator._scenario import Problem
from meshbandit_coordinator._summaries import (
    EpochSummary,
    GraphMeasures,
    MeshRun,
    Number,
    Regrets,
    Result,
    Summary,
)


def summarise(
    experiment: MeshExperiment, outcome: Outcome | None, lacking: dict[str, str], now: float
) -> tuple[dict[str, Any], list[CsvFile]]:
    """A ``Summary`` as JSON data, and the CSV files.

    ``lacking`` names the sites whose counts may be incomplete, and says why.
    """
    problem, record, config = experiment.problem, experiment.record, experiment.config
    label, policy = problem.only_policy()
    setup = dataclasses.replace(
        setup_of(problem, label),
        weights=config.weights,
        retired=config.retired,
        serving=record.chosen_arm if outcome else None,
        serving_instead=config.serve_instead,
        exposure=config.exposure,
        layer=config.layer,
        is_paused=config.rollout.is_paused and outcome is None,
    )
    reports, current = every_report(experiment), experiment.current_reports()
    (view, view_warnings), findings = _estimates(experiment), findings_of(experiment)
    bound = next((each.error_bound for each in experiment.newest_reports()), None)
    total_bound = None if bound is None else min(1.0, record.epochs[-1].earlier_error + bound)
    answer = answer_of(
        setup,
        Learned.of(view, findings, total_bound, [each.slot for each in current]),
        {setup.sites[site]: each.site_findings for site, each in reports},
    )
    basis, log_warnings = basis_of_run(experiment, view, findings)
    privacy, privacy_warnings = privacy_of(experiment)
    by_site = [(setup.sites[site], each.rewards) for site, each in reports if each.rewards]
    counts = add_counts((each for _, each in by_site), len(setup.arms)) if by_site else None
    for events in counts.events.values() if counts and outcome else ():
        events.late += max(events.sent - events.received, 0)  # They will never get home now.
    alarms = reward_alarms(
        config, by_site, view, weighs_by_traffic=find_policy(policy).can.weigh_sites
    )
    curves = {
        site: _regret(experiment, report)
        for site, report in sorted(experiment.reports.items())
        if problem.table is not None and basis.is_sequential
    }
    result = Result(
        policy=label,
        agents=len(setup.sites),
        answer=answer,
        basis=basis,
        graph=msgspec.convert(graph_facts(problem, policy, experiment.graph), GraphMeasures),
        regret=regrets_of(np.array([[*each.values()][-1] for each in curves.values()]))
        if curves
        else None,
        communication=_communication([report for _, report in reports]),
        pulls=_pulls(problem, reports),
        coverage=coverage_of(experiment, setup, findings) if findings else None,
        run=MeshRun(
            epochs=_epochs(experiment, bound),
            experiment=config.name,
            counts=counts_of(counts, setup.arms),
            alarms=arms_by_kind(alarms),
            incomplete_sites=lacking,
            private=privacy,
        ),
    )
    until = record.late.ended_at if record.late else now
    summary = Summary(
        status=outcome.status if outcome else "running",
        reason=outcome.reason if outcome else None,
        of_run=result,
        warnings=[
            *(alarm.text for alarm in alarms),
            *_warnings(problem, view, lacking),
            *log_warnings,
            *view_warnings,
            *privacy_warnings,
            *request_warnings(experiment),
        ],
        seconds={
            "total": round(max(0.0, until - record.started_at), 3),
            "learning": _learning_seconds(current),
        },
    )
    return as_json(summary), _sheets(setup, answer.eliminated, curves)


def setup_of(problem: Problem, label: str) -> Setup:
    """For one of a problem's policies."""
    return Setup(
        label=label,
        policy=problem.policies[label],
        arms=problem.arms,
        sites=problem.sites,
        scale=problem.scale,
        weights=problem.weights.name,
        strata=problem.strata,
        launch=problem.launch,
        is_logged=problem.is_logged or problem.counts_whole(problem.policies[label]),
    )


def regrets_of(individual: Floats) -> Regrets:
    """From each site's own. Group regret is their sum, equation (2)."""
    figures = individual.mean(), individual.max(), individual.sum()
    return Regrets(*(round(float(each), 6) for each in figures))


def _sheets(
    setup: Setup, eliminated: dict[str, int], curves: dict[int, dict[int, float]]
) -> list[CsvFile]:
    policy = as_text(setup.label)
    regret = [
        (policy, 0, slot, as_text(setup.sites[site]), round(value, 6))
        for site, curve in curves.items()
        for slot, value in curve.items()
    ]
    eliminations = [(policy, 0, as_text(arm), slot) for arm, slot in eliminated.items()]
    return [
        CsvFile("regret.csv", REGRET_COLUMNS, regret),
        CsvFile("eliminations.csv", ELIMINATION_COLUMNS, eliminations),
    ]


def _epochs(experiment: MeshExperiment, last_bound: float | None) -> list[EpochSummary]:
    sites, epochs = experiment.problem.sites, experiment.record.epochs
    return [
        EpochSummary(
            epoch=epoch.number,
            start_slot=epoch.start_slot,
            sites=[sites[site] for site in epoch.members],
            cuts=[[sites[a], sites[b]] for a, b in epoch.cuts],
            reason=epoch.reason,
            error_bound=last_bound if epoch is epochs[-1] else epoch.error_bound,
        )
        for epoch in epochs
    ]


def _estimates(experiment: MeshExperiment) -> tuple[Estimates | None, list[str]]:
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
    return warnings + find_policy(policy).claims.caveats(policy, view, problem.horizon)


def _regret(experiment: MeshExperiment, report: Report) -> dict[int, float]:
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
    """By site and arm."""
    pulls: dict[str, dict[str, int]] = {name: {} for name in problem.sites}
    for site, report in reports:
        is_live = report.rewards is not None and problem.horizon is None
        served = report.rewards.served if report.rewards and is_live else report.served
        counts = served or report.marks[-1].pulls
        own = pulls[problem.sites[site]]
        for arm, count in zip_longest(problem.arms, counts, fillvalue=0):
            own[str(arm)] = own.get(str(arm), 0) + count
    return pulls


def _communication(reports: list[Report]) -> dict[str, Number]:
    traffic = [msgspec.structs.asdict(report.traffic) for report in reports]
    totals = {name: sum(each[name] for each in traffic) for name in MessageCounts.__struct_fields__}
    return totals | {"rounds": max((report.traffic.rounds for report in reports), default=0)}


def _learning_seconds(reports: list[Report]) -> float | None:
    linked = [report.linked_at for report in reports if report.linked_at]
    exchanged = [report.exchanged_at for report in reports if report.exchanged_at]
    return round(max(0.0, max(exchanged) - max(linked)), 4) if linked and exchanged else None
