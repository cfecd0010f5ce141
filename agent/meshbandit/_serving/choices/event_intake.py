"""Decides what each of a visitor's events means: which metrics it feeds, or that it is a repeat."""

from meshbandit._base import InputError, limits
from meshbandit._serving.choices import records
from meshbandit._serving.choices.event_log import EventLog
from meshbandit._serving.sampler import Pick


class EventIntake:
    """It is for experiments that are not closed."""

    def __init__(self, log: EventLog, window_seconds: float) -> None:
        self._log, self._state, self._visitors = log, log.state, log.state.visitors
        windows = [each.window_seconds for each in log.state.sampler.host.metrics]
        self.fed_by: dict[str, list[tuple[int, float]]] = {}  # By event: each metric and window.
        for place, metric in enumerate(self._visitors.launch.metrics):
            seconds = windows[place] if windows else window_seconds
            self.fed_by.setdefault(metric.event, []).append((place, seconds))

    def require_room(self, serial: int, digest: bytes) -> None:
        activity = self._visitors.get(serial) if digest else None
        if activity is not None and activity.is_full and not activity.has(digest):
            raise InputError(
                f"a visitor may have {limits.EVENT_IDS:,} events with an id in one experiment"
            )

    def take(
        self, serial: int, pick: Pick, age: float, event: str, value: float, digest: bytes
    ) -> bool | None:
        """True if it is inside some window, and None if its id has come before.

        ``age`` is the time since the visitor's first request.
        """
        activity = self._visitors.get(serial) if digest else None
        if activity is not None and activity.has(digest):
            self._log.record(records.Repeated(event))
            return None
        is_waiting = serial >= self._state.expired_below
        metrics = [place for place, seconds in self.fed_by[event] if is_waiting and age < seconds]
        self._log.record(records.Tracked(serial, pick, event, value, digest, metrics))
        return bool(metrics)
