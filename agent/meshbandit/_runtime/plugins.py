"""Finds the code that a setting names: a user's class or function."""

import sys
from importlib import import_module
from inspect import isabstract
from pathlib import Path
from typing import Any

from meshbandit._base import InputError
from meshbandit._policies import Description, describe_built_in
from meshbandit._policies.lockstep import Policy, describe_plugin
from meshbandit._protocol import PolicySettings


def load(spec: str, flag: str) -> Any:
    """The object called ``MODULE:NAME``. MODULE is importable from here, or a ``.py`` file."""
    module, _, name = spec.rpartition(":")
    if not module or not name:
        raise InputError(f"{flag} {spec}: write it as MODULE:NAME")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).resolve().parent, Path(module).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        found = getattr(import_module(module), name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InputError(f"{flag} {spec}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"{flag} {spec}: {name} is neither a class nor a function")
    return found


def find_policy(settings: PolicySettings) -> Description:
    """The description of a built-in policy, or of the user's class, which this imports."""
    if not settings.is_custom:
        return describe_built_in(settings)
    spec = settings.name
    found = load(spec, "--policy")
    if not (isinstance(found, type) and issubclass(found, Policy)):
        raise InputError(f"--policy {spec}: not a subclass of meshbandit.policies.Policy")
    if isabstract(found) or not hasattr(found, "fields"):
        missing = ", ".join(sorted(found.__abstractmethods__)) or "fields"
        raise InputError(f"--policy {spec}: the class does not define {missing}")
    return describe_plugin(spec, found)
