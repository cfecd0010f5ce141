"""Simulations and sweeps for notebooks, and the paper's bounds.

The names in ``__all__`` are the public interface. Modules that start with an underscore are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from meshbandit_lab._study import Results, Simulation, Sweep, Table, simulate, sweep

__all__ = ["Results", "Simulation", "Sweep", "Table", "simulate", "sweep"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that importing the package costs no numpy.
    if name in __all__:
        return getattr(import_module("meshbandit_lab._study"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
