"""The events that wait to be sent to their visitors' homes, and those that have come here."""

from meshbandit._base import limits
from meshbandit._mesh.messages import EVENTS_IN_A_MESSAGE, EventsTaken, SentEvent
from meshbandit._serving.choices.records import Delivered, Forwarded, Received
from meshbandit._serving.choices.table import RowTable
from meshbandit._storage import Changes, Rows, Schema

_STARTS_KEPT = 64  # Of each other site. No message outlives so many restarts of its sender.


class TransitState(Schema):
    """Each home's events are numbered as they come. A span is of those that wait in the table."""

    spans: dict[int, tuple[int, int]] = {}  # By home, the first and the end.  # noqa: RUF012
    taken: dict[int, dict[str, int]] = {}  # By site and start, the last number.  # noqa: RUF012


class Transit:
    """An event is sent until its home has stored it, and is taken there only once.

    A snapshot adds a row with a home's new events, so its cost does not grow with the backlog.
    """

    def __init__(self, rows: Rows, experiment: int, state: TransitState) -> None:
        self._rows, self._experiment, self._state = rows, experiment, state
        self.taken = state.taken
        self.queues: dict[int, list[SentEvent]] = {}  # By home.
        self._ends = {home: end for home, (_, end) in state.spans.items()}
        for home, (first, end) in state.spans.items():
            stored = [each for row in self._table(home).scan(0, None) for each in row]
            self.queues[home] = stored[first - end :]
        self.size = sum(map(len, self.queues.values()))

    def _table(self, home: int) -> RowTable[list[SentEvent]]:
        """A row's key is the number of its last event."""
        return RowTable(self._rows, self._experiment, b"t" + home.to_bytes(4), list[SentEvent])

    def spill(self, changes: Changes) -> TransitState:
        """Bring the table up to date, and give the rest of the state."""
        spans = self._state.spans
        for home, end in list(self._ends.items()):
            table, queue = self._table(home), self.queues.get(home, [])
            (old_first, old_end), first = spans.get(home, (0, 0)), end - len(queue)
            if first > old_first:
                table.drop_below(changes, first)
            if new := queue[max(old_end - first, 0) :]:
                table.put(changes, end - 1, new)
            spans[home] = first, end
            if not queue:
                del spans[home], self._ends[home]
        return self._state

    def clear(self) -> None:
        self.queues.clear()
        self.taken.clear()
        self.size = 0

    def has_room_for(self, home: int) -> bool:
        """A home gets half of what the others leave, so one that is gone blocks none of them."""
        return self.size + len(self.queues.get(home, ())) < 2 * limits.EVENTS_IN_TRANSIT

    def on_forwarded(self, event: Forwarded) -> None:
        self.queues.setdefault(event.home, []).append(event.sent)
        self._ends[event.home] = self._ends.get(event.home, 0) + 1
        self.size += 1

    def batch_for(self, home: int) -> list[SentEvent]:
        return self.queues.get(home, [])[:EVENTS_IN_A_MESSAGE]

    def covered_by(self, home: int, taken: EventsTaken) -> int:
        """How many of the waiting events an acknowledgement is about."""
        names = [(each.start, each.number) for each in self.batch_for(home)]
        last = taken.start, taken.number
        return names.index(last) + 1 if last in names else 0

    def on_delivered(self, event: Delivered) -> None:
        del self.queues[event.home][: event.count]
        self.size -= event.count
        if not self.queues[event.home]:
            del self.queues[event.home]

    def is_new(self, source: int, sent: SentEvent) -> bool:
        return sent.number > self.taken.get(source, {}).get(sent.start, -1)

    def on_received(self, event: Received) -> None:
        starts = self.taken.setdefault(event.source, {})
        starts[event.start] = event.number
        if len(starts) > _STARTS_KEPT:
            del starts[next(iter(starts))]
