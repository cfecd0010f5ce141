"""How often an agent's timer ticks. A live site that has no requests to serve ticks less often."""

from meshbandit._site.core import TICK_SECONDS, SiteCore

_IDLE_AFTER_SECONDS = 2.0
_IDLE_TICK_SECONDS = 0.4  # Acknowledgements wait for a tick, and must come before a resend.


class TickInterval:
    """Packets and commands are handled as they come, so only what goes by the clock is slowed."""

    def __init__(self, core: SiteCore, now: float) -> None:
        self._core, self._choices, self._busy_at = core, 0, now

    def seconds(self, now: float) -> float:
        experiments = self._core.experiments
        if experiments is None or self._core.record.feed != "live":
            return TICK_SECONDS
        trackers = [experiments.tracked[each.config.number].tracker for each in experiments]
        choices = sum(tracker.serial for tracker in trackers)
        if choices != self._choices:
            self._choices, self._busy_at = choices, now
        has_work = any(each.outbox or each.transit.size for each in trackers)
        if now - self._busy_at < _IDLE_AFTER_SECONDS or has_work:
            return TICK_SECONDS
        return max(TICK_SECONDS, min(_IDLE_TICK_SECONDS, experiments.links.ping_seconds / 2))
