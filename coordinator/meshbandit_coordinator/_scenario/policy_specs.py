"""Turns specs such as ``drrb[radius=tight]``, and the flags beside them, into settings."""

import re
from typing import Any

from meshbandit._base import InputError, Scale, listing, suggestion
from meshbandit._protocol import BUILT_IN, PolicySettings
from meshbandit_coordinator._settings import Scenario, convert, flag

_SPEC = re.compile(r"\s*([^\[\]]+?)\s*(?:\[([^\[\]]*)\])?\s*")
_USED_BY = {
    "drrb": ("delta", "radius", "mixing", "perron_beta", "q"),
    "tally": ("delta", "goal", "tolerance", "interval"),
}
_NEEDS = {"q": ("radius", "paper"), "perron_beta": ("mixing", "perron")}


def read_policies(scenario: Scenario, scale: Scale) -> dict[str, PolicySettings]:
    """Each policy's settings, under the spec that labels its results."""
    unused = {name for names in _USED_BY.values() for name in names} & scenario.given
    policies: dict[str, PolicySettings] = {}
    for spec in scenario.policy or ["tally" if scenario.live else "drrb"]:
        if spec in policies:
            raise InputError(f"--policy {spec} is given twice")
        name, own = _split(spec)
        if name not in BUILT_IN:
            policies[spec] = PolicySettings(name, options=own)
            continue
        values = _with_flags(spec, name, own, scenario)
        unused -= values.keys() - own.keys()
        values["tolerance"] = values.get("tolerance", 0.0) / scale.width
        policies[spec] = PolicySettings(name, **values)
    if unused:
        name = min(unused)
        users = listing(policy for policy, names in _USED_BY.items() if name in names)
        need = f" with {flag(_NEEDS[name][0])} {_NEEDS[name][1]}" if name in _NEEDS else ""
        raise InputError(
            f"{flag(name)} is a setting of {users}{need}, and is not used by {listing(policies)};"
            " take it out of the flags or the scenario file"
        )
    return policies


def _split(spec: str) -> tuple[str, dict[str, str]]:
    match = _SPEC.fullmatch(spec)
    pairs = (
        [each.partition("=") for each in (match[2] or "").split(",") if each.strip()]
        if match
        else []
    )
    if match is None or not all(equals for _, equals, _ in pairs):
        raise InputError(f"--policy {spec}: write it as NAME or NAME[SETTING=VALUE,...]")
    if match[1] not in BUILT_IN and ":" not in match[1]:
        raise InputError(
            f"--policy {spec}: no such policy; {suggestion(match[1].lower(), BUILT_IN)}"
        )
    own = {key.strip().replace("-", "_"): value.strip() for key, _, value in pairs}
    if len(own) < len(pairs):
        raise InputError(f"--policy {spec}: a setting is given twice")
    return match[1], own


def _with_flags(spec: str, name: str, own: dict[str, str], scenario: Scenario) -> dict[str, Any]:
    known = _USED_BY.get(name, ())
    values = {key: getattr(scenario, key) for key in known if key in scenario.given}
    for key, text in own.items():
        if key not in known:
            advice = suggestion(key, known) if known else "it has none"
            raise InputError(f"--policy {spec}: {name} has no setting {key!r}; {advice}")
        values[key] = convert(key, text, f"--policy {spec}: {key}")
    for key, (other, needed) in _NEEDS.items():
        if key in values and values.get(other, getattr(scenario, other)) != needed:
            if key in own:
                raise InputError(f"--policy {spec}: {key} is used only with {other}={needed}")
            del values[key]
    return values
