"""The defaults that depend on the use. They are meant to be right for someone who sets nothing.

What is stored keeps the meaning that it had. So a scenario file of format 1 has that format's
defaults, and an experiment that is resumed has the settings that it began with.
"""

from collections.abc import Mapping
from math import inf, isfinite, nextafter
from typing import Any

from msgspec.structs import replace

from meshbandit._config import DEFAULT_STICKY_SECONDS, ExperimentConfig, PolicySettings, Scale
from meshbandit._policies import Description, built_in
from meshbandit._serving import is_once
from meshbandit._site.runtime import find_policy
from meshbandit_coordinator._graphs import Graph
from meshbandit_coordinator._scenario.policy_specs import split_spec
from meshbandit_coordinator._scenario.privacy import allows_privacy
from meshbandit_coordinator._settings import BY_USE, Scenario

_DAY_SECONDS = 86_400.0
_DECIDING_TALLY = "tally[goal=decide]"

Settings = Mapping[str, Any]


def with_defaults(
    scenario: Scenario, scale: Scale, *, measures: bool, stored: Settings
) -> Scenario:
    """Fill in what was not given, where it applies. ``with_privacy`` completes that.

    ``measures`` says that the agents measure the arms themselves. ``stored`` has the settings of an
    experiment that is being resumed.
    """
    if "private" not in scenario.given:
        scenario = replace(scenario, private=None)  # An earlier call may have filled it in.
    own = {name: getattr(scenario, name) for name in BY_USE if name in scenario.given}
    known = {**(_of_format_1(scenario) if scenario.format == 1 else {}), **stored, **own}
    has_logs = any(
        each is not None for each in (scenario.rewards, scenario.counts, scenario.arm_names)
    )
    replay = known.get("replay", "once") if has_logs and not scenario.live else None
    specs = known.get("policy") or [_default_policy(scenario, measures, replay)]
    if "goal" in scenario.given and "policy" not in own and specs == [_DECIDING_TALLY]:
        specs = ["tally"]
    name, in_brackets = split_spec(specs[0], "--policy")
    policy = find_policy(PolicySettings(name))
    usual: dict[str, Any] = {}
    if scenario.arm_names is not None:
        usual["clip"] = None  # Live and measured values are clipped, and a table is refused.
    if scenario.live:
        usual["on_loss"] = "evict" if policy.keeps_evidence else "wait"
    if scenario.live and scenario.arm_names is not None and not measures:
        usual |= {"reward_window": _DAY_SECONDS, "default_reward": _silence(scale)}
        usual["sticky_for"] = None
        if "min_duration" in policy.settings and "min_duration" not in in_brackets:
            usual["min_duration"] = 7 * _DAY_SECONDS
    filled = {name: known.get(name, value) for name, value in usual.items()}
    filled |= {"policy": specs, "replay": replay}
    return replace(scenario, **(dict.fromkeys(BY_USE) | filled | own))


def with_privacy(
    scenario: Scenario, graph: Graph, policy: Description, stored: Settings
) -> Scenario:
    """With a horizon, rewards that are at the sites are masked wherever that can be done."""
    if "private" in scenario.given or scenario.arm_names is None or scenario.live:
        return scenario
    is_possible = policy.can_be_private and scenario.format > 1 and allows_privacy(graph)
    return replace(scenario, private=stored.get("private", is_possible))


def settings_in(config: ExperimentConfig) -> dict[str, Any]:
    """An experiment's values of the settings whose defaults depend on the use."""
    policy = config.policy
    usual = {} if policy.is_custom else find_policy(policy).usual
    specs = [spec for spec, each in usual.items() if each.goal == policy.goal]
    again = "in-order" if config.draw == "in-order" else "sample"
    return {
        **({"policy": specs[:1]} if specs else {}),
        "min_duration": policy.min_duration,
        "private": config.private,
        "clip": config.clip,
        "replay": "once" if is_once(config.draw) else again,
        "draw": config.draw,
        "reward_window": config.reward_window_seconds,
        "default_reward": "skip" if config.default_reward is None else config.default_reward,
        "sticky_for": config.sticky_seconds,
        "on_loss": "evict" if config.may_evict else "wait",
    }


def _default_policy(scenario: Scenario, measures: bool, replay: str | None) -> str:
    """The first that suits the use, and has all the settings that were given."""
    if scenario.live:
        specs = ["split", "tally", "drrb"]
    elif not measures and replay != "once":
        specs = [
            "split" if scenario.weights != "equal" else "tally" if scenario.private else "drrb"
        ]
    else:
        specs = [_DECIDING_TALLY, "split", "drrb"] if measures else ["split", "tally", "drrb"]
    return next((spec for spec in specs if _suits(spec, scenario)), specs[0])


def _suits(spec: str, scenario: Scenario) -> bool:
    policies = built_in()
    policy = policies[split_spec(spec, "--policy")[0]]
    given = scenario.given & {name for each in policies.values() for name in each.settings}
    # Live traffic sets its own weights, so only the other policies can weigh sites equally.
    insists_on_equal = scenario.live and "weights" in scenario.given and scenario.weights == "equal"
    return (
        given <= set(policy.settings)
        and (policy.takes_weights or scenario.weights == "equal")
        and not (policy.takes_weights and insists_on_equal)
    )


def _silence(scale: Scale) -> float:
    """What no reward stands for: 0 if the range has gains and losses, or else the worst."""
    worst = scale.high if scale.minimize else scale.low
    if scale.threshold is None:
        return 0.0 if scale.low < 0 < scale.high else worst
    if scale.low <= 0 <= scale.high and not scale.to_unit(0.0):
        return 0.0
    return worst if isfinite(worst) else nextafter(scale.threshold, inf if scale.minimize else -inf)


def _of_format_1(scenario: Scenario) -> dict[str, Any]:
    unweighted = "tally" if scenario.live or scenario.private else "drrb"
    return {
        "policy": [unweighted if scenario.weights == "equal" else "split"],
        "min_duration": 0.0,
        "clip": False,
        "replay": "sample",
        "reward_window": 300.0,
        "default_reward": "skip",
        "sticky_for": DEFAULT_STICKY_SECONDS,
        "on_loss": "wait",
    }
