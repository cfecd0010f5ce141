"""The two clocks that runtimes read."""

import time

_OFFSET_SECONDS = time.time() - time.monotonic()


def now() -> float:
    """Seconds that never jump within a process. They begin at the time of day of its start."""
    return time.monotonic() + _OFFSET_SECONDS


def time_of_day() -> float:
    """Seconds since 1970, as the host has them now. They may be wrong, and may jump."""
    return time.time()
