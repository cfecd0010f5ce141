"""Shares, gaps and counts of requests in the user's names and units, and their history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from meshbandit._base import Scale
from meshbandit._protocol import Findings, SiteFindings, Standing

_MOST_STANDINGS, _FEWEST_STANDINGS = 200, 8
_NOTABLE_DEVIATIONS = 4.5  # Far enough out that looking again and again seldom finds it by chance.
_LEAST_VARIANCE = 5  # Below it, the counts are too small to be taken as normal.
_MOST_SHARES = 4_000  # In a whole history, so that many arms do not make it large.


class History(Struct, frozen=True, forbid_unknown_fields=True):
    """Every ``stride``-th standing. When it is full, every other one goes and the stride doubles.

    >>> history = History()
    >>> for requests in range(1_000):
    ...     history = history.after(Standing(requests, 0, [0.5, 0.5], {}))
    >>> len(history.standings), [each.requests for each in history.standings[:3]]
    (125, [0, 8, 16])
    """

    standings: list[Standing] = []
    offered: int = 0
    stride: int = 1

    def after(self, standing: Standing) -> "History":
        standings, stride = self.standings, self.stride
        if self.offered % stride == 0:
            standings = [*standings, standing]
        room = min(_MOST_STANDINGS, max(_FEWEST_STANDINGS, _MOST_SHARES // len(standing.shares)))
        if len(standings) > room:
            standings, stride = standings[::2], 2 * stride
        return History(standings, self.offered + 1, stride)


def findings_facts(findings: Findings, arms: Sequence[str], scale: Scale) -> dict[str, Any]:
    """The fields that a summary and a status share. A positive gap is behind the leader."""
    return {
        "requests": findings.standing.requests,
        "requests_to_decision": findings.requests_to_decision,
        **_shares_and_gaps(findings.standing, arms, scale),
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


def request_counts(site: SiteFindings, served: int, counted_by_heirs: int = 0) -> dict[str, int]:
    """What became of the requests that a site served. ``passed_over`` is part of ``uncounted``."""
    return {
        "served": served,
        "counted": site.counted + counted_by_heirs,
        "waiting": max(site.waiting - counted_by_heirs, 0),
        "uncounted": served - site.counted - site.waiting,
        "passed_over": site.passed_over,
    }


def assumption_warnings(sites: Mapping[str, SiteFindings], arms: Sequence[str]) -> list[str]:
    """Where the counted requests are not a fair picture of all the requests at these sites."""
    warnings = [
        f"{name} could not track {site.untracked:,} requests, because too many choices were waiting"
        " for a reward. The site has too little weight, which can change the winner. Give its agent"
        " --state, or shorten --reward-window"
        for name, site in sites.items()
        if site.untracked
    ]
    warnings += [
        f"{site.passed_over:,} requests at {name} are not in the evidence, because their periods"
        " were counted while it was away"
        for name, site in sites.items()
        if site.passed_over
    ]
    # The test of Cochran, Mantel and Haenszel: arms are compared within each site and period.
    excess, variance = np.zeros((2, len(arms)))
    for site in sites.values():
        for total, own in ((excess, site.excess_missing), (variance, site.excess_variance)):
            total[: len(own)] += own[: len(arms)]
    is_notable = (variance >= _LEAST_VARIANCE) & (excess > _NOTABLE_DEVIATIONS * np.sqrt(variance))
    warnings += [
        f"rewards go missing more often for {arms[arm]} than for the other arms, and their requests"
        " are left out, which can change the winner. If silence is itself an outcome, set"
        " --default-reward"
        for arm in np.flatnonzero(is_notable)
    ]
    return warnings


def equal_weights_warning(policy: str, unused: float, whose: str) -> str:
    """For a live policy that takes the same number of samples from every site."""
    return (
        f"{policy} weighs all sites equally, so the slowest sets the pace, and {unused:.1%} of"
        f" {whose} requests went unused. To count every request once, use --weights traffic"
    )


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
