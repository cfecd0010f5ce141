"""From a site's log to its part, and from the sum of all parts to what is reported."""

from msgspec import Struct

from meshbandit._base import Hold
from meshbandit._mesh.messages import Compared, Estimates, Findings, SiteFindings, Standing
from meshbandit._policies.split.evidence import Rules
from meshbandit._policies.split.whole.verdict import judge
from meshbandit._stats import Floats, Integers, Moments, stratified_means

_MOST_HOLDS = 4


class LogResult(Struct, frozen=True, forbid_unknown_fields=True):
    """Events are dated by the visitors counted, since a finished log has no slots."""

    view: Estimates
    findings: Findings


def findings_at(log: Moments) -> SiteFindings:
    means: Floats = stratified_means(log).clip(0, 1)
    return SiteFindings(log.total_count, means.tolist())


def answer_from(total: Integers, sites: int, arms: int, rules: Rules, absent: int = 0) -> LogResult:
    """Raises ValueError unless ``total`` is the sum of the parts of all but ``absent`` sites."""
    verdict = judge(total, sites, arms, rules.delta, rules.tolerance, absent)
    leader, visitors = verdict.leader, verdict.visitors
    count = int(visitors.sum())
    decided_at = count if verdict.is_certified else None
    view = Estimates(
        leader=leader,
        decided_at=decided_at,
        means=verdict.means.tolist(),
        low=None,
        high=None,
        left_at=[count * (arm != leader and verdict.gaps[arm].low > 0) for arm in range(arms)],
        holds=tuple(
            Hold("thin", cell.arm, site=cell.site, stratum=cell.stratum, visitors=cell.visitors)
            for cell in verdict.held_back_by[:_MOST_HOLDS]
        ),
    )
    gaps = {arm: (min(gap.mean, 1.0), gap.low, gap.high) for arm, gap in verdict.gaps.items()}
    findings = Findings(
        Standing(count, leader, (visitors / count).tolist(), gaps, slot=count),
        decided_at,
        compared={arm: Compared(int(visitors[arm] + visitors[leader])) for arm in gaps},
        sizes_differ=verdict.sizes_differ,
    )
    return LogResult(view, findings)
