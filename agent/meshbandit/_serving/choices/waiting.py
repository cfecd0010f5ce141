"""The choices that wait for a reward: the newest in memory, and all others in the journal."""

from collections import OrderedDict, deque
from collections.abc import Iterator

from meshbandit._serving.choices.records import Chosen
from meshbandit._serving.choices.table import RowTable
from meshbandit._storage import Changes, Schema

# A row holds the choices of so many consecutive serial numbers. Requests wait while rows are
# written, so few are better, but SQLite gives a row of more than about 480 bytes a page of its own.
_SERIALS_IN_A_ROW = 6
_ROWS_READ_AHEAD = 6


class WaitingState(Schema):
    """The table has ``count`` waiting choices, with serial numbers from ``first`` up to ``end``."""

    count: int = 0
    first: int = 0
    end: int = 0


class WaitingChoices:
    """The table changes only with a snapshot, so later events can be replayed on top of it."""

    def __init__(self, table: RowTable[list[Chosen]], state: WaitingState) -> None:
        self._table, self.state = table, state
        self.recent: OrderedDict[int, Chosen] = OrderedDict()  # Made since the snapshot.
        self._settled: set[int] = set()  # Since the snapshot, but still in the table.
        self._front: deque[Chosen] = deque()  # The table's first choices.
        self.count = state.count  # Of all, wherever they are.

    def __iter__(self) -> Iterator[int]:
        stored = (each.serial for each in self._scan(None))
        return iter([*filter(self._may_wait, stored), *self.recent])

    def get(self, serial: int) -> Chosen | None:
        if serial >= self.state.end:
            return self.recent.get(serial)
        if not self._may_wait(serial):
            return None
        row = self._table.get(serial // _SERIALS_IN_A_ROW) or ()
        return next((each for each in row if each.serial == serial), None)

    def _may_wait(self, serial: int) -> bool:
        return serial >= self.state.first and serial not in self._settled

    def _scan(self, most_rows: int | None) -> list[Chosen]:
        """The choices in the table from ``first`` on, with those that have settled since."""
        rows = self._table.scan(self.state.first // _SERIALS_IN_A_ROW, most_rows)
        return [each for row in rows for each in row if each.serial >= self.state.first]

    def add(self, chosen: Chosen) -> None:
        self.recent[chosen.serial] = chosen
        self.count += 1

    def remove(self, serial: int) -> None:
        self.count -= 1
        if self.recent.pop(serial, None) is None:
            self._settled.add(serial)
            self.state.count -= 1

    def oldest(self) -> Chosen | None:
        state, front = self.state, self._front
        while state.count:
            if not front:
                front.extend(self._scan(_ROWS_READ_AHEAD))
            if front[0].serial not in self._settled:
                return front[0]
            state.first = front.popleft().serial + 1
        return next(iter(self.recent.values()), None)

    def spill(self, changes: Changes) -> None:
        """Bring the table up to date, and free the memory."""
        state, table = self.state, self._table
        if not state.count:
            state.first = state.end
        first_row = state.first // _SERIALS_IN_A_ROW
        if self._settled:
            table.drop_below(changes, first_row)
        added: dict[int, list[Chosen]] = {
            row: [] for serial in self._settled if (row := serial // _SERIALS_IN_A_ROW) >= first_row
        }
        for serial, chosen in self.recent.items():
            added.setdefault(serial // _SERIALS_IN_A_ROW, []).append(chosen)
        for row, choices in added.items():
            stored = table.get(row) if row * _SERIALS_IN_A_ROW < state.end else None
            kept = [each for each in stored or () if self._may_wait(each.serial)]
            table.put(changes, row, kept + choices or None)
        if self.recent:
            state.end = next(reversed(self.recent)) + 1
        state.count += len(self.recent)
        self.recent.clear()
        self._settled.clear()
        self._front.clear()
