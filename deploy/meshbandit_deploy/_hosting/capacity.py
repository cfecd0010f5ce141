"""Checks that this machine can hold a run, before any process starts."""

import resource
from pathlib import Path

import psutil

from meshbandit._base import InputError
from meshbandit._base.system import log
from meshbandit_coordinator._graphs import Graph

_SPARE_FILES = 64
_FILES_PER_AGENT = 4  # Three for its connection, and one for an introduction.
_AGENT_BYTES = 9 * 2**20
_CONNECTION_BYTES = 150 * 2**10
_NEIGHBOUR_LIMIT = Path("/proc/sys/net/ipv4/neigh/default/gc_thresh3")
_USUAL_NEIGHBOUR_LIMIT = 1_024


def require_files_to_coordinate(agents: int) -> None:
    """Raise this process's limit, which its children inherit, if the system allows it."""
    needed, what = _FILES_PER_AGENT * agents + _SPARE_FILES, f"{agents:,} agents"
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and hard < needed:
        raise InputError(f"{what} need {needed:,} open files, but `ulimit -Hn` allows {hard:,}")
    if soft != resource.RLIM_INFINITY and soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def require_room_for(graph: Graph) -> None:
    agents = len(graph.sites)
    require_files_to_coordinate(agents)
    needed = agents * _AGENT_BYTES + 2 * len(graph.edges) * _CONNECTION_BYTES
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{agents:,} agents with {len(graph.edges):,} links need about {needed / 2**30:.1f} GiB"
            f" of memory, and {free / 2**30:.1f} GiB is free; use simulate, or a sparser graph"
        )


def warn_of_neighbour_table(graph: Graph, limit_file: Path = _NEIGHBOUR_LIMIT) -> None:
    """Warn if containers for this graph would overflow the kernel's table of ARP entries.

    One table serves all containers. Each end of a link takes an entry, as does each end of an
    agent's connection to the coordinator. When it is full, the kernel drops packets to the rest.
    """
    links = len({frozenset(edge) for edge in graph.edges.tolist()})
    needed = 2 * (links + len(graph.sites))
    try:
        limit, source = int(limit_file.read_text()), "here"
    except OSError:  # Linux shows it only outside containers.
        limit, source = _USUAL_NEIGHBOUR_LIMIT, "by default"
    if needed > limit:
        log.warning(
            "%s containers with %s links need %s entries in the kernel's neighbour table, which"
            " holds %s %s. If links stall, run `sysctl net.ipv4.neigh.default.gc_thresh3=%d` on"
            " Docker's host, or use a sparser graph",
            *(f"{each:,}" for each in (len(graph.sites), links, needed, limit)),
            source,
            2 * needed,
        )
