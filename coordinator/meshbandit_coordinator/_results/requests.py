"""Which of a run's requests were counted."""

from collections import Counter

from msgspec.structs import asdict

from meshbandit._mesh.messages import Findings, Report
from meshbandit._results import (
    NO_FINDINGS,
    Coverage,
    Setup,
    SiteRequests,
    share_history,
    site_means,
    site_requests,
)
from meshbandit._results.alarms import equal_weights_warning
from meshbandit_coordinator._membership import MeshExperiment

_UNEVEN = 4  # Traffic is very uneven when the mean site has this many times the quietest one's.
_ENOUGH_REQUESTS = 100  # At the mean site, before that says anything.


def findings_of(experiment: MeshExperiment) -> Findings | None:
    """The newest. None unless the policy draws arms at random."""
    current = experiment.current_reports()
    if not any(each.site_findings or each.findings or each.served for each in current):
        return None
    return experiment.findings() or NO_FINDINGS


def coverage_of(experiment: MeshExperiment, setup: Setup, findings: Findings) -> Coverage:
    history = [] if findings is NO_FINDINGS else share_history(setup, findings)
    if experiment.config.private:
        # How many of a site's requests were counted can depend on its rewards, so none tells.
        served = [
            sum(each.served) for _, each in every_report(experiment) if each.served is not None
        ]
        return Coverage(share_history=history, served_requests=sum(served) if served else None)
    counts = _site_requests(experiment)
    # A site that has not heard of the latest period has requests as waiting that are counted.
    known = sum(each.counted + each.waiting for each in counts.values())
    not_yet_counted = max(0, known - findings.standing.requests)
    return Coverage(
        share_history=history,
        uncounted_requests=sum(each.uncounted for each in counts.values()),
        waiting_requests=min(sum(each.waiting for each in counts.values()), not_yet_counted),
        site_requests=counts,
        site_means={
            setup.sites[site]: site_means(setup, report.site_findings)
            for site, report in sorted(experiment.reports.items())
            if report.site_findings is not None
        },
    )


def request_warnings(experiment: MeshExperiment) -> list[str]:
    """Where many requests had no say in the answer."""
    config, reports = experiment.config, list(experiment.reports.values())
    warnings = [
        f"{counts.passed_over:,} requests at {site} are not in the evidence, because their"
        " periods were counted while it was away"
        for site, counts in _site_requests(experiment).items()
        if counts.passed_over
    ]
    served = [_served(report) for report in reports]
    is_live_and_equal = config.horizon is None and config.weights != "traffic"
    least_total = len(served) * max(_UNEVEN * min(served, default=0), _ENOUGH_REQUESTS)
    if is_live_and_equal and sum(served) >= least_total > 0:
        unused = max(1 - sum(report.slot for report in reports) / sum(served), 0.0)
        warnings.append(equal_weights_warning(config.policy.name, unused, "the"))
    return warnings


def _site_requests(experiment: MeshExperiment) -> dict[str, SiteRequests]:
    """By site, over all the agents that it has had, and as of each one's last report."""
    counts: dict[int, Counter[str]] = {}
    counted_elsewhere = Counter[
        int
    ]()  # By site, its requests that another took over and had counted.
    for site, report in every_report(experiment):
        if report.site_findings is not None:
            own = asdict(site_requests(report.site_findings, _served(report)))
            counts.setdefault(site, Counter()).update(own)
            counted_elsewhere.update(report.site_findings.counted_for)
    for site in counted_elsewhere.keys() & counts.keys():
        handed_over = min(counted_elsewhere[site], counts[site]["waiting"])
        counts[site].update(counted=handed_over, waiting=-handed_over)
    return {experiment.problem.sites[site]: SiteRequests(**each) for site, each in counts.items()}


def every_report(experiment: MeshExperiment) -> list[tuple[int, Report]]:
    """Each with its site. A site has several if its agent was replaced."""
    former = [(site, report) for site, report in experiment.record.former_reports if report]
    return sorted([*experiment.reports.items(), *former], key=lambda pair: pair[0])


def _served(report: Report) -> int:
    """A table has no choices to count, and all that it serves while learning is counted."""
    if report.rewards is not None:
        return sum(report.rewards.served)
    return report.site_findings.counted if report.site_findings else 0
