"""Keeps a site's record for people: alarms go to the log, and choices to the decision log."""

from collections.abc import Callable

from meshbandit._core import Experiment, SiteCore
from meshbandit._runtime.decision_log import Author, DecisionLog
from meshbandit._state import Changes
from meshbandit._system import Throttle, log

_ALARM_SECONDS = 1.0


class Auditor:
    """Call it with the agent's lock held."""

    def __init__(
        self,
        core: SiteCore,
        decision_log: DecisionLog | None,
        store: Callable[[Changes], None],
        throttle: Throttle,
    ) -> None:
        self._core, self._decision_log = core, decision_log
        self._store, self._throttle = store, throttle
        self._alarms_at = 0.0
        self._seen: dict[int, object] = {}  # By experiment: what its alarms were last found from.
        self._logged: set[tuple[int, str, tuple[str, ...]]] = set()

    def tick(self, now: float) -> None:
        if self._decision_log is not None and self._core.site_name is not None:
            for experiment in self._experiments():
                self._write(experiment)
        if now >= self._alarms_at:
            self._alarms_at = now + _ALARM_SECONDS
            self._log_alarms()

    def finish(self, now: float, *, is_for_good: bool) -> None:
        """Write all that is left. When the site will not be back, waiting choices end unsettled."""
        self._log_alarms()
        for experiment in self._experiments() if self._decision_log is not None else ():
            tracker = experiment.tracker
            assert tracker is not None
            if is_for_good:
                tracker.close()
            has_more = True
            while has_more:
                has_more = is_for_good and tracker.has_waiting
                if has_more:
                    tracker.expire(now)
                if not self._write(experiment):
                    log.error(
                        "the decision log lacks the last choices of %s", experiment.config.name
                    )
                    break
                has_more |= bool(tracker.outbox)

    def _experiments(self) -> list[Experiment]:
        experiments = self._core.experiments
        known = experiments.by_number.values() if experiments and self._core.is_admitted else ()
        return [each for each in known if each.tracker is not None]

    def _write(self, experiment: Experiment) -> bool:
        """False if the log cannot be written now. Choices are served all the same."""
        tracker, decision_log = experiment.tracker, self._decision_log
        if tracker is None or decision_log is None or not tracker.outbox:
            return True

        def store() -> None:
            if tracker.has_changes:
                tracker.add_changes(changes := Changes())
                self._store(changes)

        author = Author(self._core.site_name, tracker.tag, experiment.config)
        try:
            decision_log.write(tracker, author, store)
        except OSError as error:
            tracker.outbox.error = f"cannot write to {decision_log.folder} ({error.strerror})"
            self._throttle.warn("decision log", f"--decision-log: {tracker.outbox.error}")
            return False
        tracker.outbox.error = None
        return True

    def _log_alarms(self) -> None:
        """Each once in the life of the process. An idle experiment costs only a comparison."""
        for experiment in self._experiments():
            assert experiment.tracker is not None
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
