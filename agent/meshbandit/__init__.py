"""Find the option that is best on average over many sites, with no central server.

The names in ``__all__`` are the public interface. Modules that start with an underscore are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from meshbandit._base import (
    InputError,
    MeshbanditError,
    OutOfRangeError,
    RunError,
    UnknownChoiceError,
    UnknownExperimentError,
)

if TYPE_CHECKING:
    from meshbandit._api.calls import Choice
    from meshbandit._api.client import Client
    from meshbandit._api.python import LiveAgent, join, join_sync

__version__ = "0.3.0"

__all__ = [
    "Choice",
    "Client",
    "InputError",
    "LiveAgent",
    "MeshbanditError",
    "OutOfRangeError",
    "RunError",
    "UnknownChoiceError",
    "UnknownExperimentError",
    "join",
    "join_sync",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that importing the package costs no numpy.
    if name in __all__:
        folder = {"Choice": "calls", "Client": "client"}.get(name, "python")
        return getattr(import_module(f"meshbandit._api.{folder}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
