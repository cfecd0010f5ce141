"""What one simulated trial needs, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from meshbandit._config import Launch, PolicySettings, Scale
from meshbandit._mesh.messages import Estimates, Findings, SiteFindings
from meshbandit._policies.drift import Drift
from meshbandit._serving import Rewards, checkpoints
from meshbandit._stats import Flags, Floats, Integers, Purpose, streams


class SimulatedGraph(Protocol):
    """What a simulator reads of the coordinator's graph. Sites are numbered from 0."""

    @property
    def sites(self) -> tuple[str, ...]: ...

    @property
    def edges(self) -> Integers: ...

    @property
    def arcs(self) -> Integers:
        """Pairs of sender and receiver, sorted by receiver. An undirected edge gives two."""

    @property
    def diameter(self) -> int: ...

    @property
    def centre(self) -> int: ...

    def trees(self) -> tuple[Integers, Integers]:
        """Each site's parent on the way to the centre, and on the way from it. -1 at the centre."""


class MixingWeights(Protocol):
    """What a simulator reads of the coordinator's mixing weights."""

    @property
    def matrix(self) -> Any:
        """A sparse matrix with a row for each receiver."""

    @property
    def lambda2(self) -> float: ...


@dataclass(frozen=True, eq=False)
class Job:
    """One policy on one instance. It holds no file, so it can go to a worker on any host."""

    policy: PolicySettings
    graph: SimulatedGraph
    mixing: MixingWeights | None
    consensus_error: float
    rewards: Rewards
    means: Floats  # The global ones, in [0, 1].
    horizon: int
    seed: int
    delay: int
    scale: Scale
    rates: Floats  # Each site's choices per slot; the busiest makes one.
    drift: Drift | None = None
    link_loss: float = 0.0  # The chance that one transmission is lost.
    link_delay: int | None = None  # The slots that a hop takes. None leaves it to the policy.
    rule: Literal["horizon", "live"] | None = None  # Whether to learn as in live use, if given.
    launch: Launch | None = None  # Only for a log that is counted whole.
    link_up: float = 1.0  # The chance that a link is there in a round.
    personal: float = 0.0  # The share of a site's own means in those that its regret is held to.
    site_means: Floats | None = None  # By site and arm. Only ``personal`` needs them.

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
    def site_gaps(self) -> Floats:
        """What each site loses by one pull of each arm. Regret is made of these."""
        if self.site_means is None:
            return np.broadcast_to(self.gaps, (self.agents, self.arms))
        return personal_gaps(self.site_means, self.means, self.personal)

    @property
    def slots(self) -> Integers:
        return np.array(checkpoints(self.horizon))

    def rewards_in(self, trial: int) -> Rewards:
        """Rewards that are each used once come in another order in every trial."""
        if not self.rewards.can_run_out:
            return self.rewards
        sites, arms = np.divmod(np.arange(self.agents * self.arms), self.arms)
        return self.rewards.shuffled_by(streams(self.seed, Purpose.REWARD, trial, sites, arms))

    def runs_out(self, counts: Integers) -> Flags:
        """Whether the log lacks this many rewards. The last two axes broadcast to site and arm."""
        cells = np.arange(self.agents * self.arms).reshape(self.agents, self.arms)
        return np.asarray(self.rewards.lacks(cells, counts).any(axis=(-2, -1)))

    @property
    def is_paced(self) -> bool:
        """Whether rewards come late, or some sites make fewer choices than others."""
        return self.delay > 0 or bool(self.rates[-1] < 1)


def personal_gaps(site_means: Floats, global_means: Floats, personal: float) -> Floats:
    """How far each arm is behind each site's best, by a blend of its own and the global means."""
    means = personal * site_means + (1 - personal) * global_means
    gaps: Floats = means.max(axis=-1, keepdims=True) - means
    return gaps


class Decisions(NamedTuple):
    """By site, the arm that it has certified and the slot at which it did, or -1 for both."""

    arms: Integers
    slots: Integers

    @classmethod
    def of(cls, views: Sequence[Estimates | None]) -> "Decisions":
        pairs = [
            (view.leader, view.decided_at) if view and view.decided_at is not None else (-1, -1)
            for view in views
        ]
        return cls(*np.array(pairs, np.int64).reshape(-1, 2).T)

    @classmethod
    def if_apart(cls, views: Sequence[Estimates]) -> "Decisions | None":
        decisions = cls.of(views)
        return decisions if views and np.ptp(decisions, axis=1).any() else None


@dataclass(frozen=True, eq=False)
class Trial:
    """The outcome of one simulated run."""

    view: Estimates | None
    error_bound: float | None
    regret: Floats  # By site and checkpoint, in [0, 1] units.
    pulls: Floats  # By site and arm.
    rounds: int
    sends: int
    messages: int
    requests: int | None = None  # In the evidence. None if that is all until the decision.
    findings: Findings | None = None
    site_findings: Sequence[SiteFindings] = ()
    ran_out: bool = False  # Learning ended because the log had no more rewards.
    bytes: int | None = None  # Of the messages' bodies. None from a simulator that cannot tell.
    decisions: Decisions | None = None  # Given where the view does not speak for every site.
