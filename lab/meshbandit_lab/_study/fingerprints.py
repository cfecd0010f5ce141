"""Names a simulation by all that shapes its trials, so that a sweep never resumes from others."""

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import joblib
import msgspec

from meshbandit._site.plugins import plugin_class
from meshbandit._storage.migrations import earlier_sweep_fingerprint
from meshbandit_coordinator._scenario import Problem

_NOT_SHAPING = ("out", "policy", "trials")  # A trial is the same however many others there are.


class Fingerprints(NamedTuple):
    """The names that stored trials of one simulation may have."""

    current: str
    earlier: tuple[str, ...]  # Those that the last release may have given.


def fingerprints(problem: Problem, label: str) -> Fingerprints:
    """They cover the release, the settings, what the files hold, and a user's policy's code."""
    given, policy = problem.scenario.given, problem.policies[label]
    settings = {name: _contents(given[name]) for name in given if name not in _NOT_SHAPING}
    code = list(_definition(plugin_class(policy), set())) if policy.is_custom else None
    fields = msgspec.to_builtins(policy)
    parts = (
        version("meshbandit"),
        settings,
        label,
        fields if code is None else (policy.options, policy.mixing, policy.perron_beta, code),
    )
    current = hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]
    earlier = (settings, settings | _without_weights(given.get("topology")))
    return Fingerprints(
        current, tuple(earlier_sweep_fingerprint(each, label, fields, code) for each in earlier)
    )


def _without_weights(topology: Any) -> dict[str, str]:
    """The digest of a networkx graph's file as release 0.2 wrote it, which had no weights."""
    if not isinstance(topology, str) or Path(topology).name != "topology.json":
        return {}
    bare = re.sub(rb', "weight": [^,}]+', b"", Path(topology).read_bytes())
    return {"topology": hashlib.sha256(bare).hexdigest()}


def _contents(value: Any) -> Any:
    """A file counts by what it holds, so it may move but not change."""
    if isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113 (never raises)
        with Path(value).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return value


def _definition(thing: Any, seen: set[int]) -> Iterator[str]:
    """The code of a class or function, and of all the user's own that it refers to.

    A class from a notebook has no source file, so this reads the compiled code.
    """
    if isinstance(thing, type | FunctionType | ModuleType):
        yield thing.__name__
        if id(thing) in seen or _is_library(inspect.getmodule(thing)):
            return
        seen.add(id(thing))
    if (parts := _parts(thing)) is None:
        yield _value(thing)
    for part in parts or ():
        yield from _definition(part, seen)


def _is_library(module: ModuleType | None) -> bool:
    if module is None:
        return False
    package = module.__name__.partition(".")[0]
    is_installed = "-packages" in (getattr(module, "__file__", None) or "")
    return is_installed or package in sys.stdlib_module_names or package.startswith("meshbandit")


def _parts(thing: Any) -> list[Any] | None:
    if isinstance(thing, type | ModuleType):
        members = {name: each for name, each in vars(thing).items() if _is_defined(name, each)}
        return [*getattr(thing, "__bases__", ()), *members, *members.values()]
    if isinstance(thing, FunctionType):
        used = [thing.__globals__.get(name) for name in _names(thing.__code__)]
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *used, *enclosed]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, *thing.co_consts]
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__func__]
    return [thing.fget] if isinstance(thing, property) else None


def _is_defined(name: str, member: Any) -> bool:
    """False for what Python itself adds to a class or a module."""
    return isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))


def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return [*code.co_names, *inner]


def _value(thing: Any) -> str:
    try:
        return str(joblib.hash(dict(thing) if hasattr(thing, "keys") else thing))
    except Exception:  # What cannot be pickled, such as a lock, is known by its type alone.
        return type(thing).__qualname__
