"""Which of a site's own links work, in both directions."""

from collections.abc import Collection
from dataclasses import dataclass

from meshbandit._mesh.messages import LinkCheck


@dataclass
class _Link:
    is_heard_there: bool = True  # As far as the other end has said.
    checked_at: float = 0.0


class LinkStates:
    """A link is down when either end has had nothing on it for ``down_seconds``."""

    def __init__(self, down_seconds: float, check_seconds: float) -> None:
        self._down_seconds, self._check_seconds = down_seconds, check_seconds
        self._links: dict[int, _Link] = {}
        self.heard_at: dict[int, float] = {}  # On the link itself, and not by way of a relay.
        self.down: set[int] = set()

    def connect(self, neighbours: Collection[int], now: float) -> None:
        self._links = {site: self._links.get(site) or _Link() for site in neighbours}
        self.heard_at = {site: self.heard_at.get(site, now) for site in neighbours}
        self.down &= self._links.keys()

    @property
    def up(self) -> list[int]:
        return [site for site in self._links if site not in self.down]

    def hear_check(self, site: int, check: LinkCheck) -> LinkCheck | None:
        """Gives the answer, if one is wanted."""
        self._links[site].is_heard_there = check.hears
        (self.down.discard if check.hears else self.down.add)(site)
        return LinkCheck(hears=True, ask=False) if check.ask else None

    def excuse(self, seconds: float, now: float) -> None:
        """Do not count the last ``seconds`` as silence on any link."""
        for site, heard_at in self.heard_at.items():
            self.heard_at[site] = min(now, heard_at + seconds)

    def tick(self, now: float) -> list[tuple[int, LinkCheck]]:
        """The checks that are due."""
        checks = []
        for site, link in self._links.items():
            hears = now - self.heard_at[site] < self._down_seconds
            if hears and link.is_heard_there:
                self.down.discard(site)
                continue
            self.down.add(site)
            if now - link.checked_at >= self._check_seconds:
                link.checked_at = now
                checks.append((site, LinkCheck(hears, ask=True)))
        return checks
