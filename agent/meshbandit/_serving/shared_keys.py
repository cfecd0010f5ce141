"""Finds keys that many visitors share, such as "undefined". Each counts once, and gets one arm."""

_COUNTERS = 16
_NOTABLE_SHARE, _NOTABLE_COUNT = 0.1, 100
_MEMORY = 20_000  # Requests. Earlier ones fade, so that the warning ends with its cause.


class SharedKeys:
    """The summary of Misra and Gries. A count may be too low, by a sixteenth of the requests.

    >>> keys = SharedKeys()
    >>> for visitor in range(1_000):
    ...     keys.add("undefined" if visitor % 2 else str(visitor))
    >>> list(keys.shares())
    ['undefined']
    """

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self.requests = 0  # A caller adds 1 here in place of ``add`` for a key that is new.

    def add(self, key: str) -> None:
        counts = self._counts
        self.requests += 1
        if key in counts:
            counts[key] += 1
        elif len(counts) < _COUNTERS:
            counts[key] = 1
        else:
            self._counts = {each: count - 1 for each, count in counts.items() if count > 1}
        while self.requests > _MEMORY:
            self.requests //= 2
            self._counts = {each: count // 2 for each, count in self._counts.items() if count > 1}

    def shares(self) -> dict[str, float]:
        """Of the recent requests that had a key."""
        least = max(_NOTABLE_COUNT, _NOTABLE_SHARE * self.requests)
        return {key: n / self.requests for key, n in self._counts.items() if n >= least}
