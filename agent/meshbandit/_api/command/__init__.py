"""The command ``meshbandit-agent``, and what ``meshbandit`` shares with it. It loads no numpy."""

from meshbandit._api.command.agent import agent, main
from meshbandit._api.command.application import Version, new_app, run_app
from meshbandit._api.command.parameters import with_flags

__all__ = ["Version", "agent", "main", "new_app", "run_app", "with_flags"]
