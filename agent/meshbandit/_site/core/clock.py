"""The clock on which a site measures every duration, whatever its host says of the time of day."""

from math import inf

from meshbandit._serving.choices import last_choice_time
from meshbandit._storage import Changes, Stored, dumps, read_part, resuming

_PART = "clock"
_SLACK_SECONDS = 0.1  # No time in a journal is further ahead of its clock. A restart takes longer.
_STEP_SECONDS = 5.0


def last_step(now: float) -> float:
    """A live site's journal has reached this time, whenever its rewards came. So it may be told."""
    return now - now % _STEP_SECONDS


class SiteClock:
    """It runs while the agent does, and after a restart goes on from where the journal left it.

    Nobody can tell a long absence from a wrong clock, so time spent down counts for nothing.
    ``steady`` is a reading of any clock that never jumps within the process.
    A restart may lengthen a reward window by a further step, or shorten it by the slack.
    """

    def __init__(self, stored: Stored | None, steady: float) -> None:
        self._stored = self._recorded = -inf  # The last time in its own part, and in any record.
        self.started_at = steady
        if stored is not None and _PART in stored.parts:
            with resuming():
                self._stored = read_part(stored, _PART, float)
                self._recorded = max(self._stored, last_choice_time(stored))
            self.started_at = self._recorded + _SLACK_SECONDS
        self._offset, self._to_time_of_day = self.started_at - steady, 0.0

    def read(self, steady: float, time_of_day: float) -> float:
        """The site's time."""
        now = steady + self._offset
        self._to_time_of_day = time_of_day - now
        return now

    def time_of_day(self, now: float) -> float:
        return now + self._to_time_of_day

    def stamp(self, now: float) -> float:
        """The time of day, for a record that is being made. It may only be shown to people."""
        if now > self._recorded:
            self._recorded = now
        return now + self._to_time_of_day

    def add_time(self, changes: Changes, now: float, *, is_live: bool) -> None:
        """Store the time with any part, which may hold it, and now and then at a live site.

        Choices' outcomes are in no part, so they have no bearing on when a report is due.
        """
        if changes.parts or (is_live and self._stored < last_step(now)):
            self._recorded = now
            self._store(changes)
        else:
            self.add_changes(changes)

    def add_changes(self, changes: Changes) -> None:
        """Keep up with the choices. While they are in a log, they tell their own time."""
        if not changes.has_only_logs():
            self._store(changes)

    def _store(self, changes: Changes) -> None:
        if self._recorded > self._stored + _SLACK_SECONDS:
            self._stored = self._recorded
            changes.parts[_PART] = dumps(self._stored)
