"""Which experiments stand behind each of the paper's figures.

The paper does not publish its means. Every instance here is the built-in scenario at seed 0, a
choice made before any result was seen. Do not change one to get the paper's ranking.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

# The only weights of appendix B that give the paper's λ₂ = 0.5713 on its ring.
_DRRB_ON_A_RING = "drrb[mixing=perron,perron_beta=0.16579]"
_COMPARED = ("drrb", "gossip-ucb", "dis-ucb")
_ARMS = (8, 10, 12, 14, 16)
_AGENTS = (5, 8, 11, 14, 17, 20)


class Size(NamedTuple):
    """How long the experiments are: as in the paper, or cut down for a first look."""

    trials: int
    horizon: int


FULL, QUICK = Size(50, 10_000), Size(5, 2_000)


@dataclass(frozen=True)
class Case:
    """One policy on one instance. The fields are flags of ``meshbandit simulate``."""

    policy: str
    trials: int
    horizon: int
    agents: int = 8
    arms: int = 10
    topology: str = "ring:4"
    heterogeneity: float = 0.25

    @property
    def spec(self) -> str:
        """That β is too large for a big complete graph, where the default weights are exact."""
        is_papers = (self.policy, self.topology) == ("drrb", "ring:4")
        return _DRRB_ON_A_RING if is_papers else self.policy

    @property
    def effort(self) -> float:
        """Roughly in proportion to the time it takes."""
        links = self.agents if self.topology == "complete" else 5
        rounds = min(self.horizon, 3_000) if self.policy == "drrb" else self.horizon
        return rounds * self.agents * self.arms * (15 + links)


@dataclass(frozen=True)
class Chart:
    """One figure: regret against the slot, or final regret against the arms or the agents."""

    name: str
    title: str
    across: Literal["slot", "arms", "agents"]
    cases: list[Case]
    of_group: bool = False


def charts(size: Size) -> list[Chart]:
    ring = [Case(policy, *size) for policy in _COMPARED]
    long = [replace(case, horizon=10 * size.horizon) for case in ring]
    by_arms = [replace(case, arms=arms) for case in ring for arms in _ARMS]
    by_agents = [replace(case, agents=agents) for case in ring for agents in _AGENTS]
    complete = [replace(case, topology="complete") for case in by_agents]
    alike = [Case(policy, *size, heterogeneity=0) for policy in (*_COMPARED, "dpe2")]
    return [
        Chart("figure-1a", "1a. Individual regret", "slot", ring),
        Chart("figure-1a-long", "1a, with ten times the horizon", "slot", long),
        Chart("figure-1b", "1b. Group regret", "slot", ring, of_group=True),
        Chart("figure-1c", "1c. More arms", "arms", by_arms),
        Chart("figure-1d", "1d. More agents, on a ring", "agents", by_agents),
        Chart("figure-1d-complete", "1d, on complete graphs", "agents", complete),
        Chart("figure-2", "2. Sites that are alike", "slot", alike),
    ]
