"""Shares, gaps and counts of requests in the user's names and units, and their history."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from meshbandit._config import Scale
from meshbandit._mesh.messages import Estimates, Findings, SiteFindings, Standing


def equal_request_facts(slots: Sequence[int], view: Estimates | None) -> dict[str, Any]:
    """For a policy under which each site serves one request in each of its slots."""
    to_decision = view.decided_at * len(slots) if view and view.decided_at else None
    return {"requests": to_decision or sum(slots), "requests_to_decision": to_decision}


def findings_facts(findings: Findings | None, arms: Sequence[str], scale: Scale) -> dict[str, Any]:
    """The fields that a summary and a status share. A positive gap is behind the leader."""
    findings = findings or Findings(Standing(0, 0, [], {}), None)
    return {
        "requests": findings.standing.requests,
        "requests_to_decision": findings.requests_to_decision,
        **_shares_and_gaps(findings.standing, arms, scale),
        "compared_over": {
            arms[arm]: {
                "requests": each.requests,
                "from": _date(each.since),
                "to": _date(each.until),
            }
            for arm, each in findings.compared.items()
            if arm < len(arms)
        },
        "reopenings": findings.reopenings,
    }


def history_facts(findings: Findings, arms: Sequence[str], scale: Scale) -> list[dict[str, Any]]:
    """A summary's ``share_history``. It ends with the present."""
    standings = [*findings.history]
    if findings.standing not in standings[-1:]:
        standings.append(findings.standing)
    return [
        {
            "requests": each.requests,
            **({"seconds": each.seconds} if each.slot is None else {"slot": each.slot}),
            "leader": arms[each.leader],
            **_shares_and_gaps(each, arms, scale),
        }
        for each in standings
    ]


def site_means(site: SiteFindings, arms: Sequence[str], scale: Scale) -> dict[str, float | None]:
    known = dict(enumerate(site.means))
    return {
        name: None if (mean := known.get(arm)) is None else scale.from_unit(mean)
        for arm, name in enumerate(arms)
    }


def request_counts(site: SiteFindings, served: int) -> dict[str, int]:
    """What became of the requests that a site served. ``passed_over`` is part of ``uncounted``."""
    return {
        "served": served,
        "counted": site.counted,
        "waiting": site.waiting,
        "uncounted": served - site.counted - site.waiting,
        "passed_over": site.passed_over,
    }


def equal_weights_warning(policy: str, unused: float, whose: str) -> str:
    """For a live policy that takes the same number of samples from every site."""
    return (
        f"{policy} weighs all sites equally, so the slowest sets the pace, and {unused:.1%} of"
        f" {whose} requests went unused. To count every request once, use --weights traffic"
    )


def _date(seconds: float | None) -> str | None:
    return None if seconds is None else f"{np.datetime64(round(seconds), 's')}Z"


def _shares_and_gaps(standing: Standing, arms: Sequence[str], scale: Scale) -> dict[str, Any]:
    shares = dict(enumerate(standing.shares))
    return {
        "shares": {name: shares.get(arm, 0.0) for arm, name in enumerate(arms)},
        "gaps": {
            arms[arm]: {
                end: value * scale.width
                for end, value in zip(("mean", "low", "high"), interval, strict=True)
            }
            for arm, interval in standing.gaps.items()
            if arm < len(arms)
        },
    }
