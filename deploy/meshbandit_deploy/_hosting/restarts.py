"""What a launcher does when an agent that it started dies, whether a process or a container."""

from collections import Counter
from dataclasses import dataclass

from meshbandit._base.system import log, now
from meshbandit_coordinator._membership import Outcome
from meshbandit_coordinator._server import Coordinator

FRUITLESS_RESTARTS = 10


@dataclass(frozen=True)
class Death:
    """How an agent ended. A crash is any end that it did not choose, such as a kill."""

    site: int
    cause: str
    is_crash: bool
    is_bad_input: bool = False


class Restarts:
    """An agent that crashed and has a journal starts again, unless it never gets any further."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._slots: dict[int, int] = {}
        self._fruitless: Counter[int] = Counter()

    @property
    def slot(self) -> int:
        """The furthest that any agent has got."""
        return max(self._slots.values(), default=0)

    def note_progress(self, site: int, slot: int) -> None:
        if slot > self._slots.get(site, 0):
            self._slots[site], self._fruitless[site] = slot, 0

    def should_restart(self, death: Death) -> bool:
        """If not, the coordinator has been told that the site is lost."""
        session, site = self._coordinator.session, death.site
        is_evicted = session.record.has_started and site not in session.members()
        if is_evicted or session.outcome is not None:
            return False
        name, has_journal = session.problem.sites[site], bool(session.problem.scenario.mesh.state)
        if death.is_crash and has_journal and self._fruitless[site] < FRUITLESS_RESTARTS:
            self._fruitless[site] += 1
            log.warning("%s: %s; restarting it", name, death.cause)
            return True
        # Only the launcher could bring this agent back, so `--on-loss wait` would wait for ever.
        if death.is_bad_input or session.on_loss != "evict":
            reason = f"{name} was lost: {death.cause}"
            self._coordinator.stop(Outcome("failed", reason, death.is_bad_input))
        session.lose(site, death.cause, now())
        return False
