"""What a result says about its rewards: whether they speak for the world, or ran out."""

import numpy as np
from msgspec.structs import replace

from meshbandit._config import Draw
from meshbandit._mesh.messages import Estimates, Findings
from meshbandit._results import Basis
from meshbandit._serving import is_once
from meshbandit_coordinator._membership import MeshExperiment
from meshbandit_coordinator._scenario import (
    LogSize,
    Problem,
    certificate_about,
    ran_out_in_words,
    wide_range_in_words,
)


def basis_of(problem: Problem, draw: Draw, *, has_files_at_sites: bool = False) -> Basis:
    """What is known before anything is learned, when a problem's rewards are drawn in this way."""
    return Basis(
        horizon=problem.horizon,
        certificate_about=certificate_about(problem, has_files_at_sites=has_files_at_sites),
        ran_out=False if is_once(draw) else None,
        more_rows_needed=None,
        counted_whole=draw == "whole",
        sizes_differ=False,
        test=None,
    )


def basis_of_run(
    experiment: MeshExperiment, view: Estimates | None, findings: Findings | None
) -> tuple[Basis, list[str]]:
    """With the warnings that go with it."""
    problem, reports = experiment.problem, experiment.reports
    policy = problem.only_policy()[1]
    # An agent that neither measures nor serves choices has no counts of rewards.
    has_files = problem.horizon is not None and any(
        each.rewards is None for each in reports.values()
    )
    basis = basis_of(problem, problem.draw, has_files_at_sites=has_files)
    if findings is not None and not basis.counted_whole:
        basis = replace(basis, test=findings.test or "drift")  # Earlier releases had no other.
    log = LogSize.of(problem) or _log_at_the_sites(experiment, view)
    if basis.certificate_about == "table":
        return basis, log.doubts(policy.tolerance) if log else []
    basis = replace(basis, sizes_differ=bool(findings and findings.sizes_differ))
    causes = [
        f" of rewards for {problem.arms[each.ran_out]} at {problem.sites[site]}"
        for site, each in sorted(reports.items())
        if each.ran_out is not None
    ]
    is_short = basis.counted_whole and view is not None and view.needs_more
    if not (causes or is_short) or (view is not None and view.decided_at is not None):
        return basis, []
    more_rows = log.more_rows_needed(view, findings, policy, is_whole=is_short) if log else None
    warnings = [ran_out_in_words(next(iter(causes), None), more_rows)]
    warnings += wide_range_in_words(problem) if is_short else []
    return replace(basis, ran_out=True, more_rows_needed=more_rows), warnings


def _log_at_the_sites(experiment: MeshExperiment, view: Estimates | None) -> LogSize | None:
    """Agents report only how many rows they hold, so the run's estimates stand for the means."""
    problem, relative_weights = experiment.problem, experiment.problem.weights.relative_weights
    sizes = {site: each.logged for site, each in experiment.reports.items() if each.logged}
    if not sizes or view is None:
        return None
    means = np.array([mean or 0.0 for mean in view.means]).clip(0, 1)
    own_weights = (
        None
        if relative_weights is None or not relative_weights[[*sizes]].any()
        else relative_weights[[*sizes]]
    )
    return LogSize(
        problem.arms, means, np.array([*sizes.values()]), None, own_weights, problem.launch
    )
