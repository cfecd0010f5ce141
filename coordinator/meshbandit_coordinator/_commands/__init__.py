"""Carries out an operator's commands, without I/O. ``CoordinatorCore`` is the way in."""

from meshbandit_coordinator._commands.core import CoordinatorCore, Incoming

__all__ = ["CoordinatorCore", "Incoming"]
