"""One experiment's life at one site, wherever its rewards come from."""

import hashlib
from abc import ABC, abstractmethod

from meshbandit._base import InputError, RunError, blame
from meshbandit._config import ExperimentConfig, MeshConfig
from meshbandit._mesh.links import Channel, StaleJournalError
from meshbandit._mesh.messages import (
    Assignment,
    Checkpoint,
    Membership,
    MessageCounts,
    Report,
    encode,
)
from meshbandit._policies.learning import LastingLearner, LearnerHost
from meshbandit._serving import ReplayPosition
from meshbandit._site.core.phases import ACTIVE, LINKED, OVER, TRANSITIONS, Phase
from meshbandit._site.core.public_reports import NOT_PRIVATE, public_part
from meshbandit._site.core.records import Placement, placement_part, read_placement
from meshbandit._site.core.resources import SiteResources
from meshbandit._storage import Changes, Notice, Stored


class Experiment(ABC):
    """Follows an experiment's configuration and epochs, and holds its learner's host."""

    def __init__(
        self, mesh: MeshConfig, config: ExperimentConfig, resources: SiteResources, now: float
    ) -> None:
        self.mesh, self.config, self._resources = mesh, config, resources
        self.phase = Phase.WAITING
        self.started_at = now  # In this process.
        self.failure: str | None = None
        self.host: LearnerHost | None = None  # From the first assignment until the end.
        self.is_active = False  # Its learner may move.
        self.channels: dict[int, Channel] = {}  # By neighbour, those that are in use.
        self.has_objected = False  # To the answer, and the neighbours have yet to be told.
        self._has_unsaved_placement = False
        self._restore(resources.stored, now)
        self._is_refused = resources.requires_privacy and not config.private
        if self._is_refused and config.state == "running":
            self._refuse()

    @abstractmethod
    def _samples(self, site: int) -> object:
        """Where the learner gets its samples."""

    @abstractmethod
    def _abandon_plan(self) -> None:
        """An epoch is over, and with it any plan that is half filled."""

    def _position(self) -> ReplayPosition | None:
        """What to store together with the learner."""
        return None

    def _refuse(self) -> None:
        """An agent that serves an application goes on doing so, and sends nothing of it."""
        if not self._resources.serves_choices:
            raise InputError(NOT_PRIVATE)
        self._enter(Phase.FAILED)
        self.failure = NOT_PRIVATE
        text = f"this site takes no part in experiment {self.config.name}: {NOT_PRIVATE}"
        self._resources.observations.notices.append(Notice(text))

    def _restore(self, stored: Stored, now: float) -> ReplayPosition | None:
        placement = read_placement(stored, self.config.number)
        if placement is None or self.config.state == "ended":
            return None
        position = self._start(placement.assignment, now).restore(stored)
        self._enter(Phase.LEFT_OUT if placement.is_left_out else Phase.LEARNING)
        return position

    @property
    def epoch(self) -> int | None:
        return None if self.host is None else self.host.assignment.epoch

    @property
    def is_learning(self) -> bool:
        return self.is_active and self.host is not None and not self.host.learner.finished

    @property
    def has_finished(self) -> bool:
        """Whether there is nothing more for an active learner to do."""
        return not self.is_learning

    @property
    def has_report(self) -> bool:
        return self.host is not None or self.phase is Phase.CLOSED

    def _enter(self, phase: Phase) -> bool:
        """Go to a phase if the table of transitions allows it."""
        is_allowed = phase in TRANSITIONS[self.phase]
        if is_allowed:
            self.phase, self._has_unsaved_placement = phase, True
            self._note_host()
        return is_allowed

    def _note_host(self) -> None:
        self.is_active = self.host is not None and self.phase in ACTIVE
        self.channels = self.host.channels if self.host and self.phase in LINKED else {}

    def reconfigure(
        self, mesh: MeshConfig, config: ExperimentConfig, membership: Membership, now: float
    ) -> None:
        """Follow the coordinator's word on the arms, on the end, and on this site's removal."""
        arms_changed = (config.arms, config.retired) != (self.config.arms, self.config.retired)
        self.mesh, self.config, host = mesh, config, self.host
        if host is not None:
            host.mesh, host.config = mesh, config
        if host is not None and isinstance(host.learner, LastingLearner):
            if arms_changed and self.phase not in OVER:
                host.learner.reconfigure()
                host.has_changed = True
            if membership == "leaving" and self._enter(Phase.LEAVING):
                host.learner.leave()
                host.has_changed = True
        has_left = membership == "leaving" and self.phase is not Phase.LEAVING
        if config.state != "running" or has_left or membership == "removed":
            self.close()

    def close(self) -> bool:
        """Make the counts final. True unless they were."""
        return self._enter(Phase.CLOSED)

    def assign(self, assignment: Assignment | None, now: float) -> bool:
        """Take part in an epoch or, with None, be left out. True if an epoch has begun."""
        host = self.host
        if self._is_refused:
            return False
        if assignment is None:
            self._enter(Phase.LEFT_OUT)
            return False
        if host is not None and assignment.epoch <= host.assignment.epoch:
            return False
        if not (self.phase is Phase.LEAVING or self._enter(Phase.LEARNING)):
            return False
        self.failure, self._has_unsaved_placement = None, True
        if host is None:
            self._start(assignment, now)
            return True
        host.now = now
        self._abandon_plan()
        host.begin_epoch(assignment)
        self._note_host()
        return True

    def _start(self, assignment: Assignment, now: float) -> LearnerHost:
        resources, config = self._resources, self.config
        make_learner = resources.find_policy(config.policy).learner
        assert make_learner is not None  # The coordinator refuses a policy that has none.
        samples = self._samples(assignment.site)
        name = b"%d %s" % (config.number, self.mesh.run.encode())
        self.host = LearnerHost(
            self.mesh,
            config,
            assignment,
            hashlib.blake2b(name, key=resources.secret, digest_size=32).digest(),
            lambda host: make_learner(host, samples),
            resources.observations,
            now,
            resources.stamp,
        )
        self._enter(Phase.LEARNING)
        return self.host

    def tick(self, now: float) -> None:
        for channel in self.channels.values():
            channel.tick(now)
        if self.is_active and self.host is not None:
            self.host.ticked_at = now

    def advance(self, now: float) -> bool:
        """Learn as far as possible. True asks to be called again soon."""
        if not self.is_active or self.host is None:
            return False
        self.host.now = now
        try:
            return self.host.advance()
        except Exception as error:
            self.fail(error)
            return False

    def fail(self, error: Exception) -> None:
        """An agent that serves an application goes on doing so. Any other ends with the error."""
        if isinstance(error, StaleJournalError):
            self._resources.observations.is_journal_stale = True
            error = RunError(
                f"the journal is older than the run: {self.mesh.sites[error.site]} {error.symptom}."
                " That follows a power cut without --durable, a damaged log or a restored backup"
            )
        if not self._resources.serves_choices:
            raise error
        if self._enter(Phase.FAILED):
            cause = error if isinstance(error, RunError) else blame(error)
            self.failure = f"{cause}. `meshbandit site add` with this site's name starts it afresh"
            text = f"experiment {self.config.name} learns no more here: {self.failure}"
            self._resources.observations.notices.append(
                Notice(text, ("failed", self.config.number))
            )

    def report(self) -> Report:
        if self.host is not None:
            report = self.host.report()
        else:
            marks = [Checkpoint(0, [0] * len(self.config.arms))]
            report = Report(0, 0, False, 0, None, None, marks, MessageCounts(), None, None)
        report.is_final = self.phase in OVER
        return report

    def report_for_coordinator(self) -> Report:
        """Of a private experiment, only what does not depend on this site's rewards."""
        if self.config.private or self._is_refused:
            return public_part(self.report(), self._public_counts())
        return self.report()

    def _public_counts(self) -> list[int] | None:
        return None

    def add_changes(self, changes: Changes) -> None:
        host = self.host
        if host is not None and host.has_changed:
            host.add_changes(changes, self._position())
        if self._has_unsaved_placement:
            self._has_unsaved_placement = False
            if host is not None:
                placement = Placement(host.assignment, self.phase is Phase.LEFT_OUT)
                changes.parts[placement_part(self.config.number)] = encode(placement)
