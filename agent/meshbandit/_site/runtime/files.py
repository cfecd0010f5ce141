"""What an agent keeps on disk, from resuming a run to forgetting it."""

from collections.abc import Callable
from contextlib import ExitStack

from meshbandit._base import RunError
from meshbandit._mesh.transport import Pin
from meshbandit._site.core import SiteCore, read_record
from meshbandit._site.runtime.decision_log import DecisionLog
from meshbandit._site.runtime.options import AgentOptions
from meshbandit._site.runtime.unreported import keep_unreported_counts
from meshbandit._storage import Stored
from meshbandit._storage.disk import Journal, Syncing


class AgentFiles:
    """The journal with the pinned key, and the decision log. An agent may have neither."""

    def __init__(
        self,
        options: AgentOptions,
        pin: Pin,
        on_failure: Callable[[RunError], None],
        resources: ExitStack,
    ) -> None:
        """``on_failure`` may be called on any thread."""
        self._folder, self._pin, self._on_failure = options.state or None, pin, on_failure
        self.decision_log: DecisionLog | None = None
        self.journal: Journal | None = None
        if options.decision_log is not None:
            self.decision_log = DecisionLog(options.decision_log)
        if options.state:
            self.journal = Journal(options.state, "agent")
            resources.callback(self.journal.close)
        self.earlier = read_record(
            self.stored or Stored(), options.site, options.feed, options.state
        )
        if options.state:
            if self.earlier is not None and self.earlier.mesh is not None:
                pin.read(options.state)
            pin.keep_in(options.state)

    @property
    def stored(self) -> Stored | None:
        """What the journal held when it was opened."""
        return None if self.journal is None else self.journal.stored

    def set_syncing(self, syncing: Syncing) -> None:
        if self.decision_log is not None:
            self.decision_log.durable = syncing is not Syncing.NEVER
        if self.journal is not None:
            self.journal.syncing = syncing

    def sync(self) -> None:
        """Wait for the disk on this thread, which may be any."""
        try:
            if (journal := self.journal) is not None:
                journal.sync()
        except RunError as error:
            self._on_failure(error)
            raise

    def forget(self, core: SiteCore, now: float) -> bool:
        """Clear the journal, so that nothing is ever resumed. True if that empties the folder."""
        if self.journal is None:
            return False
        has_kept_counts = keep_unreported_counts(core, self._folder, now)
        self.journal.clear()
        self.journal = None
        self._pin.erase()
        return not has_kept_counts
