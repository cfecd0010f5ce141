"""Keeps a site's record for people: alarms go to the log, and choices to the decision log."""

from collections.abc import Callable, Iterator
from functools import partial

from meshbandit._base.system import Throttle, Work, Worker, log
from meshbandit._serving import ChoiceTracker
from meshbandit._site.core import SiteCore, TrackedExperiment
from meshbandit._site.runtime.decision_log import Author, DecisionLog
from meshbandit._storage import Changes

_ALARM_SECONDS = 1.0


class Auditor:
    """Call it with the agent's lock held. The decision log is written on a thread of its own."""

    def __init__(
        self,
        core: SiteCore,
        decision_log: DecisionLog | None,
        throttle: Throttle,
        *,
        store: Callable[[Changes], None],
        sync: Work,
        guarded: Callable[[Work], None],
    ) -> None:
        """``guarded`` does some work with the agent's lock held, unless the agent has ended."""
        self._core, self._decision_log, self._throttle = core, decision_log, throttle
        self._store, self._sync, self._guarded = store, sync, guarded
        self._worker = Worker("decision log")
        self._writing: dict[TrackedExperiment, Iterator[Work]] = {}
        self._is_closed = False
        self._alarms_at = 0.0
        self._seen: dict[int, object] = {}  # By experiment: what its alarms were last found from.
        self._logged: set[tuple[int, str, tuple[str, ...]]] = set()

    def tick(self, now: float) -> None:
        if self._decision_log is not None and self._core.site_name is not None:
            for experiment in self._experiments():
                self._begin_writing(experiment)
        if now >= self._alarms_at:
            self._alarms_at = now + _ALARM_SECONDS
            self._log_alarms()

    def finish(self, now: float, *, is_for_good: bool) -> None:
        """Write all that is left. When the site will not be back, waiting choices end unsettled."""
        self.close()
        self._log_alarms()
        for experiment in self._experiments() if self._decision_log is not None else ():
            tracker = experiment.tracker
            if is_for_good:
                tracker.close()
            has_more = True
            while has_more:
                has_more = is_for_good and tracker.has_waiting
                if has_more:
                    tracker.expire(now)
                if not self._write_now(experiment):
                    log.error(
                        "the decision log lacks the last choices of %s", experiment.config.name
                    )
                    break
                has_more |= bool(tracker.outbox)

    def close(self) -> None:
        """Wait for the thread, and give it no more work."""
        self._is_closed = True
        self._worker.close()

    def _experiments(self) -> list[TrackedExperiment]:
        experiments = self._core.experiments
        return [*experiments.tracked.values()] if experiments and self._core.is_admitted else []

    def _begin_writing(self, experiment: TrackedExperiment) -> None:
        tracker = experiment.tracker
        assert self._decision_log is not None
        if tracker.outbox and experiment not in self._writing and not self._is_closed:
            author = Author(self._core.site_name, tracker.tag, experiment.config)
            store = partial(self._store_changes, tracker)
            self._writing[experiment] = self._decision_log.steps(tracker, author, store)
            self._go_on(experiment, None)

    def _go_on(self, experiment: TrackedExperiment, failure: Exception | None) -> None:
        """Take the next step, given how the last one went."""
        steps, tracker = self._writing.pop(experiment), experiment.tracker
        try:
            if failure is not None:
                raise failure
            work = next(steps, None)
        except OSError as error:
            self._note_failure(tracker, error)
            return
        if work is not None:
            self._writing[experiment] = steps
            self._worker.submit(
                partial(self._after_sync, work),
                lambda failure: self._guarded(partial(self._go_on, experiment, failure)),
            )
        else:
            tracker.outbox.error = None
            if tracker.outbox.has_backlog or tracker.closed:
                self._begin_writing(experiment)

    def _after_sync(self, work: Work) -> None:
        self._sync()
        work()

    def _write_now(self, experiment: TrackedExperiment) -> bool:
        """False if the log cannot be written."""
        tracker = experiment.tracker
        assert self._decision_log is not None

        def store() -> None:
            self._store_changes(tracker)
            self._sync()

        if tracker.outbox:
            author = Author(self._core.site_name, tracker.tag, experiment.config)
            try:
                self._decision_log.write(tracker, author, store)
            except OSError as error:
                self._note_failure(tracker, error)
                return False
            tracker.outbox.error = None
        return True

    def _store_changes(self, tracker: ChoiceTracker) -> None:
        if tracker.has_changes:
            tracker.add_changes(changes := Changes())
            self._store(changes)

    def _note_failure(self, tracker: ChoiceTracker, error: OSError) -> None:
        """Choices are served all the same, and the next tick tries again."""
        assert self._decision_log is not None
        tracker.outbox.error = f"cannot write to {self._decision_log.folder} ({error.strerror})"
        self._throttle.warn("decision log", f"--decision-log: {tracker.outbox.error}")

    def _log_alarms(self) -> None:
        """Each once in the life of the process. An idle experiment costs only a comparison."""
        for experiment in self._experiments():
            number, host = experiment.config.number, experiment.host
            state = experiment.tracker.activity, host and host.learner.steps
            if self._seen.get(number) == state or not experiment.tracker.serial:
                continue
            self._seen[number] = state
            for alarm in experiment.alarms(self._core.site_name):
                if (key := (number, alarm.kind, alarm.arms)) not in self._logged:
                    self._logged.add(key)
                    name = f"experiment {experiment.config.name}: " if number else ""
                    log.warning("%s%s%s", self._throttle.prefix, name, alarm.text)
