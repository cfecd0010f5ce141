"""An agent inside a Python application: how it joins, and what the application then holds."""

from meshbandit._api.python.joining import join, join_sync
from meshbandit._api.python.listings import listing_of
from meshbandit._api.python.live_agent import LiveAgent, status_of

__all__ = ["LiveAgent", "join", "join_sync", "listing_of", "status_of"]
