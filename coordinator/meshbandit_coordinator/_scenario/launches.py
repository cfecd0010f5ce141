"""Turns --metric, --guardrail, --control, --covariates and --segment into a ``Launch``."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

from msgspec.structs import replace

from meshbandit._base import (
    InputError,
    checked_name,
    counted,
    limits,
    listing,
    position_of,
    quoted,
    suggestion,
)
from meshbandit._config import Combine, Launch, Margin, Metric, Scale, Segment
from meshbandit_coordinator._scenario.policy_specs import split_spec
from meshbandit_coordinator._scenario.use import Use
from meshbandit_coordinator._settings import SETTINGS, Scenario, flag

LAUNCH_SETTINGS = ("control", "metric", "guardrail", "covariates", "segment")
_OF_THE_SCALE = ("range", "minimize", "threshold")
_IN_BRACKETS = ("event", "combine", *_OF_THE_SCALE, "window", "margin")


def read_launch(scenario: Scenario) -> Launch:
    """Without its control, which ``with_control`` finds once the arms are known.

    Until then the first arm stands in for it.
    """
    experiment, given = scenario.experiment, scenario.given
    goals, guardrails = experiment.metric or [], experiment.guardrail or []
    _require_at_most(max(len(goals), 1) + len(guardrails), limits.METRICS, "metrics and guardrails")
    if guardrails and experiment.control is None:
        raise InputError("--guardrail compares each arm with the control; name that with --control")
    for name in ("exposure", "layer"):
        if name in given and experiment.control is None:
            raise InputError(
                f"{flag(name)} gives the other visitors the control; name it with --control"
            )
    flags = {name: given[name] for name in _OF_THE_SCALE if name in given}
    metrics = [
        _metric("--metric", spec, {} if place else flags) for place, spec in enumerate(goals)
    ] or [Metric.of_reward(_scale(flags))]
    metrics += [_metric("--guardrail", spec, {}) for spec in guardrails]
    _require_distinct((metric.name for metric in metrics), "metric")
    _require_at_most(len(experiment.covariates or ()), limits.COVARIATES, "covariates")
    covariates = [checked_name(name.strip(), "covariate") for name in experiment.covariates or ()]
    _require_distinct(covariates, "covariate")
    segments = [segment for spec in experiment.segment or () for segment in _segments(spec)]
    _require_at_most(len(segments), limits.SEGMENTS, "segments")
    _require_distinct(map(str, segments), "segment")
    control = None if experiment.control is None else 0
    return Launch((*metrics,), control, (*covariates,), (*segments,))


def with_control(launch: Launch, scenario: Scenario, arms: Sequence[str]) -> Launch | None:
    """None if the scenario has no setting of a launch."""
    if not scenario.given.keys() & set(LAUNCH_SETTINGS):
        return None
    require_room(launch, len(arms))
    if (name := scenario.experiment.control) is None:
        return launch
    if (control := position_of(name.strip(), arms)) is None:
        raise InputError(f"--control {quoted(name)} is not an arm; {suggestion(name[:200], arms)}")
    return replace(launch, control=control)


def names_in(launch: Launch, arms: Sequence[str]) -> dict[str, str | None]:
    """For each setting of a launch, the names that it gave."""
    declared = [metric for metric in launch.metrics if not metric.is_reward]
    names = {
        "control": [] if launch.control is None else [arms[launch.control]],
        "metric": [metric.name for metric in declared if not metric.margin],
        "guardrail": [metric.name for metric in declared if metric.margin],
        "covariates": launch.covariates,
        "segment": map(str, launch.segments),
    }
    return {setting: ", ".join(each) or None for setting, each in names.items()}


def require_room(launch: Launch, arms: int) -> None:
    if arms > launch.most_arms:
        raise InputError(
            f"with {counted(len(launch.metrics), 'metric')} and"
            f" {counted(len(launch.segments), 'segment')}, an experiment that has a control,"
            f" metrics or segments may have {launch.most_arms} arms, and not {arms:,}"
        )


def require_fit(launch: Launch, scenario: Scenario, use: Use, *, counts_whole: bool) -> None:
    """Refuse what the source of the rewards cannot give."""
    given = scenario.given
    named = [name for name in LAUNCH_SETTINGS if name in given]
    if not use.is_live:
        if not counts_whole:
            raise InputError(
                f"{flag(named[0])} needs a live experiment, or a log that --policy split counts"
                " whole, with --replay once"
            )
        if windowed := [metric.name for metric in launch.metrics if metric.window]:
            raise InputError(f"the metric {windowed[0]} has a window, and a log has no clock")
        return
    if use is Use.MEASURED_LIVE and named != ["control"]:
        raise InputError(f"{flag(named[-1])} is about visitors, and --pull and --exec have none")
    if "metric" in given and "default_reward" in given:
        raise InputError("--default-reward is not for a --metric, whose value is 0 with no event")
    if launch.follows_visitors and given.get("clip") is False:
        raise InputError(f"--no-clip cannot go with {flag(named[-1])}, whose values are clipped")
    for metric in launch.metrics:
        if not (metric.is_reward or metric.scale.low <= 0 <= metric.scale.high):
            raise InputError(
                f"the range {metric.scale} of the metric {metric.name} must include 0, which is"
                " the value of a visitor with no event"
            )


@contextmanager
def _about(option: str, spec: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{option} {quoted(spec)}: {error}") from None


def _metric(option: str, spec: str, flags: dict[str, Any]) -> Metric:
    name, own = split_spec(spec, option, switches=("minimize",))
    with _about(option, spec):
        for key in own:
            if key not in _IN_BRACKETS:
                hint = suggestion(key[:80], _IN_BRACKETS)
                raise InputError(f"it has no setting {quoted(key)}; {hint}")
            if key in flags:
                raise InputError(f"{key} is in the brackets, and {flag(key)} is given too")
        name, combine = checked_name(name, "metric"), own.get("combine", "sum")
        if combine not in get_args(Combine):
            hint = suggestion(combine[:80], get_args(Combine))
            raise InputError(f"combine cannot be {quoted(combine)}; {hint}")
        values = {key: SETTINGS[key].convert(own[key], key) for key in _OF_THE_SCALE if key in own}
        scale, window = _scale(flags | values), own.get("window")
        if combine == "any" and (scale.low, scale.high, scale.threshold) != (0, 1, None):
            raise InputError("with combine=any the value is 0 or 1, so give no range or threshold")
        if option == "--metric" and "margin" in own:
            raise InputError("only a --guardrail has a margin")
        return Metric(
            name,
            checked_name(own.get("event", name), "event"),
            scale,
            combine,  # type: ignore[arg-type]
            None if window is None else SETTINGS["reward_window"].convert(window, "window"),
            _margin(own.get("margin"), scale.of_means) if option == "--guardrail" else None,
        )


def _scale(values: dict[str, Any]) -> Scale:
    return Scale.parse(values.get("range"), values.get("minimize", False), values.get("threshold"))


def _margin(text: str | None, scale: Scale) -> Margin:
    advice = "in its units, as in margin=0.005, or as a share of the control's, as in margin=2%"
    if text is None:
        raise InputError(f"give the harm that must never be shipped: {advice}")
    try:
        size = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        size = 0.0
    if not 0 < size < 1e100:
        raise InputError(f"the margin must be a number above 0: {advice}")
    if not text.endswith("%"):
        if size >= scale.width:
            raise InputError(f"the margin covers the whole range {scale}, so it guards nothing")
        return Margin(size)
    if scale.low < 0:
        raise InputError(f"in the range {scale} the control's mean may be negative, so use no %")
    if size >= 1 and not scale.minimize:
        raise InputError("no arm can lose more than 100%, so this margin guards nothing")
    return Margin(size, is_relative=True)


def _segments(spec: str) -> list[Segment]:
    attribute, _, text = spec.partition("=")
    with _about("--segment", spec):
        values = next(
            csv.reader(
                [text[:100_000].replace("\n", " ").replace("\r", " ")], skipinitialspace=True
            ),
            [],
        )
        if not values:
            raise InputError("write it as NAME=VALUE,VALUE,..., as in device=phone,desktop")
        attribute = checked_name(attribute.strip(), "attribute")
        if attribute == "site":
            raise InputError("every site is looked at already, so give the attribute another name")
        return [Segment(attribute, checked_name(value.strip(), "segment")) for value in values]


def _require_at_most(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"an experiment may have {most} {what}, and not {count:,}")


def _require_distinct(names: Iterable[str], kind: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the {kind} {listing(repeated)} is given more than once")
