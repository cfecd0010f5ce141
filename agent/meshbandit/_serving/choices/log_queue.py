"""Holds what the decision log is to get, until the journal says that it has been written."""

from meshbandit._base import limits
from meshbandit._serving.choices.records import Line, PeriodEnded, Written
from meshbandit._serving.choices.table import RowTable
from meshbandit._storage import Changes, Rows, Schema

Item = Line | PeriodEnded


class LogQueueState(Schema):
    """The table has the batches from ``first`` up to ``end``. The rest is the log's position."""

    is_on: bool = False
    first: int = 0
    end: int = 0
    file: str | None = None
    size: int = 0
    done: int = 0  # How many items of the first batch have been written.


class LogQueue:
    """A queue. Replaying the journal fills it again, so nothing is lost with the process."""

    def __init__(self, rows: Rows, experiment: int, state: LogQueueState, is_stored: bool) -> None:
        self.state, self._is_stored = state, is_stored
        self.dropped = 0  # Only with no journal, while the log cannot be written.
        self.error: str | None = None  # Why the log could not be written, at the last try.
        self._table = RowTable(rows, experiment, b"d", list[Item])
        self._recent: list[Item] = []

    def __bool__(self) -> bool:
        return bool(self._recent) or self.has_backlog

    def add(self, item: Item) -> None:
        if self._is_stored or len(self._recent) < limits.UNWRITTEN_LINES:
            self._recent.append(item)
        else:
            self.dropped += 1

    @property
    def has_backlog(self) -> bool:
        """Whether some items have waited for so long that they were moved to the table."""
        return self.state.first < self.state.end

    def peek(self) -> list[Item]:
        """The oldest items. More may be added, and spilled, before these are ``Written``."""
        if self.has_backlog:
            return self._table.scan(self.state.first, 1)[0][self.state.done :]
        return list(self._recent)

    def on_written(self, event: Written) -> None:
        state = self.state
        state.file, state.size = event.file, event.size
        if not self.has_backlog:
            del self._recent[: event.count]
        elif event.count < len(self.peek()):
            state.done += event.count
        else:
            state.first, state.done = state.first + 1, 0

    def spill(self, changes: Changes) -> None:
        """Bring the table up to date, and free the memory."""
        if self.state.first:
            self._table.drop_below(changes, self.state.first)
        if self._recent:
            self._table.put(changes, self.state.end, self._recent)
            self.state.end += 1
            self._recent = []
