"""Starts and supervises agent processes. It loads no graph library, as agents fork from it."""

from meshbandit_deploy._process.spawner import Event, Launch, load_for_agents, spawn_agents
from meshbandit_deploy._process.supervisor import IMAGE_USER, STOP_SIGNALS, exit_code_of, supervise

__all__ = [
    "IMAGE_USER",
    "STOP_SIGNALS",
    "Event",
    "Launch",
    "exit_code_of",
    "load_for_agents",
    "spawn_agents",
    "supervise",
]
