"""Finds the built-in policies, by importing each folder beside this file."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from meshbandit._base import InputError, suggestion
from meshbandit._policies.description import Description, Use
from meshbandit._protocol import PolicySettings


@cache
def built_in() -> Mapping[str, Description]:
    """Every built-in policy by name. Those that are some run's default come first."""
    package = import_module(__name__.rpartition(".")[0])
    found: list[Description] = []
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        if module.ispkg:
            found += getattr(import_module(module.name), "DESCRIPTIONS", ())
    return {each.name: each for each in sorted(found, key=lambda each: not each.default_for)}


def describe_built_in(settings: PolicySettings) -> Description:
    policies, name = built_in(), settings.name
    if name not in policies:
        raise InputError(f"--policy {name}: no such policy; {suggestion(name.lower(), policies)}")
    return policies[name]


def default_for(use: Use) -> str:
    """The name of the policy that such a run has when the user names none."""
    (name,) = (name for name, each in built_in().items() if use in each.default_for)
    return name
