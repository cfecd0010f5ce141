"""A launch decision from a whole log: guardrails, lifts over the control, and exceptions."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from meshbandit._base import Hold
from meshbandit._config import Launch
from meshbandit._mesh.messages import Contrast, LaunchFindings
from meshbandit._policies.split.whole.exceptions import exception
from meshbandit._policies.split.whole.margins import margin, one_sided_margin, pairs_among
from meshbandit._policies.split.whole.parts import LaunchLog
from meshbandit._policies.split.whole.verdict import LogVerdict, verdict_of
from meshbandit._stats import BothScores, LeftOut


def judge_launch(
    log: LaunchLog, launch: Launch, delta: float, tolerance: float
) -> tuple[LogVerdict, LaunchFindings, tuple[Hold, ...]]:
    """With guardrails, they get half of δ, and the deciding metric's intervals the other half."""
    deciding, control = log.metrics[0], launch.control
    arms, sites = len(deciding.means), len(deciding.weights)
    share = delta / 2 if launch.guardrails else delta
    contrasts = {
        place: _guarded(log, place, control or 0, share / (arms - 1), len(launch.guardrails))
        for place in launch.guardrails
    }
    harmful, doubts = _harm(contrasts, launch)
    verdict = verdict_of(deciding, share, tolerance, harmful=harmful, unproven=doubts)
    base = verdict.leader if control is None else control
    for place, metric in enumerate(log.metrics):
        if place not in contrasts:
            chance = delta / (arms - 1) if place else share / pairs_among(arms)
            widths = (margin(metric, arm, base, chance) for arm in range(arms))
            contrasts[place] = _contrasts(log, place, base, [(each, each) for each in widths])
    safe = [arm for arm in range(arms) if arm not in harmful and arm not in doubts]
    exceptions = {
        place: exception(segment, verdict.leader, safe, delta, sites, launch)
        for place, segment in log.segments.items()
    }
    findings = LaunchFindings(
        base,
        [contrasts[place] for place in sorted(contrasts)],
        safe if launch.guardrails else [],
        harmful,
        {place: arm for place, arm in exceptions.items() if arm is not None},
    )
    holds = [doubts[arm] for arm in verdict.rivals if arm in doubts]
    both = BothScores(
        deciding.means, LeftOut.known("range", log.excess[0]), np.ones(arms), tolerance
    )
    if ahead := [arm for arm in both.overtakers(verdict.leader).tolist() if arm not in harmful]:
        holds.insert(0, both.hold(verdict.leader, ahead[0]))
        verdict = dataclasses.replace(
            verdict, rivals=[*{*verdict.rivals, *ahead}], ruled_out=verdict.ruled_out - {*ahead}
        )
    return verdict, findings, (*holds,)


def _guarded(
    log: LaunchLog, place: int, control: int, chance: float, guardrails: int
) -> dict[int, Contrast]:
    """An arm must be shown safe on all guardrails, but may be shown harmful on any."""
    metric, sides = log.metrics[place], (chance, chance / guardrails)
    widths = [
        [one_sided_margin(metric, arm, control, side) for side in sides]
        for arm in range(len(metric.means))
    ]
    return _contrasts(log, place, control, widths)


def _contrasts(
    log: LaunchLog, place: int, base: int, widths: Sequence[Sequence[float]]
) -> dict[int, Contrast]:
    """``widths`` has for each arm the margins below and above its difference."""
    metric, excess = log.metrics[place], log.excess[place].tolist()
    means, visitors = metric.means.tolist(), metric.visitors.tolist()
    contrasts = {
        arm: Contrast(
            visitors[arm] + visitors[base],
            means[arm],
            means[base],
            below,
            above,
            excess[arm],
            excess[base],
        )
        for arm, (below, above) in enumerate(widths)
    }
    return contrasts | {base: replace(contrasts[base], requests=sum(visitors), below=0, above=0)}


def _harm(
    guarded: dict[int, dict[int, Contrast]], launch: Launch
) -> tuple[dict[int, int], dict[int, Hold]]:
    """The harmful arms, each with its guardrail, and why each of the others is not yet safe."""
    harmful: dict[int, int] = {}
    doubts: dict[int, Hold] = {}
    for place, contrasts in guarded.items():
        guardrail = launch.metrics[place]
        for arm, contrast in contrasts.items():
            if arm == launch.control:
                continue
            if contrast.is_harmful(guardrail):
                harmful.setdefault(arm, place)
            elif not contrast.is_within(guardrail):
                doubts.setdefault(arm, Hold("unproven", arm, metric=place))
            elif contrast.hides_harm(guardrail):
                doubts.setdefault(arm, Hold("clipped", arm, metric=place))
    return harmful, {arm: hold for arm, hold in doubts.items() if arm not in harmful}
