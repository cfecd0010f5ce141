"""What one simulated trial needs, and what it gives."""

from dataclasses import dataclass

import numpy as np

from meshbandit._numerics import Floats, Integers
from meshbandit._protocol import Estimates, PolicySettings
from meshbandit._rewards import Rewards, checkpoints
from meshbandit_coordinator._graphs import Graph, Mixing
from meshbandit_coordinator._membership import consensus_error
from meshbandit_coordinator._scenario import Problem


@dataclass(frozen=True, eq=False)
class Job:
    """One policy on one instance. It holds no file, so it can go to a worker on any host."""

    policy: PolicySettings
    graph: Graph
    mixing: Mixing | None
    consensus_error: float
    rewards: Rewards
    means: Floats  # The global ones, in [0, 1].
    horizon: int
    seed: int
    delay: int
    rates: Floats  # Each site's choices per slot; the busiest makes one.

    @classmethod
    def of(cls, problem: Problem, policy: PolicySettings) -> "Job":
        scenario, table = problem.scenario, problem.table
        assert table is not None
        mixing = None if policy.name in ("tally", "central") else problem.mixing(policy)
        _ = problem.graph.centre  # Cached now, so that no worker has to find it again.
        return cls(
            policy=policy,
            graph=problem.graph,
            mixing=mixing,
            consensus_error=consensus_error(mixing, policy) if mixing else 0.0,
            rewards=Rewards(problem.draw, table.values, table.offsets),
            means=problem.global_means,
            horizon=scenario.horizon,
            seed=scenario.seed,
            delay=scenario.delay,
            rates=np.geomspace(1, 1 / scenario.traffic, len(problem.sites)),
        )

    @property
    def agents(self) -> int:
        return len(self.graph.sites)

    @property
    def arms(self) -> int:
        return len(self.means)

    @property
    def gaps(self) -> Floats:
        gaps: Floats = self.means.max() - self.means
        return gaps

    @property
    def slots(self) -> Integers:
        return np.array(checkpoints(self.horizon))

    @property
    def is_paced(self) -> bool:
        return self.delay > 0 or bool(self.rates[-1] < 1)


@dataclass(frozen=True, eq=False)
class Trial:
    view: Estimates | None
    error_bound: float | None
    regret: Floats  # By site and checkpoint, in [0, 1] units.
    pulls: Floats  # By site and arm.
    rounds: int
    sends: int
    messages: int
