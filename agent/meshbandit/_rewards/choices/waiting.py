"""The choices that wait for a reward: the newest in memory, and all others in the journal."""

from collections import OrderedDict, deque
from collections.abc import Iterator

from meshbandit._rewards.choices.records import Chosen
from meshbandit._rewards.choices.table import Table
from meshbandit._state import Changes, Schema

_READ_AHEAD = 32


class WaitingState(Schema):
    """The table has ``count`` waiting choices, with serial numbers from ``first`` up to ``end``."""

    count: int = 0
    first: int = 0
    end: int = 0


class WaitingChoices:
    """The table changes only with a snapshot, so later events can be replayed on top of it."""

    def __init__(self, table: Table[Chosen], state: WaitingState) -> None:
        self._table, self.state = table, state
        self._recent: OrderedDict[int, Chosen] = OrderedDict()  # Made since the snapshot.
        self._settled: set[int] = set()  # Since the snapshot, but still in the table.
        self._front: deque[Chosen] = deque()  # The table's first rows.
        self.count = state.count  # Of all, wherever they are.

    @property
    def in_memory(self) -> int:
        """How many rows the next ``spill`` would add."""
        return len(self._recent)

    def __iter__(self) -> Iterator[int]:
        stored = (each.serial for each in self._table.scan(self.state.first, None))
        return iter([*(each for each in stored if each not in self._settled), *self._recent])

    def get(self, serial: int) -> Chosen | None:
        if serial >= self.state.end:
            return self._recent.get(serial)
        may_wait = serial >= self.state.first and serial not in self._settled
        return self._table.get(serial) if may_wait else None

    def add(self, chosen: Chosen) -> None:
        self._recent[chosen.serial] = chosen
        self.count += 1

    def remove(self, serial: int) -> None:
        self.count -= 1
        if self._recent.pop(serial, None) is None:
            self._settled.add(serial)
            self.state.count -= 1

    def oldest(self) -> Chosen | None:
        state, front = self.state, self._front
        while state.count:
            if not front:
                front.extend(self._table.scan(state.first, _READ_AHEAD))
            if front[0].serial not in self._settled:
                return front[0]
            state.first = front.popleft().serial + 1
        return next(iter(self._recent.values()), None)

    def spill(self, changes: Changes) -> None:
        """Bring the table up to date, and free the memory."""
        state, table = self.state, self._table
        if not state.count:
            state.first = state.end
        if self._settled:
            table.drop_below(changes, state.first)
        for serial in self._settled:
            if serial >= state.first:
                table.put(changes, serial, None)
        for serial, chosen in self._recent.items():
            table.put(changes, serial, chosen)
            state.end = serial + 1
        state.count += len(self._recent)
        self._recent.clear()
        self._settled.clear()
        self._front.clear()
