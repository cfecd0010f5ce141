"""How applications and measurements reach an agent."""

from meshbandit._frontends.api import join, join_sync
from meshbandit._frontends.live_agent import Choice, LiveAgent
from meshbandit._frontends.measuring import Measurer
from meshbandit._frontends.process import measurers, serve_site, serve_until_signal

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
