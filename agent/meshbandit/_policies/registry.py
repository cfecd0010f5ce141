"""Finds the built-in policies, by importing each folder beside this file."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from meshbandit._base import InputError, suggestion
from meshbandit._config import PolicySettings
from meshbandit._policies.description import Description


@cache
def built_in() -> Mapping[str, Description]:
    """Every built-in policy by name. The baselines come last."""
    package = import_module(__name__.rpartition(".")[0])
    found: list[Description] = []
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        if module.ispkg:
            found += getattr(import_module(module.name), "DESCRIPTIONS", ())
    return {each.name: each for each in sorted(found, key=lambda each: not each.can.serve_live)}


def describe_built_in(settings: PolicySettings) -> Description:
    policies, name = built_in(), settings.name
    if name not in policies:
        raise InputError(f"--policy {name}: no such policy; {suggestion(name.lower(), policies)}")
    return policies[name]
