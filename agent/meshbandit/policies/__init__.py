"""What a user's own policy is written against. These names keep working in later releases."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from meshbandit._policies.lockstep import Context, Inbox, Outbox, Policy, Pulls, Received

__all__ = ["Context", "Inbox", "Outbox", "Policy", "Pulls", "Received"]


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(import_module("meshbandit._policies.lockstep"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
