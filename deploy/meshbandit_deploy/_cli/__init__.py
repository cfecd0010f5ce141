"""The ``meshbandit`` command."""

from meshbandit_deploy._cli.entry import app_for, main

__all__ = ["app_for", "main"]
