"""Builds an ``Answer`` from what learners report, which is by number and on the scale 0 to 1."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from meshbandit._config import Scale
from meshbandit._mesh.messages import Estimates, Findings, SiteFindings, Standing
from meshbandit._results.answer import (
    Answer,
    ComparedOver,
    Dates,
    Estimate,
    Gap,
    PastShares,
    Question,
    SharesAndGaps,
    SiteRequests,
)
from meshbandit._results.holds import held
from meshbandit._results.launches import decision_of
from meshbandit._results.setup import Setup

_NO_SITES: Mapping[str, SiteFindings] = MappingProxyType({})
NO_FINDINGS = Findings(Standing(0, 0, [], {}), None)
"""Those of a policy that draws arms at random, before it has counted a request."""


class Learned(NamedTuple):
    """What an experiment's learners have reported. Only some policies have ``findings``."""

    view: Estimates | None
    findings: Findings | None
    error_bound: float | None
    requests: int
    requests_to_decision: int | None

    @classmethod
    def of(
        cls,
        view: Estimates | None,
        findings: Findings | None,
        error_bound: float | None,
        slots: Sequence[int],
    ) -> "Learned":
        """``slots`` is by site. With no findings, a site has served one request in each."""
        if findings is not None:
            requests = findings.standing.requests
            return cls(view, findings, error_bound, requests, findings.requests_to_decision)
        to_decision = view.decided_at * len(slots) if view and view.decided_at else None
        return cls(view, None, error_bound, to_decision or sum(slots), to_decision)


def answer_of(
    setup: Setup, learned: Learned, sites: Mapping[str, SiteFindings | None] = _NO_SITES
) -> Answer:
    """A retired arm is neither a candidate nor eliminated.

    If it leads, because the view is from a site that had not heard of that, no arm is best.
    ``sites`` has, by name, the findings of the sites whose exceptions it is to show.
    """
    arms, findings = setup.arms, learned.findings
    view = learned.view and learned.view.with_arms(len(arms))
    verdict = view if view and view.leader not in setup.retired else None
    left_at = view.left_at if view else [0] * len(arms)
    in_play = [arm for arm in range(len(arms)) if arm not in setup.retired]
    eliminated = sorted((arm for arm in in_play if left_at[arm]), key=left_at.__getitem__)
    estimates = {name: _estimate(setup.scale, view, arm) for arm, name in enumerate(arms)}
    return Answer(
        best_arm=arms[verdict.leader] if verdict else None,
        decided=bool(verdict and verdict.decided_at is not None),
        decided_at=verdict.decided_at if verdict else None,
        held=held(setup, view),
        error_bound=None if learned.error_bound is None else float(learned.error_bound),
        tolerance=setup.policy.tolerance * setup.scale.width,
        policy=setup.label,
        question=Question.of(setup.scale, setup.weights),
        candidates=[arms[arm] for arm in in_play if not left_at[arm]],
        eliminated={arms[arm]: left_at[arm] for arm in eliminated},
        retired=[arms[arm] for arm in setup.retired],
        serving=None if setup.serving is None else arms[setup.serving],
        estimates=estimates,
        decision=decision_of(setup, view, estimates, sites),
        dates=Dates(*map(_date, view.dates)) if view and view.dates else None,
        requests=learned.requests,
        requests_to_decision=learned.requests_to_decision,
        comparison=None if findings is None else _comparison(setup, findings),
    )


def share_history(setup: Setup, findings: Findings) -> list[PastShares]:
    """It ends with the present."""
    standings = [*findings.history]
    if findings.standing not in standings[-1:]:
        standings.append(findings.standing)
    return [
        PastShares(
            requests=each.requests,
            slot=each.slot,
            seconds=each.seconds if each.slot is None else None,
            leader=setup.arms[each.leader],
            shares=_shares(setup, each),
            gaps=_gaps(setup, each),
        )
        for each in standings
    ]


def site_means(setup: Setup, site: SiteFindings) -> dict[str, float | None]:
    known = dict(enumerate(site.means))
    return {name: _in_units(setup.scale, known.get(arm)) for arm, name in enumerate(setup.arms)}


def site_requests(site: SiteFindings, served: int) -> SiteRequests:
    uncounted = served - site.counted - site.waiting
    return SiteRequests(served, site.counted, site.waiting, uncounted, site.passed_over)


def _estimate(scale: Scale, view: Estimates | None, arm: int) -> Estimate:
    columns = (view.means, view.low, view.high) if view else (None, None, None)
    mean, worst, best = (_in_units(scale, each[arm] if each else None) for each in columns)
    return Estimate(mean, best, worst) if scale.of_means.minimize else Estimate(mean, worst, best)


def _in_units(scale: Scale, mean: float | None) -> float | None:
    return None if mean is None else scale.from_unit(float(mean))


def _comparison(setup: Setup, findings: Findings) -> SharesAndGaps:
    return SharesAndGaps(
        shares=_shares(setup, findings.standing),
        gaps=_gaps(setup, findings.standing),
        compared_over={
            setup.arms[arm]: ComparedOver(each.requests, _date(each.since), _date(each.until))
            for arm, each in findings.compared.items()
            if arm < len(setup.arms)
        },
        reopenings=findings.reopenings,
    )


def _shares(setup: Setup, standing: Standing) -> dict[str, float]:
    shares = dict(enumerate(standing.shares))
    return {name: float(shares.get(arm, 0)) for arm, name in enumerate(setup.arms)}


def _gaps(setup: Setup, standing: Standing) -> dict[str, Gap]:
    return {
        setup.arms[arm]: Gap(*(float(value) * setup.scale.width for value in interval))
        for arm, interval in standing.gaps.items()
        if arm < len(setup.arms)
    }


def _date(seconds: float | None) -> str | None:
    import numpy as np  # The core may not import datetime.

    return None if seconds is None else f"{np.datetime64(round(seconds), 's')}Z"
