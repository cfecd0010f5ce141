"""The events and rewards that a client holds until the sidecar is back."""

import threading
from collections import Counter, OrderedDict, deque
from typing import NamedTuple

from meshbandit._base import quoted
from meshbandit._base.system import Throttle, log

_MOST_NAMES, _OTHER_NAMES = 64, "(other)"


class Report(NamedTuple):
    """An event or a reward. Its body has an id, so it may be sent any number of times."""

    owner: str  # A visitor's key, or a choice's id.
    name: str
    path: str
    body: bytes


class Backlog:
    """Each visitor's reports stay in their order. Any thread may call it."""

    def __init__(self, most: int) -> None:
        self.size, self._most = 0, most
        self._dropped = Counter[str]()
        self._by_owner: OrderedDict[str, deque[Report]] = OrderedDict()
        self._lock, self._throttle = threading.Lock(), Throttle()

    @property
    def dropped(self) -> dict[str, int]:
        with self._lock:
            return dict(self._dropped)

    def add(self, report: Report) -> bool:
        with self._lock:
            if has_room := self.size < self._most:
                self._by_owner.setdefault(report.owner, deque()).append(report)
                self.size += 1
        if not has_room:
            self.note_dropped(report, f"the sidecar is away, and {self._most:,} are held already")
        return has_room

    def first(self, owner: str | None = None) -> Report | None:
        """The oldest of one owner or, with none, of each in turn, so that none blocks the rest."""
        with self._lock:
            if owner is None and self._by_owner:
                self._by_owner.move_to_end(owner := next(iter(self._by_owner)))
            reports = self._by_owner.get(owner or "")
            return reports[0] if reports else None

    def remove(self, report: Report) -> bool:
        """Take out what ``first`` gave. False if another thread has done so."""
        with self._lock:
            reports = self._by_owner.get(report.owner)
            if not reports or reports[0] is not report:
                return False
            reports.popleft()
            self.size -= 1
            if not reports:
                del self._by_owner[report.owner]
            return True

    def note_dropped(self, report: Report, cause: str) -> None:
        with self._lock:
            has_room = report.name in self._dropped or len(self._dropped) < _MOST_NAMES
            name = report.name if has_room else _OTHER_NAMES
            self._dropped[name] += 1
            line = self._throttle.line(name, f"dropped an event {quoted(report.name)}: {cause}")
        if line:
            log.warning("%s", line)
