"""Turns specs such as ``drrb[radius=tight]``, and the flags beside them, into settings."""

import re
from collections.abc import Collection
from inspect import signature
from typing import Any

from meshbandit._base import InputError, listing, suggestion
from meshbandit._config import PolicySettings, Scale, values_of
from meshbandit._policies import Description, built_in, read_options
from meshbandit._site.plugins import find_policy
from meshbandit_coordinator._settings import SETTINGS, Scenario, Settings, flag

_SPEC = re.compile(r"\s*([^\[\]]+?)\s*(?:\[([^\[\]]*)\])?\s*")
_MOST_SIGMA = 1_000_000


def read_policies(scenario: Scenario, scale: Scale) -> dict[str, PolicySettings]:
    """Each policy's settings, under the spec that labels its results."""
    flags = values_of(scenario.experiment.tuning)
    unused = flags.keys() & scenario.given
    policies: dict[str, PolicySettings] = {}
    sigma = _unit_sigma(scenario, scale)
    for spec in scenario.experiment.policy or ():
        if spec in policies:
            raise InputError(f"--policy {spec} is given twice")
        name, own = split_spec(spec, "--policy")
        description = find_policy(PolicySettings(name))
        options = _options(spec, description, own)
        shared = {key: text for key, text in own.items() if key not in options}
        values = _with_flags(spec, description, shared, flags)
        unused -= values.keys() - shared.keys()
        values["tolerance"] = values.get("tolerance", 0.0) / scale.width
        if values["tolerance"] >= 1:
            raise InputError(f"the tolerance of {spec} covers the whole range {scale.of_means}")
        policies[spec] = PolicySettings(name, options=options, sigma=sigma, **values)
    if unused:
        name = min(unused)
        users = [each for each in built_in().values() if name in each.parameters.flags]
        other, needed = users[0].parameters.conditions.get(name, ("", ""))
        need = f" with {flag(other)} {needed}" if other else ""
        raise InputError(
            f"{flag(name)} is a setting of {listing(each.name for each in users)}{need}, and is not"
            f" used by {listing(policies)}; take it out of the flags or the scenario file"
        )
    return policies


def _unit_sigma(scenario: Scenario, scale: Scale) -> float | None:
    """The standard deviation of Gaussian rewards, as a share of the range."""
    if scenario.mesh.noise != "gaussian":
        if "sigma" in scenario.given:
            raise InputError("--sigma is used only with --noise gaussian")
        return None
    sigma = scenario.mesh.sigma / scale.width
    if not 1 / _MOST_SIGMA <= sigma <= _MOST_SIGMA:
        raise InputError(
            f"--sigma {scenario.mesh.sigma:g} must be within a factor of {_MOST_SIGMA:,} of the"
            f" width of the range {scale}"
        )
    return sigma


def split_spec(
    spec: str, option: str, switches: Collection[str] = ()
) -> tuple[str, dict[str, str]]:
    """The name in ``NAME[SETTING=VALUE,...]``, and the settings as text. Switches stand alone."""
    match = _SPEC.fullmatch(spec)
    items = [each.strip() for each in (match[2] or "").split(",")] if match else []
    pairs = [
        (f"{each}=true" if each in switches else each).partition("=") for each in items if each
    ]
    if match is None or not all(equals for _, equals, _ in pairs):
        raise InputError(f"{option} {spec}: write it as NAME or NAME[SETTING=VALUE,...]")
    own = {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}
    if len(own) < len(pairs):
        raise InputError(f"{option} {spec}: a setting is given twice")
    return match[1], own


def _options(spec: str, description: Description, own: dict[str, str]) -> dict[str, str]:
    """Those of the settings in brackets that are the policy's alone, checked but still as text."""
    options = {key: text for key, text in own.items() if key not in description.parameters.flags}
    declared = description.parameters.options
    known = (*description.parameters.flags, *(signature(declared).parameters if declared else ()))
    for key in options:
        if key not in known and not description.parameters.takes_any_option:
            advice = suggestion(key, known) if known else "it has none"
            raise InputError(
                f"--policy {spec}: {description.name} has no setting {key!r}; {advice}"
            )
    if declared:
        try:
            read_options(declared, options)
        except ValueError as error:
            raise InputError(f"--policy {spec}: {error}") from None
    return options


def _with_flags(
    spec: str, description: Description, own: dict[str, str], flags: Settings
) -> dict[str, Any]:
    values = {key: flags[key] for key in description.parameters.flags if flags[key] is not None}
    for key, text in own.items():
        values[key] = SETTINGS[key].convert(text, f"--policy {spec}: {key}")
    for key, (other, needed) in description.parameters.conditions.items():
        if key in values and values.get(other, flags[other]) != needed:
            if key in own:
                raise InputError(f"--policy {spec}: {key} is used only with {other}={needed}")
            del values[key]
    return values
