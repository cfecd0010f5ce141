"""The library's log, and a way to keep a flood of like warnings out of it."""

import logging
import time

log = logging.getLogger("meshbandit")

_QUIET_SECONDS = 10.0
_MOST_KINDS = 4_096


class Throttle:
    """Lets through at most one warning of each kind in ten seconds, and counts the rest."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self._kinds: dict[object, tuple[float, int]] = {}

    def warn(self, kind: object, text: str) -> None:
        """``kind`` must come from a small set, never from what a peer sent.

        A warning whose kind is None is held back only by another with the same text.
        """
        if line := self.line(kind, text):
            log.warning("%s", line)

    def line(self, kind: object, text: str) -> str | None:
        """What to log for this warning, or None if it is only counted."""
        now, kind = time.monotonic(), text if kind is None else kind
        quiet_until, skipped = self._kinds.get(kind, (now, 0))
        if now < quiet_until:
            self._kinds[kind] = (quiet_until, skipped + 1)
            return None
        self._kinds[kind] = (now + _QUIET_SECONDS, 0)
        if len(self._kinds) > _MOST_KINDS:
            del self._kinds[next(iter(self._kinds))]
        return self.prefix + text + (f" (and {skipped:,} like it)" if skipped else "")
