"""Each visitor's value on each metric, as the visitor's events make it.

A visitor is in the period's totals from the first request on, with the value of no event. Each
event inside a metric's window then revises that. So a metric is ready as soon as its own window has
passed, and a visitor who does nothing costs nothing more.
"""

from collections.abc import Sequence
from hashlib import blake2b

from meshbandit._base import RETRY_MARK, LeftOutCause, limits
from meshbandit._config import Launch, Metric
from meshbandit._serving.choices.records import Identified, Record, Tracked
from meshbandit._serving.choices.table import RowTable
from meshbandit._serving.sampler import MetricSampler, Sampler, Value
from meshbandit._storage import Changes, Rows

_DIGEST_BYTES = 8


def digest_of(id: str | None) -> bytes:
    """What is kept of an event's id. It need only differ from those of the same visitor.

    Its first byte is 0 if the id is only for retries.
    """
    if id is None:
        return b""
    digest = blake2b(id.encode(), digest_size=_DIGEST_BYTES).digest()
    return bytes([0 if id.endswith(RETRY_MARK) else digest[0] or 1]) + digest[1:]


class Activity(Record):
    """What one visitor's events have made, in the user's units. None stands for no event."""

    values: list[float | None]  # By metric, of the events inside its window.
    overall: list[float | None]  # The same, of all events however late.
    digests: bytes = b""

    def has(self, digest: bytes) -> bool:
        place = self.digests.find(digest) if digest else -1
        while place > 0 and place % _DIGEST_BYTES:
            place = self.digests.find(digest, place + 1)
        return place >= 0

    def has_room_for(self, digest: bytes) -> bool:
        """Ids that are only for retries never run out, and take no room from the others."""
        kinds = self.digests[::_DIGEST_BYTES]
        return not digest[0] or len(kinds) - kinds.count(0) < limits.EVENT_IDS or self.has(digest)

    def with_id(self, digest: bytes) -> "Activity":
        """A copy. Of the ids that are only for retries, it has the latest."""
        digests = self.digests + digest
        if (kinds := digests[::_DIGEST_BYTES]).count(0) > limits.EVENT_IDS:
            oldest = kinds.index(0) * _DIGEST_BYTES
            digests = digests[:oldest] + digests[oldest + _DIGEST_BYTES :]
        return Activity(self.values.copy(), self.overall.copy(), digests)


class Visitors:
    """By the serial number of each one's choice. The table changes only with a snapshot."""

    def __init__(
        self, launch: Launch, sampler: Sampler, rows: Rows, experiment: int, span: Sequence[int]
    ) -> None:
        """The table has serial numbers from the first of ``span`` up to the second."""
        self.launch, self._sampler, self._terms = launch, sampler, sampler.host.metrics
        self._table = RowTable(rows, experiment, b"v", Activity)
        self._first, self._end = span
        self._recent: dict[int, Activity] = {}
        self._kept = 0
        self._idle = Activity([None] * len(launch.metrics), [None] * len(launch.metrics))
        # If not, each choice just waits for one reward, and only the ids of events are kept.
        self.are_followed = bool(self._terms)

    def get(self, serial: int) -> Activity | None:
        activity = self._recent.get(serial)
        if activity is None and self._first <= serial < self._end:
            return self._table.get(serial)
        return activity

    def values(self, serial: int) -> list[float | None]:
        """Before clipping. Only the one reward can be None, and then the default stands for it."""
        values, metrics = (self.get(serial) or self._idle).values, self.launch.metrics
        return [
            0.0 if value is None and not metric.is_reward else value
            for metric, value in zip(metrics, values, strict=True)
        ]

    def on_identified(self, event: Identified) -> None:
        self._recent[event.serial] = (self.get(event.serial) or self._idle).with_id(event.digest)

    def on_tracked(self, event: Tracked) -> None:
        before, sampler = self.get(event.serial) or self._idle, self._sampler
        self._recent[event.serial] = after = before.with_id(event.digest)
        if not (self._terms and isinstance(sampler, MetricSampler)):
            return
        for place, metric in enumerate(self.launch.metrics):
            if metric.event != event.event:
                continue
            if is_in_window := place in event.metrics:
                after.values[place] = metric.combined(before.values[place], event.value)
            after.overall[place] = _overall(metric, before.overall[place], event.value)
            if event.pick.counted:
                cause: LeftOutCause = "further" if is_in_window else "late"
                values = self._value(place, before), self._value(place, after)
                sampler.on_revised(event.serial, event.pick, place, *values, cause)

    def _value(self, place: int, activity: Activity) -> Value:
        scale, own = self.launch.metrics[place].scale, activity.values[place]
        reward = measured = self._terms[place].empty
        if own is not None:
            measured = scale.measured(own)
            reward = 0.0 if measured < 0 else 1.0 if measured > 1 else measured
        outside = 0.0
        if (overall := activity.overall[place]) != own and overall is not None:
            outside = scale.measured(overall) - (measured or 0.0)
        return Value(reward, (measured or 0.0) - (reward or 0.0), outside)

    @property
    def has_grown(self) -> bool:
        """With no journal, whether it is time to ``forget``."""
        return len(self._recent) > 2 * self._kept + 1_000

    def forget(self, below: int) -> None:
        self._recent = {serial: each for serial, each in self._recent.items() if serial >= below}
        self._kept = len(self._recent)

    def spill(self, changes: Changes, below: int) -> tuple[int, int]:
        """Bring the table up to date, without the choices below a serial number. Gives its span."""
        if self._first < min(below, self._end):
            self._table.drop_below(changes, below)
        self._first = below
        self.forget(below)
        for serial, activity in self._recent.items():
            self._table.put(changes, serial, activity)
        self._end = max(self._end, max(self._recent, default=-1) + 1)
        self._recent, self._kept = {}, 0
        return self._first, self._end


def _overall(metric: Metric, so_far: float | None, value: float) -> float:
    """Further rewards add up, as a second order does. A share of rewards is no sum to add to."""
    if metric.is_reward and metric.scale.threshold is None:
        return (so_far or 0.0) + value
    return metric.combined(so_far, value)
