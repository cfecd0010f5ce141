"""Builds the part of an answer that is about a launch: lifts, harmful arms and exceptions."""

from collections.abc import Mapping

from meshbandit._config import Launch, Metric, Scale
from meshbandit._mesh.messages import Contrast, Estimates, LaunchFindings, SiteFindings
from meshbandit._results.answer import ArmOnMetric, Decision, Estimate, MetricAnswer
from meshbandit._results.setup import Setup


def decision_of(
    setup: Setup,
    view: Estimates | None,
    estimates: Mapping[str, Estimate],
    sites: Mapping[str, SiteFindings | None],
) -> Decision:
    """A policy that makes no contrasts has only its ``estimates``, of the one reward."""
    arms, launch = setup.arms, setup.launch or Launch.of_reward(setup.scale)
    found = (view and view.launch) or LaunchFindings(0, [])
    metrics, segments = dict(enumerate(launch.metrics)), dict(enumerate(launch.segments))
    by_metric = {
        place: {
            name: _on_metric(contrasts, arm, found.base, launch, launch.metrics[place].scale)
            for arm, name in enumerate(arms)
        }
        for place, contrasts in zip(metrics, found.contrasts, strict=False)
    } or {0: {name: ArmOnMetric(each.mean) for name, each in estimates.items()}}
    exceptions = {str(segments[at]): arm for at, arm in found.exceptions.items() if at in segments}
    exceptions |= {
        f"site={site}": own.exception
        for site, own in sites.items()
        if own is not None and own.exception is not None
    }
    return Decision(
        control=None if launch.control is None else arms[launch.control],
        metrics={
            metric.name: _answer(
                metric, place, by_metric.get(place) or dict.fromkeys(arms, ArmOnMetric())
            )
            for place, metric in metrics.items()
        },
        safe=[arms[arm] for arm in found.safe],
        harmful={arms[arm]: metrics[at].name for arm, at in found.harmful.items() if at in metrics},
        # A site's report may be about an earlier leader.
        exceptions={
            where: arms[arm]
            for where, arm in exceptions.items()
            if view and arm not in (view.leader, *found.harmful, *setup.retired)
        },
        serving_instead={where: arms[arm] for where, arm in setup.serving_instead.items()},
        exposure=setup.exposure,
        layer=setup.layer,
        paused=setup.is_paused,
    )


def _answer(metric: Metric, place: int, arms: dict[str, ArmOnMetric]) -> MetricAnswer:
    margin = metric.margin
    return MetricAnswer(
        role="guardrail" if margin else "reported" if place else "decides",
        event=metric.event,
        combine=metric.combine,
        **metric.scale.facts(),
        window=metric.window,
        margin=None if margin is None else margin.size,
        margin_is_relative=margin is not None and margin.is_relative,
        arms=arms,
    )


def _on_metric(
    contrasts: Mapping[int, Contrast], arm: int, base: int, launch: Launch, scale: Scale
) -> ArmOnMetric:
    """The mean is the base's plus the difference, so that arms of different weeks compare."""
    if arm not in contrasts or base not in contrasts:
        return ArmOnMetric()
    own, means = contrasts[arm].in_units(scale), scale.of_means
    level = contrasts[base].in_units(scale).mean
    mean = min(max(level + own.mean - own.base, means.low), means.high)
    if launch.control in (None, arm):
        return ArmOnMetric(mean, None, None, own.requests, own.excess)
    difference = (min(max(each, -scale.width), scale.width) for each in own.difference)
    lift = None
    if (ratios := own.ratio) is not None:
        ratio, low, high = ratios
        if means.low >= 0:
            ratio, low = max(ratio, 0.0), low or 0.0
        lift = Estimate(ratio - 1, None if low is None else low - 1, high - 1)
    return ArmOnMetric(mean, Estimate(*difference), lift, own.requests, own.excess)
