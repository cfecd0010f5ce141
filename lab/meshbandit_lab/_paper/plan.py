"""Which experiments stand behind each of the paper's figures.

The paper does not publish its means. Every instance here is the built-in scenario at seed 0, a
choice made before any result was seen. Do not change one to get the paper's ranking.
"""

from dataclasses import asdict, dataclass, replace
from math import inf
from typing import Any, Literal, NamedTuple

_RING = "ring:4"
_ARMS = (8, 10, 12, 14, 16)
_AGENTS = (5, 8, 11, 14, 17, 20)


class Size(NamedTuple):
    """How long the experiments are: as in the paper, or cut down for a first look."""

    trials: int
    horizon: int


FULL, QUICK = Size(50, 10_000), Size(5, 2_000)


class Contender(NamedTuple):
    """A policy in the paper's comparisons."""

    name: str
    on_the_ring: str = ""  # The settings that it has there, in brackets.
    most_rounds: float = inf  # About when it stops exchanging. Only for the progress bar.
    shows_worst_agent: bool = False


# These are the only weights of appendix B that give the paper's λ₂ = 0.5713 on its ring. Their β is
# too large for a big complete graph, where the default weights are exact.
_DRRB = Contender("drrb", "[mixing=perron,perron_beta=0.16579]", most_rounds=3_000)
_COMPARED = (_DRRB, Contender("gossip-ucb"), Contender("dis-ucb"))
_DPE2 = Contender("dpe2", shows_worst_agent=True)  # The mean hides that one agent explores for all.


@dataclass(frozen=True)
class PaperCase:
    """One policy on one instance."""

    policy: Contender
    trials: int
    horizon: int
    agents: int = 8
    arms: int = 10
    topology: str = _RING
    heterogeneity: float = 0.25

    @property
    def spec(self) -> str:
        return self.policy.name + (self.policy.on_the_ring if self.topology == _RING else "")

    @property
    def settings(self) -> dict[str, Any]:
        """The flags with which ``meshbandit simulate`` runs this case."""
        return asdict(self) | {"policy": self.spec}

    @property
    def effort(self) -> float:
        """Roughly in proportion to the time it takes."""
        links = self.agents if self.topology == "complete" else 5
        rounds = min(self.horizon, self.policy.most_rounds)
        return rounds * self.agents * self.arms * (15 + links)


@dataclass(frozen=True)
class Chart:
    """One figure: regret against the slot, or final regret against the arms or the agents."""

    name: str
    title: str
    across: Literal["slot", "arms", "agents"]
    cases: list[PaperCase]
    of_group: bool = False


def charts(size: Size) -> list[Chart]:
    ring = [PaperCase(policy, *size) for policy in _COMPARED]
    long = [replace(case, horizon=10 * size.horizon) for case in ring]
    by_arms = [replace(case, arms=arms) for case in ring for arms in _ARMS]
    by_agents = [replace(case, agents=agents) for case in ring for agents in _AGENTS]
    complete = [replace(case, topology="complete") for case in by_agents]
    alike = [PaperCase(policy, *size, heterogeneity=0) for policy in (*_COMPARED, _DPE2)]
    return [
        Chart("figure-1a", "1a. Individual regret", "slot", ring),
        Chart("figure-1a-long", "1a, with ten times the horizon", "slot", long),
        Chart("figure-1b", "1b. Group regret", "slot", ring, of_group=True),
        Chart("figure-1c", "1c. More arms", "arms", by_arms),
        Chart("figure-1d", "1d. More agents, on a ring", "agents", by_agents),
        Chart("figure-1d-complete", "1d, on complete graphs", "agents", complete),
        Chart("figure-2", "2. Sites that are alike", "slot", alike),
    ]
