"""Refuses a run that this machine cannot hold, before any process starts."""

import resource

import psutil

from meshbandit._base import InputError
from meshbandit_coordinator._graphs import Graph

_SPARE_FILES = 64
_AGENT_BYTES = 9 * 2**20
_CONNECTION_BYTES = 150 * 2**10


def require_open_files(count: int, what: str) -> None:
    """Raise this process's limit, which its children inherit, if the system allows it."""
    needed = count + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and hard < needed:
        raise InputError(f"{what} need {needed:,} open files, but `ulimit -Hn` allows {hard:,}")
    if soft != resource.RLIM_INFINITY and soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def require_room_for(graph: Graph) -> None:
    agents = len(graph.sites)
    require_open_files(3 * agents, f"{agents:,} agents")
    needed = agents * _AGENT_BYTES + 2 * len(graph.edges) * _CONNECTION_BYTES
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{agents:,} agents with {len(graph.edges):,} links need about {needed / 2**30:.1f} GiB"
            f" of memory, and {free / 2**30:.1f} GiB is free; use simulate, or a sparser graph"
        )
