"""The ``meshbandit`` command."""

from meshbandit_deploy._cli.commands import main
from meshbandit_deploy._cli.flags import default_text

__all__ = ["default_text", "main"]
