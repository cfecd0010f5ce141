"""All that the rest of the program may know about a policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from meshbandit._config import ExperimentConfig, Launch, PolicySettings
from meshbandit._mesh.messages import Estimates
from meshbandit._policies.job import Job, SimulatedGraph, Trial
from meshbandit._policies.learning import Host, Learner
from meshbandit._serving import PlanFiller, Sampler, SamplerHost

DEFAULT_ERROR = 0.05  # The bound on the chance of a wrong certificate, where nothing gives another.


class Prediction(NamedTuple):
    """What a run is expected to cost. Messages and regret end with the decision or the horizon."""

    decided_at: int | None  # None: not within the greatest horizon.
    messages: float
    regret: float  # For each site, on the scale of [0, 1].
    messages_to_decide: float | None = None  # Past the horizon too, if that is known already.
    test: str | None = None  # For a policy that has several.


def _plan_filler(host: SamplerHost, config: ExperimentConfig, secret: bytes) -> Sampler:
    return PlanFiller(host, len(config.arms), secret, is_private=config.private)


@dataclass(frozen=True)
class Simulator:
    """How a policy runs with no mesh."""

    run: Callable[[Job, range], list[Trial]]
    """A trial's result must not depend on which others run with it."""
    trial_cells: Callable[[Job], int] = lambda job: job.agents * job.arms
    """The size of one trial's working arrays, by which trials are divided among workers."""
    predict: Callable[[Job], Prediction] | None = None
    """For ``meshbandit check``, which waits about a second."""
    usual: Mapping[str, PolicySettings] = field(default_factory=dict)
    """The specs that ``meshbandit check`` predicts even when they were not chosen."""
    follows_drift: bool = False
    takes_changing_graph: bool = False
    """Its rounds go on when some links are absent."""
    has_live_rule: bool = False
    """Live, the policy explores or stops by another rule than with a horizon."""


@dataclass(frozen=True)
class Parameters:
    """What a user can set."""

    flags: tuple[str, ...] = ()
    """The fields of ``PolicySettings`` that the policy reads."""
    conditions: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Flags that count only while another has a certain value."""
    options: type | None = None
    """A Struct or dataclass of the settings that are its alone. They go in brackets only."""
    takes_any_option: bool = False
    """It is handed whatever is in the brackets, as text."""


@dataclass(frozen=True)
class Needs:
    """What a policy asks of the graph and the rewards."""

    mixing: bool = False
    """It averages with mixing weights, which not every directed graph has."""
    consensus_error: Callable[[PolicySettings], bool] = lambda settings: False
    """That of the weights, which is costly to find on a large graph."""
    edges: bool = False
    """Every agent must be told the whole graph."""
    undirected: bool = False
    bounded_rewards: Callable[[PolicySettings], bool] = lambda settings: True
    """Its intervals or its indices would be wrong for Gaussian rewards."""
    alike_sites: bool = False
    """It learns from the first site alone."""
    rehearse: Callable[[PolicySettings, SimulatedGraph, float, int, int], object] | None = None
    """Given the settings, graph, λ₂, arms and horizon, it may refuse them before a run starts."""


@dataclass(frozen=True)
class Abilities:
    """Where a policy can be used, beyond a table with equal sites."""

    serve_live: bool = False
    """With no horizon, from choices whose rewards come late."""
    weigh_sites: bool = False
    be_private: bool = False
    """All that it sends of a site's rewards are sums up the tree."""
    keep_evidence: bool = False
    """Its live learner is a ``LastingLearner``."""
    decide_launches: bool = False
    """It takes a control, metrics, guardrails, covariates and segments."""
    whole_log_words: Callable[[int, int, Launch | None], int] | None = None
    """If it takes the draw ``whole``: the 64-bit words in a message, for so many sites and arms."""


@dataclass(frozen=True)
class Claims:
    """What is said of a policy beside its results."""

    aims_to_decide: Callable[[PolicySettings], bool] = lambda settings: True
    """Whether a user should be warned of a horizon that is too short for a certificate."""
    has_paper_bounds: Callable[[PolicySettings], bool] = lambda settings: False
    """Whether the paper's upper bounds on regret and communication are about these settings."""
    caveats: Callable[[PolicySettings, Estimates | None, int | None], list[str]] = (
        lambda settings, estimates, horizon: []
    )
    """Warnings that belong with a result, given its estimates and the run's horizon."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """A policy's parts. The defaults claim and ask for the least."""

    name: str
    learner: Callable[[Host, Any], Learner] | None
    """Runs it at one site, given a table's ``Replay`` or else its own sampler. None for a
    yardstick that has no mesh."""
    sampler: Callable[[SamplerHost, ExperimentConfig, bytes], Sampler] = _plan_filler
    """Picks the arms of live choices. The secret, for draws that nobody may predict, is this
    site's and this experiment's alone, or a visitor's arms in two would go together."""
    simulator: Simulator
    parameters: Parameters = Parameters()
    needs: Needs = Needs()
    can: Abilities = Abilities()
    claims: Claims = Claims()

    @property
    def exposure(self) -> str | None:
        """What its messages give away, for wherever the rewards are at the sites."""
        if self.can.be_private:
            return None
        return (
            f"{self.name} tells a site's neighbours of every round, from which they can work out"
            " each of its rewards. --policy split or tally sends only sums"
        )
