"""The time that runtimes hand to the pure layers."""

import time

_OFFSET_SECONDS = time.time() - time.monotonic()


def now() -> float:
    """Seconds since 1970 that never jump, so they suit timeouts and compare across hosts."""
    return time.monotonic() + _OFFSET_SECONDS
