"""The event loop that connects a site's core to sockets, a timer and a disk."""

from meshbandit._site.runtime.agent import Agent
from meshbandit._site.runtime.options import AgentOptions
from meshbandit._site.runtime.serving import Companion, serve

__all__ = ["Agent", "AgentOptions", "Companion", "serve"]
