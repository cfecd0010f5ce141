"""What split's evidence says, in the forms in which results are reported."""

from collections.abc import Callable
from math import isnan, log

import msgspec

from meshbandit._config import Launch, PolicySettings, Scale
from meshbandit._mesh.messages import Estimates, Findings, LaunchFindings, Standing
from meshbandit._policies import DEFAULT_ERROR
from meshbandit._policies.learning import History, readable
from meshbandit._policies.split.evidence import EXACT_ARMS, Allocation, Evidence, Rules, is_amount


def rules_of(settings: PolicySettings, error_share: float = 1.0) -> Rules:
    return Rules(
        delta=(settings.delta or DEFAULT_ERROR) * error_share,
        tolerance=settings.tolerance,
        min_duration=settings.min_duration,
        watch=settings.watch,
    )


def served_rules(settings: PolicySettings, arms: int, launch: Launch | None, scale: Scale) -> Rules:
    """Those of a live experiment that begins now. ``scale`` is its reward's, with no launch."""
    scale = launch.metrics[0].scale if launch else scale
    return msgspec.structs.replace(
        rules_of(settings), is_exact=arms <= EXACT_ARMS, is_amount=is_amount(scale), launch=launch
    )


def horizon_rules(rules: Rules, arms: int, is_binary: bool) -> Rules:
    """For tables and measurements. A duel cannot show that the leader is within a tolerance."""
    is_exact = is_binary and arms <= EXACT_ARMS
    return msgspec.structs.replace(rules, is_exact=is_exact, is_steady=not rules.tolerance)


def estimates_of(
    evidence: Evidence, slot_after: Callable[[int], int] | None = None, sites: int = 1
) -> Estimates:
    """The leader and the means. Split has intervals for the gaps between arms, and not for means.

    ``slot_after`` gives the slot at which a number of periods had ended. A live run has no slots,
    so it dates its events by the requests counted.
    """

    def when(periods: int, requests: int) -> int:
        return max(requests if slot_after is None else slot_after(periods), 1)

    left_at = [0] * evidence.arms
    for arm, exit in evidence.dropped.items():
        left_at[arm] = when(exit.periods, exit.requests)
    for arm, stop in evidence.harmful.items():
        left_at[arm] = max(stop.requests, 1)
    for arm in evidence.retired:
        left_at[arm] = 1
    decided_at = when(evidence.periods_to_decision or 0, evidence.requests_to_decision or 0)
    return Estimates(
        leader=evidence.leader,
        decided_at=None if evidence.winner is None else decided_at,
        means=[None if isnan(mean) else mean for mean in evidence.means().tolist()],
        low=None,
        high=None,
        left_at=left_at,
        holds=evidence.holds(),
        launch=_launch_findings(evidence, sites),
        dates=evidence.dates,
    )


def _launch_findings(evidence: Evidence, sites: int) -> LaunchFindings | None:
    """Lifts have the threshold of a drop without guardrails, so they agree with the verdict."""
    rules, measures = evidence.rules, evidence.measures
    if rules.launch is None or measures is None:
        return None
    base = evidence.leader if rules.launch.control is None else rules.launch.control
    threshold, places = log(max(evidence.arms - 1, 1) / rules.delta), sites + len(measures.segments)
    exceptions = enumerate(evidence.exception(each, places) for each in measures.segments)
    return LaunchFindings(
        base,
        [
            each.contrasts(base, threshold, is_amount=is_amount(metric.scale))
            for each, metric in zip(measures.metrics, rules.launch.metrics, strict=True)
        ],
        [arm for arm in evidence.present if arm not in evidence.unproven and rules.guardrails],
        {arm: stop.metric for arm, stop in evidence.harmful.items()},
        {segment: arm for segment, arm in exceptions if arm is not None},
    )


def standing_of(evidence: Evidence, slot: int | None = None) -> Standing:
    """The shares are those of the next period."""
    return Standing(
        requests=evidence.requests,
        leader=evidence.leader,
        shares=evidence.allocation().shares.tolist(),
        gaps={arm: (gap.mean, gap.low, gap.high) for arm, gap in evidence.gaps().items()},
        slot=slot,
        seconds=round(evidence.seconds, 3) if slot is None else None,
    )


def findings_of(
    evidence: Evidence,
    history: History,
    slot: int | None = None,
    discarded_periods: int = 0,
) -> Findings:
    return Findings(
        standing_of(evidence, slot),
        evidence.requests_to_decision,
        evidence.reopenings,
        history.standings,
        discarded_periods,
        evidence.compared(),
        test=evidence.rules.test,
    )


readable.register(Evidence, lambda evidence: msgspec.to_builtins(standing_of(evidence)))
readable.register(Allocation, lambda allocation: allocation.shares.tolist())
