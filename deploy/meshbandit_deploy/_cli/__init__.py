"""The ``meshbandit`` command."""

from meshbandit_deploy._cli.commands import main

__all__ = ["main"]
