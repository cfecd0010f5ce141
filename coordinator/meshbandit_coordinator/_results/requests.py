"""The part of a summary that is about requests: shares, gaps, and which requests were counted."""

from collections import Counter
from typing import Any

from meshbandit._mesh.messages import Estimates, Report
from meshbandit._results import (
    equal_request_facts,
    equal_weights_warning,
    findings_facts,
    history_facts,
    request_counts,
    site_means,
)
from meshbandit_coordinator._membership import Experiment

_UNEVEN = 4  # Traffic is very uneven when the mean site has this many times the quietest one's.
_ENOUGH_REQUESTS = 100  # At the mean site, before that says anything.


def request_facts(experiment: Experiment, view: Estimates | None) -> dict[str, Any]:
    """Only a policy that draws arms at random has more than the first two fields."""
    problem, current = experiment.problem, experiment.current_reports()
    arms, scale = problem.arms, problem.scale
    if not any(each.site_findings or each.findings or each.served for each in current):
        return equal_request_facts([each.slot for each in current], view)
    findings = next((each.findings for each in experiment.newest_reports() if each.findings), None)
    facts, is_private = findings_facts(findings, arms, scale), experiment.config.private
    return {
        **facts,
        **(
            _private_facts(experiment) if is_private else _site_facts(experiment, facts["requests"])
        ),
        "share_history": history_facts(findings, arms, scale) if findings else [],
    }


def _private_facts(experiment: Experiment) -> dict[str, int]:
    """How many of a site's requests were counted can depend on its rewards, so none tells."""
    served = [each.served for _, each in _every_report(experiment) if each.served is not None]
    return {"served_requests": sum(map(sum, served))} if served else {}


def _site_facts(experiment: Experiment, counted: int) -> dict[str, Any]:
    problem, counts = experiment.problem, _site_requests(experiment)
    # A site that has not heard of the latest period has requests as waiting that are counted.
    known = sum(each["counted"] + each["waiting"] for each in counts.values())
    waiting = min(sum(each["waiting"] for each in counts.values()), max(0, known - counted))
    return {
        "uncounted_requests": sum(each["uncounted"] for each in counts.values()),
        "waiting_requests": waiting,
        "site_requests": counts,
        "site_means": {
            problem.sites[site]: site_means(report.site_findings, problem.arms, problem.scale)
            for site, report in sorted(experiment.reports.items())
            if report.site_findings is not None
        },
    }


def request_warnings(experiment: Experiment) -> list[str]:
    """Where many requests had no say in the answer."""
    config, reports = experiment.config, list(experiment.reports.values())
    warnings = [
        f"{counts['passed_over']:,} requests at {site} are not in the evidence, because their"
        " periods were counted while it was away"
        for site, counts in _site_requests(experiment).items()
        if counts["passed_over"]
    ]
    served = [_served(report) for report in reports]
    is_live_and_equal = config.horizon is None and config.weights != "traffic"
    least_total = len(served) * max(_UNEVEN * min(served, default=0), _ENOUGH_REQUESTS)
    if is_live_and_equal and sum(served) >= least_total > 0:
        unused = max(1 - sum(report.slot for report in reports) / sum(served), 0.0)
        warnings.append(equal_weights_warning(config.policy.name, unused, "the"))
    return warnings


def _site_requests(experiment: Experiment) -> dict[str, dict[str, int]]:
    """By site, over all the agents that it has had, and as of each one's last report."""
    counts: dict[int, Counter[str]] = {}
    by_heirs = Counter[int]()
    for site, report in _every_report(experiment):
        if report.site_findings is not None:
            own = request_counts(report.site_findings, _served(report))
            counts.setdefault(site, Counter()).update(own)
            by_heirs.update(report.site_findings.counted_for)
    for site in by_heirs.keys() & counts.keys():
        handed_over = min(by_heirs[site], counts[site]["waiting"])
        counts[site].update(counted=handed_over, waiting=-handed_over)
    return {experiment.problem.sites[site]: dict(each) for site, each in counts.items()}


def _every_report(experiment: Experiment) -> list[tuple[int, Report]]:
    former = [(site, report) for site, report in experiment.record.former_reports if report]
    return sorted([*experiment.reports.items(), *former], key=lambda pair: pair[0])


def _served(report: Report) -> int:
    """A table has no choices to count, and all that it serves while learning is counted."""
    if report.rewards is not None:
        return sum(report.rewards.served)
    return report.site_findings.counted if report.site_findings else 0
