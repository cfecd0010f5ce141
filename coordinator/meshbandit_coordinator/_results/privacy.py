"""What a private experiment's summary says of its privacy, and of what that has cost."""

from meshbandit._base import counted
from meshbandit_coordinator._membership import MeshExperiment
from meshbandit_coordinator._scenario import privacy_facts
from meshbandit_coordinator._summaries import Privacy


def privacy_of(experiment: MeshExperiment) -> tuple[Privacy | None, list[str]]:
    """With the warnings that go with it."""
    if not experiment.config.private:
        return None, []
    reports = experiment.reports.values()
    discarded = max(
        (each.findings.discarded_periods for each in reports if each.findings), default=0
    )
    warnings = []
    if discarded:
        warnings.append(
            f"the evidence lacks {counted(discarded, 'period')} that had been reported but not"
            " counted when the sites or links changed. A second sum would show one site's part"
        )
    is_live = experiment.config.horizon is None
    if is_live and any(report.served is None for report in reports if report.steps):
        warnings.append(
            "the pulls count only samples that a plan asked for, not all that were made"
        )
    if any(report.withholds_counts for report in reports):
        warnings.append(
            "the sites keep their counts of rewards to themselves, so this result cannot warn of"
            " rewards that were missing, refused or clipped. Each site's own log and status do"
        )
    return Privacy(**privacy_facts(experiment.graph), discarded_periods=discarded), warnings
