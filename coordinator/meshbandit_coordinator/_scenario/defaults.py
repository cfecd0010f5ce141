"""The defaults that depend on the use. They are meant to be right for someone who sets nothing.

What is stored keeps the meaning that it had: a scenario file has the defaults of its format, and an
experiment that is resumed has the settings that it began with.
"""

from math import inf, isfinite, nextafter
from typing import Any

from meshbandit._config import (
    ExperimentConfig,
    Launch,
    PolicySettings,
    PolicyTuning,
    Scale,
    settings_of,
    values_of,
)
from meshbandit._policies import Description, built_in
from meshbandit._serving import is_once
from meshbandit._site.plugins import find_policy
from meshbandit._storage.migrations import earlier_defaults
from meshbandit_coordinator._graphs import Graph
from meshbandit_coordinator._scenario.launches import LAUNCH_SETTINGS, names_in
from meshbandit_coordinator._scenario.policy_specs import split_spec
from meshbandit_coordinator._scenario.privacy import allows_privacy
from meshbandit_coordinator._scenario.use import Use
from meshbandit_coordinator._settings import Scenario, Settings

SERVED_WINDOW = 86_400.0  # In seconds, as is the next.
SERVED_MIN_DURATION = 7 * 86_400.0
_DECIDING_TALLY = "tally[goal=decide]"


def with_defaults(scenario: Scenario, use: Use, scale: Scale, stored: Settings) -> Scenario:
    """Fill in what was not given, where it applies. ``with_privacy`` completes that.

    ``stored`` has the settings of an experiment that is being resumed.
    """
    given = scenario.given
    known = _known(scenario, stored)
    replay = known.get("replay", "once") if use.may_have_log else None
    specs = known.get("policy") or [_default_policy(scenario, use, replay)]
    if "goal" in given and "policy" not in given and specs == [_DECIDING_TALLY]:
        specs = ["tally"]
    name, in_brackets = split_spec(specs[0], "--policy")
    policy = find_policy(PolicySettings(name))
    usual: dict[str, Any] = {}
    if use.has_rewards_at_sites:
        usual["clip"] = None
    if use.is_live:
        usual["on_loss"] = "evict" if policy.can.keep_evidence else "wait"
    if use in (Use.SERVED, Use.MEASURED_LIVE):  # An application may join a mesh that measures.
        usual["sticky_for"] = None
    if use is Use.SERVED:
        usual["reward_window"] = SERVED_WINDOW
        if "metric" not in given:
            usual["default_reward"] = _silence(scale)
        if "min_duration" in policy.parameters.flags and "min_duration" not in in_brackets:
            usual["min_duration"] = SERVED_MIN_DURATION
    defaults = {name: known.get(name, value) for name, value in usual.items()}
    return Scenario.of(given, defaults | {"policy": specs, "replay": replay}, scenario.format)


def with_privacy(
    scenario: Scenario, use: Use, graph: Graph, policy: Description, stored: Settings
) -> Scenario:
    """With a horizon, rewards that are at the sites are masked wherever that can be done."""
    if use not in (Use.LOGS_AT_SITES, Use.MEASURED):
        return scenario
    is_possible = policy.can.be_private and allows_privacy(graph)
    return scenario.with_defaults(private=_known(scenario, stored).get("private", is_possible))


def _known(scenario: Scenario, stored: Settings) -> Settings:
    return {**earlier_defaults(scenario.format, scenario.given), **stored, **scenario.given}


def settings_in(config: ExperimentConfig) -> dict[str, Any]:
    """The settings that an experiment runs with, as a user would give them."""
    policy, scale = config.policy, config.scale
    usual = {} if policy.is_custom else find_policy(policy).simulator.usual
    specs = [spec for spec, each in usual.items() if each.goal == policy.goal]
    again = "in-order" if config.draw == "in-order" else "sample"
    return {
        **values_of(config),
        **({"policy": specs[:1]} if specs else {}),
        "range": str(scale),
        "minimize": scale.minimize,
        "threshold": scale.threshold,
        "tolerance": policy.tolerance * scale.width,
        "replay": "once" if is_once(config.draw) else again,
        "on_loss": "evict" if config.may_evict else "wait",
        **names_in(config.launch or Launch.of_reward(scale), config.arms),
    }


def _default_policy(scenario: Scenario, use: Use, replay: str | None) -> str:
    """The first that suits the use, and has all the settings that were given."""
    if scenario.given.keys() & set(LAUNCH_SETTINGS):
        return "split"
    if use is Use.MEASURED:
        specs = [_DECIDING_TALLY, "split", "drrb"]
    elif use.is_live or replay == "once":
        specs = ["split", "tally", "drrb"]
    elif scenario.experiment.weights != "equal":
        return "split"
    else:
        return "tally" if scenario.given.get("private") else "drrb"
    return next((spec for spec in specs if _suits(spec, scenario, use)), specs[0])


def _suits(spec: str, scenario: Scenario, use: Use) -> bool:
    policy = built_in()[split_spec(spec, "--policy")[0]]
    given = scenario.given.keys() & settings_of(PolicyTuning)
    # Live traffic sets its own weights, so only the other policies can weigh sites equally.
    insists_on_equal = use.is_live and scenario.given.get("weights") == "equal"
    return (
        given <= set(policy.parameters.flags)
        and (policy.can.weigh_sites or scenario.experiment.weights == "equal")
        and not (policy.can.weigh_sites and insists_on_equal)
    )


def _silence(scale: Scale) -> float:
    """What no reward stands for: 0 if the range has gains and losses, or else the worst."""
    worst = scale.high if scale.minimize else scale.low
    if scale.threshold is None:
        return 0.0 if scale.low < 0 < scale.high else worst
    if scale.low <= 0 <= scale.high and not scale.to_unit(0.0):
        return 0.0
    return worst if isfinite(worst) else nextafter(scale.threshold, inf if scale.minimize else -inf)
