"""Asks agents where they stand, until each has answered or the time is up."""

from meshbandit._mesh.messages import Status

_REPEAT_SECONDS = 0.3


class StatusPoll:
    """An answer has fresh reports, and comes from an agent that follows the given revision."""

    def __init__(self, sites: set[int], revision: int, start: float, seconds: float) -> None:
        self.number = int(start * 1_000) + 1  # Grows across restarts, so no old answer counts.
        self.sites = sites
        self.answered: set[int] = set()
        self.is_over = not sites
        self._revision, self._ask_at, self._deadline = revision, start, start + seconds

    @property
    def unanswered(self) -> list[int]:
        return sorted(self.sites - self.answered)

    def hear(self, site: int, status: Status) -> None:
        is_current = status.revision >= self._revision
        if status.request >= self.number and is_current and site in self.sites:
            self.answered.add(site)

    def excuse(self, site: int) -> None:
        """Stop waiting for a site that is known to have gone."""
        if site not in self.answered:
            self.sites.discard(site)

    def due_requests(self, now: float) -> list[int]:
        """The sites to ask now."""
        self.is_over = self.answered == self.sites or now > self._deadline
        if self.is_over or now < self._ask_at:
            return []
        self._ask_at = now + _REPEAT_SECONDS
        return self.unanswered
