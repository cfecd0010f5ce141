"""The events that wait to be sent to their visitors' homes, and those that have come here."""

from meshbandit._mesh.messages import EVENTS_IN_A_MESSAGE, EventsTaken, SentEvent
from meshbandit._serving.choices.records import Delivered, Forwarded, Received
from meshbandit._storage import Schema

_STARTS_KEPT = 64  # Of each other site. No message outlives so many restarts of its sender.


class Transit(Schema):
    """An event is sent until its home has stored it, and is taken there only once."""

    queues: dict[int, list[SentEvent]] = {}  # By home.  # noqa: RUF012
    taken: dict[int, dict[str, int]] = {}  # By site and start, the last number.  # noqa: RUF012
    size: int = 0

    def on_forwarded(self, event: Forwarded) -> None:
        self.queues.setdefault(event.home, []).append(event.sent)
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
