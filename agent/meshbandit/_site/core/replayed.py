"""An experiment whose rewards are in a table."""

from meshbandit._config import ExperimentConfig, MeshConfig
from meshbandit._mesh.messages import Report
from meshbandit._serving import Replay, ReplayPosition, Rewards
from meshbandit._site.core.experiment import Experiment
from meshbandit._site.core.resources import SiteResources
from meshbandit._storage import Stored


class ReplayedExperiment(Experiment):
    """It plays the site's own file or, with no ``rewards``, what the coordinator has sent."""

    replay: Replay  # From the first assignment on.

    def __init__(
        self,
        mesh: MeshConfig,
        config: ExperimentConfig,
        resources: SiteResources,
        now: float,
        rewards: Rewards | None,
    ) -> None:
        self._rewards = rewards
        super().__init__(mesh, config, resources, now)

    def _samples(self, site: int) -> Replay:
        config, table = self.config, self._resources.table
        rewards = self._rewards or Rewards.unpack(
            table, len(config.arms), config.draw, config.policy.sigma
        )
        self.replay = Replay(rewards, config.seed, site)
        return self.replay

    def _abandon_plan(self) -> None:
        self.replay.abandon()

    def _position(self) -> ReplayPosition:
        return self.replay.position()

    def _restore(self, stored: Stored, now: float) -> None:
        if (position := super()._restore(stored, now)) is not None:
            self.replay.seek(position)

    @property
    def has_finished(self) -> bool:
        return super().has_finished or self.replay.ran_out is not None

    def report(self) -> Report:
        report = super().report()
        if self.host is not None:
            replay = self.replay
            report.ran_out = replay.ran_out
            report.logged = [] if replay.logged is None else replay.logged.tolist()
            if not self.host.learner.weighs_left_out:
                report.logged_means = replay.logged_means()
        return report
