"""When an agent syncs its journal, and how an application's calls wait for that."""

import threading
from collections.abc import Callable

from meshbandit._config import MeshConfig
from meshbandit._site.runtime.options import AgentOptions
from meshbandit._storage.disk import Syncing

SYNC_SECONDS = 1.0
"""No write stays unsynced for much longer, in a journal that is synced at all."""


def syncing_of(options: AgentOptions, mesh: MeshConfig | None, *, is_sidecar: bool) -> Syncing:
    """The agent's own flag comes first, then the coordinator's, and then the default."""
    if options.durable is not None:
        return Syncing.BEFORE_ANSWERS if options.durable else Syncing.NEVER
    if is_sidecar or (mesh is not None and mesh.durable):
        return Syncing.BEFORE_ANSWERS
    is_live = options.feed == "live" or (mesh is not None and mesh.is_live)
    return Syncing.SOON if is_live else Syncing.NEVER


class SyncedCall:
    """Holds the agent's lock for a call, and syncs once it has let go of it.

    Other threads and the mesh go on during the sync, and calls that end meanwhile share the next.
    """

    def __init__(self, lock: "threading.RLock", sync: Callable[[], None]) -> None:
        self._lock, self._sync = lock, sync
        self._depth = 0  # A call inside a batch leaves the sync to the batch.

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1

    def __exit__(self, *details: object) -> None:
        self._depth -= 1
        is_outermost = self._depth == 0
        self._lock.release()
        if is_outermost:
            self._sync()
