"""Decides when a site speaks to the coordinator, and what it says."""

from meshbandit._config import revision_in
from meshbandit._mesh.messages import LEAST_PIECE_BYTES, MOST_PIECE_BYTES, Report, Status
from meshbandit._site.core.clock import last_step
from meshbandit._site.core.experiments import Experiments
from meshbandit._site.core.public_reports import public_reason
from meshbandit._site.core.records import SiteRecord

_RETRY_SECONDS = 1.0
_QUIET_PINGS = 3
_PIECE_SECONDS = 0.5  # A piece of a table must come well before the request for it is repeated.
_TEXT_CHARACTERS = 10_000


class Reporter:
    """While learning goes well, an agent tells the coordinator nothing."""

    def __init__(self, identity: bytes, record: SiteRecord, now: float) -> None:
        self._identity, self._record, self._resumed_at = identity, record, last_step(now)
        self.answered_at = now  # When the coordinator last spoke, or the wait for it began.
        self.is_registered = False  # The coordinator is known to have this agent's contact.
        self.backup = b""  # It is offered to a coordinator that may need it.
        self.withholds_errors = False  # The site, or an experiment of the mesh, is private.
        self._request = 0  # A status request that has yet to be answered.
        self._is_owed = False
        self._due_at = now  # The earliest time for the next status.
        self._had_finished = False
        self._piece_bytes, self._piece_at = LEAST_PIECE_BYTES, now

    def speak_now(self, now: float, request: int = 0) -> None:
        self._is_owed, self._due_at = True, now
        self._request = max(self._request, request)

    def ask_for_next_piece(self, now: float) -> None:
        """Pieces of a table grow or shrink to suit the link."""
        is_quick, self._piece_at = now - self._piece_at < _PIECE_SECONDS, now
        size = 2 * self._piece_bytes if is_quick else self._piece_bytes // 2
        self._piece_bytes = min(max(size, LEAST_PIECE_BYTES), MOST_PIECE_BYTES)
        self.speak_now(now)

    def is_due(self, experiments: Experiments | None, now: float) -> bool:
        has_finished = experiments is not None and experiments.have_finished
        if has_finished and not self._had_finished:
            self._due_at = self.answered_at = now  # Nothing was asked while it learned.
        self._had_finished = has_finished
        if now < self._due_at or not self._has_news(experiments, now):
            return False
        is_placed = experiments is not None and self._record.site is not None
        seconds = experiments.links.ping_seconds if experiments and is_placed else _RETRY_SECONDS
        self._due_at = now + seconds
        return True

    def _has_news(self, experiments: Experiments | None, now: float) -> bool:
        record = self._record
        if experiments is None or record.site is None or self._is_owed or not self.is_registered:
            return True
        if experiments.is_behind or record.membership in ("evicted", "removed"):
            return True
        if self._had_finished and not (record.acknowledged and experiments.mesh.is_live):
            return True
        # A quiet neighbour may have a new address, or this site may have been evicted.
        return bool(_quiet(experiments, now))

    def status(
        self, experiments: Experiments | None, table_bytes: int, now: float, leaving: str | None
    ) -> Status:
        record = self._record
        status = Status(self._identity, record.contact, record.name, record.feed)
        status.run = None if record.mesh is None else record.mesh.run
        status.ready, status.placed = experiments is not None, record.site is not None
        status.revision, status.lost_writes = record.revision, record.lost_writes
        status.data_bytes, status.request = table_bytes, self._request
        status.piece_bytes, status.resumed_at = self._piece_bytes, self._resumed_at
        status.leaving = leaving and self._as_told(leaving)
        status.backup = None if self.is_registered else self.backup
        if experiments is not None:
            status.author = revision_in(experiments.mesh.history, record.revision).author
            status.silent = experiments.silent(now, experiments.mesh.patience_seconds)
            status.last_heard = {
                site: experiments.links.neighbours[site].last_heard
                for site in _quiet(experiments, now)
            }
            status.site_state = experiments.site_state()
            status.failures = {
                each.config.number: self._as_told(each.failure)
                for each in experiments
                if each.failure is not None
            }
            has_unsafe_end = experiments.have_finished and not record.acknowledged
            if self._request or leaving is not None or has_unsafe_end:
                status.reports = _reports(experiments)
        self._request, self._is_owed = 0, False
        return status

    def _as_told(self, reason: str) -> str:
        return public_reason(reason) if self.withholds_errors else reason[:_TEXT_CHARACTERS]


def _quiet(experiments: Experiments, now: float) -> list[int]:
    return experiments.links.silent(now, _QUIET_PINGS * experiments.links.ping_seconds)


def _reports(experiments: Experiments) -> dict[int, Report]:
    reporting = (each for each in experiments if each.has_report)
    return {each.config.number: each.report_for_coordinator() for each in reporting}
