"""An agent inside a Python application: how it joins, and what the application then holds."""

from meshbandit._api.python.joining import join, join_sync
from meshbandit._api.python.live_agent import Choice, LiveAgent

__all__ = ["Choice", "LiveAgent", "join", "join_sync"]
