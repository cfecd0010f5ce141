"""What a run's summary says about its rewards: whether they speak for the world, or ran out."""

from typing import Any

import numpy as np

from meshbandit._mesh.messages import Estimates
from meshbandit._serving import is_once
from meshbandit_coordinator._membership import Experiment
from meshbandit_coordinator._scenario import (
    LogSize,
    certificate_about,
    ran_out_in_words,
)


def log_facts(experiment: Experiment, view: Estimates | None) -> tuple[dict[str, Any], list[str]]:
    """The summary's fields, and its warnings."""
    problem, reports = experiment.problem, experiment.reports
    tolerance = problem.only_policy()[1].tolerance
    # An agent that neither measures nor serves choices has no counts of rewards.
    has_files = not problem.scenario.live and any(each.rewards is None for each in reports.values())
    about = certificate_about(problem, has_files_at_sites=has_files)
    facts: dict[str, Any] = {
        "certificate_about": about,
        "ran_out": False if is_once(problem.draw) else None,
        "more_rows_needed": None,
        "counted_whole": problem.draw == "whole",
        "sizes_differ": False,
    }
    log = LogSize.of(problem) or _log_at_the_sites(experiment, view)
    if about == "table":
        return facts, log.doubts(tolerance) if log else []
    causes = [
        f" of rewards for {problem.arms[each.ran_out]} at {problem.sites[site]}"
        for site, each in sorted(reports.items())
        if each.ran_out is not None
    ]
    findings = next((each.findings for each in experiment.newest_reports()), None)
    facts["sizes_differ"] = bool(findings and findings.sizes_differ)
    is_whole = problem.draw == "whole" and view is not None
    if not (causes or is_whole) or (view is not None and view.decided_at is not None):
        return facts, []
    more_rows = log.more_rows_needed(view, findings, tolerance, is_whole=is_whole) if log else None
    facts |= {"ran_out": True, "more_rows_needed": more_rows}
    return facts, [ran_out_in_words(next(iter(causes), None), more_rows)]


def _log_at_the_sites(experiment: Experiment, view: Estimates | None) -> LogSize | None:
    """Agents report only how many rows they hold, so the run's estimates stand for the means."""
    problem, paces = experiment.problem, experiment.problem.weights.paces
    sizes = {site: each.logged for site, each in experiment.reports.items() if each.logged}
    if not sizes or view is None:
        return None
    means = np.array([mean or 0.0 for mean in view.means]).clip(0, 1)
    own_paces = None if paces is None or not paces[[*sizes]].any() else paces[[*sizes]]
    return LogSize(problem.arms, means, np.array([*sizes.values()]), None, own_paces)
