"""An experiment whose rewards come from choices: an application's, or the site's measurements."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace

from meshbandit._base import Hold
from meshbandit._config import ExperimentConfig, MeshConfig
from meshbandit._mesh.messages import Estimates, Membership, Report, encode
from meshbandit._policies.learning import LastingLearner, LearnerHost
from meshbandit._results.alarms import Alarm, reward_alarms
from meshbandit._serving import Sampler, SharedKeys, Source
from meshbandit._serving.choices import ChoiceTracker
from meshbandit._site.core.experiment import Experiment
from meshbandit._site.core.phases import Phase
from meshbandit._site.core.records import estimates_part, placement_part
from meshbandit._site.core.resources import SiteResources
from meshbandit._stats import BothScores
from meshbandit._storage import Changes, Stored, read_part


class TrackedExperiment(Experiment):
    """Its tracker answers choices in every phase, and its sampler feeds the learner."""

    def __init__(
        self,
        mesh: MeshConfig,
        config: ExperimentConfig,
        resources: SiteResources,
        now: float,
        tracker: ChoiceTracker,
    ) -> None:
        self.tracker, tracker.stamp = tracker, resources.stamp
        self.is_limited = False  # Some requests may have to be held out.
        self.held_out, self.shared_keys = 0, SharedKeys()  # Since the agent started.
        self._has_overdue = False  # Choices or keys may have expired. A step lets go of a few.
        self._obsolete_parts: list[str] = []
        self._checked_activity: tuple[int, ...] | None = None
        self._last_estimates: Estimates | None = None
        super().__init__(mesh, config, resources, now)

    def _samples(self, site: int) -> Sampler:
        return self.tracker.sampler

    def _abandon_plan(self) -> None:
        if isinstance(self.tracker.sampler, Source):
            self.tracker.sampler.abandon()

    def _restore(self, stored: Stored, now: float) -> None:
        self.tracker.restore(stored, now)
        if (name := estimates_part(self.config.number)) in stored.parts:
            self._last_estimates = read_part(stored, name, Estimates | None)
        super()._restore(stored, now)
        self._guide()
        if self.tracker.closed is not None:
            self._enter(Phase.CLOSED)

    @property
    def has_report(self) -> bool:
        return super().has_report or self.tracker.serial > 0

    def reconfigure(
        self, mesh: MeshConfig, config: ExperimentConfig, membership: Membership, now: float
    ) -> None:
        self.tracker.set_arms(len(config.arms), config.retired)
        self.tracker.set_pauses(config.rollout.pauses, now)
        self.is_limited = config.layer is not None or not config.rollout.is_for_everyone
        super().reconfigure(mesh, config, membership, now)
        if config.serve is not None:
            self._enter(Phase.ENDED)
            self.tracker.end(config.serve)
            self.tracker.exceptions = self._exceptions_here()
            if (host := self.host) is not None:
                self._obsolete_parts = [placement_part(config.number), *host.part_names()]
                self._last_estimates, self.host = host.view(), None
                host.release()

    def _exceptions_here(self) -> list[tuple[int | None, int]]:
        config, site = self.config, self._resources.site()
        segments = config.launch.segments if config.launch else ()
        here: dict[str, int | None] = {str(each): place for place, each in enumerate(segments)}
        if site is not None:
            here[f"site={self.mesh.sites[site]}"] = None
        return [(here[where], arm) for where, arm in config.serve_instead.items() if where in here]

    def close(self) -> bool:
        if is_new := super().close():
            self.tracker.close()
        return is_new

    def estimates(self) -> Estimates | None:
        """What the site believes about the arms. That outlasts the learner."""
        return self._last_estimates if self.host is None else self.host.view()

    def alarms(self, site: str | None) -> list[Alarm]:
        """What this site's own choices and rewards give cause to warn of."""
        return self.read_alarms(site)()

    def read_alarms(self, site: str | None) -> Callable[[], list[Alarm]]:
        """The same, to be worked out later from the counts as they are now."""
        by_traffic = self._resources.find_policy(self.config.policy).can.weigh_sites
        counts = [(site or "this site", self.tracker.counts.with_arms(len(self.config.arms)))]
        return partial(
            reward_alarms, self.config, counts, self.estimates(), weighs_by_traffic=by_traffic
        )

    def warnings(self) -> list[str]:
        """Whatever keeps the learner from learning."""
        learner = self.host.learner if self.host and self.is_active else None
        return learner.warnings() if isinstance(learner, LastingLearner) else []

    def tick(self, now: float) -> None:
        self._has_overdue = True
        super().tick(now)

    def advance(self, now: float) -> bool:
        if self._has_overdue:
            self._has_overdue = self.tracker.expire(now)
        has_more, host = super().advance(now), self.host
        if self.is_active and host is not None:
            if host.objection is None:
                self._look_for_objection(host)
            self._guide()
            is_leaving = self.phase is Phase.LEAVING
            if is_leaving and isinstance(host.learner, LastingLearner) and host.learner.has_left:
                self.close()
        return has_more or self._has_overdue

    def _guide(self) -> None:
        if self.host is not None:
            learner = self.host.learner
            if self.config.launch is not None and (view := learner.view()) and view.launch:
                self.tracker.set_arms(len(self.config.arms), view.launch.harmful)
            leader, ahead = learner.guidance()
            is_withdrawn = learner.finished and self.host.objection is not None
            self.tracker.sampler.guide(
                None if is_withdrawn else leader, ahead, not learner.finished
            )

    def _look_for_objection(self, host: LearnerHost) -> None:
        """Hold the site's own rewards against an answer that has not allowed for them."""
        tracker, learner, site = self.tracker, host.learner, host.assignment.site
        if learner.finished and (activity := tracker.activity) != self._checked_activity:
            if self._checked_activity is None:
                tracker.check()
            self._checked_activity = activity
            if not learner.weighs_left_out and (hold := self._overtaken(learner.view())):
                self.has_objected |= host.object_to_answer(replace(hold, site=site))
        if (arm := tracker.changed_arm) is not None:
            self.has_objected |= host.object_to_answer(Hold("contradicted", arm, site=site))

    def _overtaken(self, view: Estimates | None) -> Hold | None:
        sampler = self.tracker.sampler
        if view is None or not (isinstance(sampler, Source) and (left_out := sampler.left_out())):
            return None
        means = np.array(view.means, float)
        both = BothScores(means, left_out, np.ones(len(means)), self.config.policy.tolerance)
        overtakers = both.overtakers(view.leader)
        return both.hold(view.leader, int(overtakers[0])) if len(overtakers) else None

    def report(self) -> Report:
        report = super().report()
        report.rewards = self.tracker.counts
        return report

    def _public_counts(self) -> list[int] | None:
        """A plan's choices depend on how soon rewards come, and measurements on how they go."""
        is_drawn = self.tracker.sampler.shares is not None and self._resources.serves_choices
        return self.tracker.counts.served if is_drawn else None

    def add_changes(self, changes: Changes) -> None:
        super().add_changes(changes)
        self.tracker.add_changes(changes)
        if self._obsolete_parts:
            changes.removed_parts += self._obsolete_parts
            changes.parts[estimates_part(self.config.number)] = encode(self._last_estimates)
            self._obsolete_parts = []
