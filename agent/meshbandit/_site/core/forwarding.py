"""Carries events to the site that made the visitor's choice, over the mesh's routes."""

from collections.abc import Iterable

from meshbandit._mesh.links import PeerLinks
from meshbandit._mesh.messages import EventsHome, EventsTaken
from meshbandit._mesh.routes import Packet
from meshbandit._site.core.tracked import TrackedExperiment

_FIRST_RESEND_SECONDS, _LONGEST_RESEND_SECONDS = 0.5, 8.0


class Forwarding:
    """One batch at a time is under way to each site. With no events, nothing is sent."""

    def __init__(self, links: PeerLinks) -> None:
        self._links = links
        self._resends: dict[tuple[int, int], tuple[float, float]] = {}  # When, and after how long.
        self.packets: list[Packet] = []  # They may go once the experiments' changes are stored.

    def tick(self, experiments: Iterable[TrackedExperiment], now: float) -> None:
        for experiment in experiments:
            for home in list(experiment.tracker.transit.queues):
                self._send(experiment, home, now)

    def hear(
        self, experiment: TrackedExperiment, site: int, body: EventsHome | EventsTaken, now: float
    ) -> None:
        outcomes, number = experiment.tracker.outcomes, experiment.config.number
        if isinstance(body, EventsHome):
            for sent in body.events:
                outcomes.receive(site, sent, now)
            self._post(experiment, site, EventsTaken(sent.start, sent.number), now)
        elif outcomes.on_taken(site, body):
            self._resends.pop((number, site), None)

    def _send(self, experiment: TrackedExperiment, home: int, now: float) -> None:
        name = experiment.config.number, home
        due_at, seconds = self._resends.get(name, (now, _FIRST_RESEND_SECONDS / 1.5))
        if now >= due_at:
            seconds = min(1.5 * seconds, _LONGEST_RESEND_SECONDS)
            self._resends[name] = now + seconds, seconds
            self._post(
                experiment, home, EventsHome(experiment.tracker.transit.batch_for(home)), now
            )

    def _post(
        self, experiment: TrackedExperiment, site: int, body: EventsHome | EventsTaken, now: float
    ) -> None:
        if site == self._links.site:  # The ticket is from a journal that this site has lost.
            self.hear(experiment, site, body, now)
        else:
            self.packets.append((site, self._links.pack(experiment.config.number, 0, 0, 0, body)))
