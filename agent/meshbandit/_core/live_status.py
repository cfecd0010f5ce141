"""What a live agent says about itself and the mesh."""

from typing import Any

from meshbandit._base import counted, listing
from meshbandit._core.site_core import SiteCore
from meshbandit._learning import answer, bias_warnings, counts_by_arm

_SILENT_PINGS = 3


def live_status(member: SiteCore, failure: Exception | None, now: float) -> dict[str, Any]:
    terms, tracker, node = member.terms, member.tracker, member.node
    assert terms is not None and tracker is not None
    view = node.learner.view() if node else None
    bound = node.learner.error_bound() if node else None
    warnings = bias_warnings(tracker.counts, view, terms.arms)
    silent = node.silent(now, _SILENT_PINGS * node.ping_seconds) if node else []
    sites, text = ([], None) if failure else _waiting_for(member, silent)
    ending = member.released.status if member.released else "running"
    return {
        "status": "failed" if failure else ending,
        "site": terms.sites[node.assignment.site] if node else member.record.site,
        "policy": terms.policy.name,
        "epoch": node.assignment.epoch if node else None,
        "rounds": node.message_counts.rounds if node else 0,
        **answer(view, terms.arms, terms.scale),
        "error_bound": min(1.0, node.assignment.earlier_error + bound) if node and bound else None,
        "range": [terms.scale.low, terms.scale.high],
        "minimize": terms.scale.minimize,
        "waiting_for": text,
        "waiting_for_sites": sites,
        "neighbours": {
            terms.sites[site]: {
                "connected": link.greeted
                and site not in silent
                and not (member.released or failure),
                "silent_seconds": round(now - link.heard_at, 1),
            }
            for site, link in (node.channels.items() if node else ())
        },
        "choices": tracker.serial,
        "pending": tracker.pending,
        "rewards": counts_by_arm(tracker.counts, terms.arms),
        "warnings": [str(failure), *warnings] if failure else warnings,
    }


def _waiting_for(member: SiteCore, silent: list[int]) -> tuple[list[str], str | None]:
    terms, tracker, node = member.terms, member.tracker, member.node
    assert terms is not None and tracker is not None
    if member.is_finished or member.released:
        return [], None
    if node is None:
        return [], f"the other sites to join ({member.joined} of {len(terms.sites)} joined)"
    own = node.assignment.site
    # What a silent neighbour last said about a third site is stale, and it is itself the obstacle.
    others = [terms.sites[site] for site in silent or node.blockers() if site != own]
    needs = [
        f"{counted(count, f'more {what}')} here"
        for count, what in (
            (tracker.sampler.owed(), "choice"),
            (tracker.sampler.awaited(), "reward"),
        )
        if count
    ]
    sites = [terms.sites[own]] * bool(needs) + others
    if others:
        needs.append(f"{'contact with' if silent else 'samples from'} {listing(others)}")
    return sites, " and ".join(needs) or "the next plan"
