"""The fields of every record that a journal can hold, messages in an outbox among them."""

import importlib
import pkgutil
import sys
from functools import reduce

import msgspec
from msgspec import inspect

from meshbandit import _policies
from meshbandit._mesh.messages import Body, Report
from meshbandit._policies.learning import History
from meshbandit._policies.split.live.open_periods import BookState, SamplerEvent
from meshbandit._serving import PlanFiller
from meshbandit._serving.choices import keys, log_queue, records, visitors
from meshbandit._storage import Schema
from meshbandit_coordinator._membership import records as coordinators

ROOTS = (
    *(records.Event, visitors.Activity, log_queue.Item, History, Report),
    *(PlanFiller.State, PlanFiller.Event, BookState, SamplerEvent),
    *(coordinators.MeshRecord, coordinators.AgentRecord, coordinators.ExperimentRecord),
)


def shapes():
    """A line for each kind of record: its tag, and its stored fields."""
    for module in pkgutil.walk_packages(_policies.__path__, f"{_policies.__name__}."):
        importlib.import_module(module.name)  # Most are otherwise loaded on first use.
    own = [each for each in vars(keys).values() if isinstance(each, type(msgspec.Struct))]
    roots = [*ROOTS, *own, *_descendants(Schema), *_descendants(Body)]
    found = {}
    for root in roots:
        _visit(inspect.type_info(root), found)
    return "".join(sorted(set(found.values()) - {""}))


def _descendants(base):
    """Those that a module of the product declares, whatever else this process has run.

    Heartbeats and the like are never stored. A doctest's type, or one that `wire` makes for a
    policy, bears its module's name and is not in it.
    """
    for kind in base.__subclasses__():
        module = kind.__module__
        if not module.startswith("meshbandit") or module.endswith((".envelope", ".routing")):
            continue
        if reduce(_attribute, kind.__qualname__.split("."), sys.modules[module]) is kind:
            yield kind
            yield from _descendants(kind)


def _attribute(owner, name):
    return getattr(owner, name, None)


def _visit(node, found):
    if isinstance(node, inspect.StructType | inspect.NamedTupleType):
        if node.cls in found:
            return
        names = [field.encode_name for field in node.fields]
        is_positional = getattr(node, "array_like", True)
        tag = getattr(node, "tag", None)
        text = " ".join(names if is_positional else sorted(names))
        found[node.cls] = f"{'' if tag is None else f'{tag}: '}{text}\n" if names else ""
    if isinstance(node, msgspec.Struct):
        for each in msgspec.structs.astuple(node):
            _visit(each, found)
    elif isinstance(node, tuple):
        for each in node:
            _visit(each, found)
