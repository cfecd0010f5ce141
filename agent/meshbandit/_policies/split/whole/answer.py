"""From the sum of all sites' parts to what is reported, for the mesh and for one site."""

from msgspec import Struct

from meshbandit._base import Hold
from meshbandit._config import Launch
from meshbandit._mesh.messages import Compared, Estimates, Findings, SiteFindings, Standing
from meshbandit._policies.split.evidence import Rules
from meshbandit._policies.split.whole.exceptions import exception
from meshbandit._policies.split.whole.launch import judge_launch
from meshbandit._policies.split.whole.parts import (
    ONE_REWARD,
    read_launch_total,
    read_total,
    site_part,
)
from meshbandit._stats import Floats, Integers, SiteLog, stratified_means

_MOST_HOLDS = 4


class LogResult(Struct, frozen=True, forbid_unknown_fields=True):
    """Events are dated by the visitors counted, since a finished log has no slots."""

    view: Estimates
    findings: Findings


def findings_at(
    log: SiteLog, view: Estimates, sites: int, rules: Rules, launch: Launch | None
) -> SiteFindings:
    """A site tests its own exception, so nothing of that is in the sums."""
    means: Floats = stratified_means(log.metrics[0]).clip(0, 1)
    arms, better = len(means), None
    if sites > 1 and means.max() > means[view.leader]:
        part = site_part(0, 1, log.metrics[0], is_cut=bool(launch and launch.covariates))
        own = read_total(part, 1, arms)
        usable = (view.launch and view.launch.safe) or range(arms)
        better = exception(own, view.leader, usable, rules.delta, sites, launch)
    return SiteFindings(log.metrics[0].total_count, means.tolist(), exception=better)


def answer_from(
    total: Integers, sites: int, arms: int, rules: Rules, launch: Launch | None, absent: int = 0
) -> LogResult:
    """Raises ValueError unless ``total`` is the sum of the parts of all but ``absent`` sites."""
    log = read_launch_total(total, sites, arms, launch or ONE_REWARD, absent)
    verdict, found, doubts = judge_launch(log, launch or ONE_REWARD, rules.delta, rules.tolerance)
    leader, visitors = verdict.leader, verdict.visitors
    count = int(visitors.sum())
    decided_at = count if verdict.is_certified else None
    thin = (
        Hold("thin", cell.arm, site=cell.site, stratum=cell.stratum, visitors=cell.visitors)
        for cell in verdict.held_back_by[:_MOST_HOLDS]
    )
    view = Estimates(
        leader=leader,
        decided_at=decided_at,
        means=verdict.means.tolist(),
        low=None,
        high=None,
        left_at=[count * (arm in verdict.ruled_out) for arm in range(arms)],
        holds=(*doubts[:_MOST_HOLDS], *thin),
        launch=found if launch else None,
    )
    gaps = {arm: (gap.mean, gap.low, gap.high) for arm, gap in verdict.gaps.items()}
    findings = Findings(
        Standing(count, leader, (visitors / count).tolist(), gaps, slot=count),
        decided_at,
        compared={arm: Compared(int(visitors[arm] + visitors[leader])) for arm in gaps},
        sizes_differ=verdict.sizes_differ,
    )
    return LogResult(view, findings)
