"""How applications and measurements reach an agent."""

from meshbandit._api.python.api import join, join_sync
from meshbandit._api.python.live_agent import Choice, LiveAgent
from meshbandit._api.python.measuring import Measurer
from meshbandit._api.python.process import measurers, serve_site, serve_until_signal

__all__ = [
    "Choice",
    "LiveAgent",
    "Measurer",
    "join",
    "join_sync",
    "measurers",
    "serve_site",
    "serve_until_signal",
]
