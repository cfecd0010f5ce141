"""One experiment's life at one site."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np
from msgspec.structs import replace

from meshbandit._base import Hold, InputError, RunError, blame
from meshbandit._config import ExperimentConfig, MeshConfig, PolicySettings
from meshbandit._mesh.links import StaleJournalError
from meshbandit._mesh.messages import (
    Assignment,
    Checkpoint,
    Estimates,
    Membership,
    MessageCounts,
    Report,
    encode,
)
from meshbandit._policies import Description
from meshbandit._policies.learning import LearnerHost, Observations
from meshbandit._results import Alarm, reward_alarms
from meshbandit._serving import ChoiceTracker, Replay, Rewards, Source
from meshbandit._site.core.records import Placement, estimates_part, placement_part, read_placement
from meshbandit._site.core.withholding import NOT_PRIVATE, public_part
from meshbandit._stats import BothScores
from meshbandit._storage import Changes, Notice, Stored, read_part

Supply = Callable[[MeshConfig, ExperimentConfig, bytes], Rewards | ChoiceTracker | None]
"""Given an experiment and the site's secret, checks that the agent can run it, and gives the site's
own rewards: None if the coordinator is to send them."""


class Phase(Enum):
    """Where an experiment stands at a site. It answers live choices in every phase."""

    WAITING = "waiting"  # For its first assignment.
    LEARNING = "learning"
    LEAVING = "leaving"  # Handing in its last totals, as the site is being removed.
    LEFT_OUT = "left out"  # The others go on without this site.
    FAILED = "failed"  # It cannot go on here before a new epoch or a restart.
    CLOSED = "closed"  # Its counts are final.
    ENDED = "ended"  # Its result has been written, and all but the counts forgotten.


_OVER = {Phase.CLOSED, Phase.ENDED}
_TRANSITIONS = {
    Phase.WAITING: {Phase.LEARNING, Phase.FAILED, *_OVER},
    Phase.LEARNING: {Phase.LEARNING, Phase.LEAVING, Phase.LEFT_OUT, Phase.FAILED, *_OVER},
    Phase.LEAVING: {Phase.LEFT_OUT, Phase.FAILED, *_OVER},
    Phase.LEFT_OUT: {Phase.LEARNING, *_OVER},
    Phase.FAILED: {Phase.LEARNING, Phase.LEFT_OUT, *_OVER},
    Phase.CLOSED: {Phase.ENDED},
    Phase.ENDED: set(),
}
_ACTIVE = (Phase.LEARNING, Phase.LEAVING)


@dataclass(frozen=True)
class Equipment:
    """What a site gives to each of its experiments."""

    secret: bytes
    serves_choices: bool  # To an application, which must be answered whatever goes wrong.
    requires_privacy: bool  # It takes no part in an experiment that is not private.
    supply: Supply
    find_policy: Callable[[PolicySettings], Description]
    stored: Stored
    table: bytearray  # As the coordinator sent it: the offsets of its cells, then their values.
    observations: Observations


class Experiment:
    """Follows an experiment's configuration, and holds its choices and its learner."""

    def __init__(
        self, mesh: MeshConfig, config: ExperimentConfig, equipment: Equipment, now: float
    ) -> None:
        self.mesh, self.config, self._equipment = mesh, config, equipment
        self.phase = Phase.WAITING
        self.started_at = now  # In this process.
        self.failure: str | None = None
        self.host: LearnerHost | None = None
        self.active_host: LearnerHost | None = None  # The host, while its learner may move.
        # The host, while its channels are in use. A closed one still delivers what it posted.
        self.linked_host: LearnerHost | None = None
        self._secret = hashlib.blake2b(
            b"%d %s" % (config.number, mesh.run.encode()), key=equipment.secret, digest_size=32
        ).digest()
        self._rewards = equipment.supply(mesh, config, equipment.secret)
        self.tracker = self._rewards if isinstance(self._rewards, ChoiceTracker) else None
        self._has_unsaved_placement = False
        self._has_overdue = False  # More choices or keys have expired than one step lets go of.
        self._obsolete_parts: list[str] = []
        self._checked_activity: tuple[int, ...] | None = None
        self.has_objected = False  # To the answer, and the neighbours have yet to be told.
        self._last_estimates: Estimates | None = None
        self._restore(equipment.stored, now)
        self._is_refused = equipment.requires_privacy and not config.private
        if self._is_refused and config.state == "running":
            self._refuse()

    def _refuse(self) -> None:
        """An agent that serves an application goes on doing so, and sends nothing of it."""
        if not self._equipment.serves_choices:
            raise InputError(NOT_PRIVATE)
        self._enter(Phase.FAILED)
        self.failure = NOT_PRIVATE
        text = f"this site takes no part in experiment {self.config.name}: {NOT_PRIVATE}"
        self._equipment.observations.notices.append(Notice(text))

    def _restore(self, stored: Stored, now: float) -> None:
        if self.tracker is not None:
            self.tracker.restore(stored, now)
        if (name := estimates_part(self.config.number)) in stored.parts:
            self._last_estimates = read_part(stored, name, Estimates | None)
        placement = read_placement(stored, self.config.number)
        if placement is not None and self.config.state != "ended":
            self._start(placement.assignment, now).restore(stored)
            self._enter(Phase.LEFT_OUT if placement.is_left_out else Phase.LEARNING)
            self._guide()
        if self.tracker is not None and self.tracker.closed is not None:
            self._enter(Phase.CLOSED)

    @property
    def is_learning(self) -> bool:
        host = self.active_host
        return host is not None and not host.learner.finished

    def _enter(self, phase: Phase) -> bool:
        """Go to a phase if the table of transitions allows it."""
        is_allowed = phase in _TRANSITIONS[self.phase]
        if is_allowed:
            self.phase, self._has_unsaved_placement = phase, True
            self.active_host = self.host if phase in _ACTIVE else None
            self.linked_host = self.host if phase is Phase.CLOSED else self.active_host
        return is_allowed

    def reconfigure(
        self, mesh: MeshConfig, config: ExperimentConfig, membership: Membership
    ) -> None:
        """Follow the coordinator's word on the arms, on the end, and on this site's removal."""
        arms_changed = (config.arms, config.retired) != (self.config.arms, self.config.retired)
        self.mesh, self.config, host, tracker = mesh, config, self.host, self.tracker
        if tracker is not None:
            tracker.set_arms(len(config.arms), config.retired)
        if host is not None:
            host.mesh, host.config = mesh, config
        if host is not None and arms_changed and self.phase not in _OVER:
            host.learner.reconfigure()
            host.has_changed = True
        if membership == "leaving" and host is not None and self._enter(Phase.LEAVING):
            host.learner.leave()
            host.has_changed = True
        has_left = membership in ("leaving", "removed") and self.phase is not Phase.LEAVING
        if config.state != "running" or has_left or membership == "removed":
            self.close()
        if config.serve is not None and tracker is not None:
            self._enter(Phase.ENDED)
            tracker.end(config.serve)
            if host is not None:
                self._obsolete_parts = [placement_part(config.number), *host.part_names()]
                self._last_estimates, self.host = host.view(), None

    def estimates(self) -> Estimates | None:
        """What the site believes about the arms. That outlasts the learner."""
        return self._last_estimates if self.host is None else self.host.view()

    def alarms(self, site: str | None) -> list[Alarm]:
        """What this site's own choices and rewards give cause to warn of."""
        if self.tracker is None:
            return []
        by_traffic = self._equipment.find_policy(self.config.policy).takes_weights
        counts = [(site or "this site", self.tracker.counts)]
        return reward_alarms(self.config, counts, self.estimates(), weighs_by_traffic=by_traffic)

    def close(self) -> None:
        if self._enter(Phase.CLOSED) and self.tracker is not None:
            self.tracker.close()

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
        is_leaving = self.phase is Phase.LEAVING
        if not (is_leaving or self._enter(Phase.LEARNING)):
            return False
        self.failure, self._has_unsaved_placement = None, True
        if host is None:
            self._start(assignment, now)
            return True
        host.now = now
        if self.mesh.is_live and self._equipment.find_policy(self.config.policy).keeps_evidence:
            host.carry_on(assignment)
        else:
            host.start_over(assignment)
        return True

    def _start(self, assignment: Assignment, now: float) -> LearnerHost:
        equipment, config = self._equipment, self.config
        make_learner = equipment.find_policy(config.policy).learner
        assert make_learner is not None  # The coordinator refuses a policy that has none.
        self.host = LearnerHost(
            self.mesh,
            config,
            assignment,
            self._source(assignment.site),
            self._secret,
            make_learner,
            equipment.observations,
            now,
        )
        self._enter(Phase.LEARNING)
        return self.host

    def _source(self, site: int) -> Source:
        rewards, table, config = self._rewards, self._equipment.table, self.config
        if isinstance(rewards, ChoiceTracker):
            return rewards.sampler
        if rewards is None:
            rewards = Rewards.unpack(table, len(config.arms), config.draw, config.policy.sigma)
        return Replay(rewards, config.seed, site)

    def tick(self, now: float) -> None:
        if self.tracker is not None:
            self._has_overdue = self.tracker.expire(now)
        if (host := self.linked_host) is not None:
            for channel in host.channels.values():
                channel.tick(now)

    def advance(self, now: float) -> bool:
        """Learn as far as possible. True asks to be called again soon."""
        if self._has_overdue and self.tracker is not None:
            self._has_overdue = self.tracker.expire(now)
        host = self.active_host
        if host is None:
            return self._has_overdue
        host.now = now
        try:
            has_more = host.advance()
        except Exception as error:
            self.fail(error)
            return False
        if self.tracker is not None:
            if host.objection is None:
                self._look_for_objection(self.tracker, host)
            self._guide()
            if self.phase is Phase.LEAVING and host.learner.has_left:
                self.close()
        return has_more or self._has_overdue

    def _guide(self) -> None:
        if self.tracker is not None and self.host is not None:
            learner = self.host.learner
            leader, ahead = learner.guidance()
            is_withdrawn = learner.finished and self.host.objection is not None
            self.tracker.sampler.guide(
                None if is_withdrawn else leader, ahead, not learner.finished
            )

    def _look_for_objection(self, tracker: ChoiceTracker, host: LearnerHost) -> None:
        """Hold the site's own rewards against an answer that has not allowed for them."""
        learner, site = host.learner, host.assignment.site
        if learner.finished and (activity := tracker.activity) != self._checked_activity:
            if self._checked_activity is None:
                tracker.check()
            self._checked_activity = activity
            if not learner.weighs_left_out and (hold := self._overtaken(tracker, host)):
                self.has_objected |= host.object_to_answer(replace(hold, site=site))
        if (arm := tracker.changed_arm) is not None:
            self.has_objected |= host.object_to_answer(Hold("contradicted", arm, site=site))

    def _overtaken(self, tracker: ChoiceTracker, host: LearnerHost) -> Hold | None:
        left_out = tracker.sampler.left_out()
        if not left_out or (view := host.learner.view()) is None:
            return None
        means = np.array(view.means, float)
        both = BothScores(means, left_out, np.ones(len(means)), self.config.policy.tolerance)
        overtakers = both.overtakers(view.leader)
        return both.hold(view.leader, int(overtakers[0])) if len(overtakers) else None

    def fail(self, error: Exception) -> None:
        """An agent that serves an application goes on doing so. Any other ends with the error."""
        if isinstance(error, StaleJournalError):
            error = RunError(
                f"the journal is older than the run: {self.mesh.sites[error.site]} {error.symptom}."
                " That follows a power cut without --durable, a damaged log or a restored backup"
            )
        if not self._equipment.serves_choices:
            raise error
        if self._enter(Phase.FAILED):
            cause = error if isinstance(error, RunError) else blame(error)
            self.failure = f"{cause}. `meshbandit site add` with this site's name starts it afresh"
            text = f"experiment {self.config.name} learns no more here: {self.failure}"
            self._equipment.observations.notices.append(
                Notice(text, ("failed", self.config.number))
            )

    def report(self) -> Report:
        if self.host is not None:
            report = self.host.report()
        else:
            marks = [Checkpoint(0, [0] * len(self.config.arms))]
            report = Report(0, 0, False, 0, None, None, marks, MessageCounts(), None, None)
        report.is_final = self.phase in _OVER
        if self.tracker is not None:
            report.rewards = self.tracker.counts
        return report

    def report_for_coordinator(self) -> Report:
        """Of a private experiment, only what does not depend on this site's rewards."""
        report, tracker = self.report(), self.tracker
        if not (self.config.private or self._is_refused):
            return report
        # A plan's choices depend on how soon rewards come, and measurements on how they go.
        is_drawn = tracker is not None and tracker.sampler.shares is not None
        served = tracker.counts.served if tracker and is_drawn else None
        return public_part(report, served if self._equipment.serves_choices else None)

    def add_changes(self, changes: Changes) -> None:
        host, number = self.host, self.config.number
        if host is not None and host.has_changed:
            host.add_changes(changes)
        if self.tracker is not None:
            self.tracker.add_changes(changes)
        if self._has_unsaved_placement:
            self._has_unsaved_placement = False
            if host is not None:
                placement = Placement(host.assignment, self.phase is Phase.LEFT_OUT)
                changes.parts[placement_part(number)] = encode(placement)
        if self._obsolete_parts:
            changes.removed_parts += self._obsolete_parts
            changes.parts[estimates_part(number)] = encode(self._last_estimates)
            self._obsolete_parts = []
