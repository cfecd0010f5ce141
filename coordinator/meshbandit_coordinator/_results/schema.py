"""Every field of ``summary.json`` and ``instance.json``, for runs and simulations alike.

Readers convert to these types, and ignore fields that they do not know. Writers build a summary as
a dict, because it shares many of its facts with an agent's status. A test holds what they write,
and docs/formats.md, to the fields here. A field that some results lack has a default.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from meshbandit._config import PolicySettings

Positive = Annotated[int, Meta(ge=1)]
Names = Annotated[list[str], Meta(min_length=1)]
Status = Literal["complete", "running", "failed", "interrupted"]


class Instance(Struct, kw_only=True):
    """``instance.json``: the sites, arms, graph and true means that a result is about."""

    format: int
    sites: Names
    arms: Names
    range: tuple[float, float]
    minimize: bool
    threshold: float | None = None
    threshold_side: str | None = None
    weights: str = "equal"
    paces: list[Annotated[float, Meta(ge=0)]] | None = None
    directed: bool
    edges: list[tuple[int, int]]
    means: list[list[float]] | None
    drifted_means: list[float] | None = None  # The global ones at the end, under --drift.
    policies: dict[str, PolicySettings]


class Estimate(Struct):
    """An arm's estimated global mean, and its interval."""

    mean: float | None
    low: float | None
    high: float | None


class Gap(Struct):
    """How far an arm is behind the leader."""

    mean: float
    low: float
    high: float


class Shares(Struct):
    """The arms' shares once a number of requests had been counted."""

    requests: int
    shares: dict[str, float]
    gaps: dict[str, Gap] = {}
    leader: str | None = None
    slot: int | None = None
    seconds: float | None = None


class GraphFacts(Struct):
    """The graph of the last epoch. λ₂ is None where no mixing weights can be found."""

    diameter: Annotated[int, Meta(ge=0)]
    lambda2: Annotated[float, Meta(ge=0)] | None
    edges: int = 0


class Regrets(Struct):
    """Regret of the average site, of the worst, and of all together."""

    individual_mean: float
    individual_max: float
    group: float


class Spread(Struct):
    """Standard deviations over a simulation's trials."""

    regret: Regrets
    communication: dict[str, float] = {}
    decided_at: float | None = None
    requests: float | None = None
    requests_to_decision: float | None = None


class EpochFacts(Struct):
    """A stretch of a run with one set of sites and links."""

    start_slot: int
    sites: Names
    cuts: list[tuple[str, str]]
    reason: str | None
    error_bound: float | None
    epoch: int = 0


class Result(Struct, kw_only=True):
    """One policy's part of a summary: a run, or its simulated trials."""

    policy: str
    agents: int
    horizon: Positive | None
    graph: GraphFacts
    tolerance: float
    error_bound: float | None
    decided_at: float | None
    regret: Regrets | None
    communication: dict[str, float]
    requests: float | None = None
    requests_to_decision: float | None = None

    # What "best" means.
    objective: str = ""
    weights: str = "equal"
    range: tuple[float, float] | None = None
    minimize: bool
    threshold: float | None = None
    threshold_side: str | None = None
    certificate_about: str | None = None
    more_rows_needed: float | None = None
    counted_whole: bool = False
    sizes_differ: bool = False

    # Of a simulation.
    trials: Positive = 1
    decided_trials: int = 0
    wrong_trials: int = 0
    ran_out_trials: int = 0
    sd: Spread | None = None
    regret_tail: dict[str, float] = {}

    # Of a run, or of a single trial.
    status: Status | None = None
    best_arm: str | None = None
    decided: bool = False
    held: list[str] = []
    ran_out: bool | None = None  # None unless each logged reward is used once.
    candidates: list[str] = []
    eliminated: dict[str, int] = {}
    estimates: dict[str, Estimate] = {}
    pulls: dict[str, dict[str, int]] = {}

    # The same, under a policy that draws arms with shares.
    shares: dict[str, float] = {}
    gaps: dict[str, Gap] = {}
    compared_over: dict[str, dict[str, int | str | None]] = {}
    share_history: list[Shares] = []
    reopenings: int = 0
    uncounted_requests: int = 0
    waiting_requests: int = 0
    served_requests: int | None = None  # A private run has this in place of the sites' own counts.
    site_means: dict[str, dict[str, float | None]] | None = None
    site_requests: dict[str, dict[str, int]] = {}

    # Of a run.
    experiment: str | None = None
    retired: list[str] = []
    serving: str | None = None
    rewards: dict[str, dict[str, int]] | None = None
    ignored_rewards: dict[str, int] | None = None
    alarms: dict[str, list[str]] = {}
    incomplete_sites: dict[str, str] = {}
    epochs: list[EpochFacts] = []
    private: dict[str, Any] | None = None


class Summary(Struct, kw_only=True):
    """``summary.json``. That of a run also has the fields of its ``Result``, beside these."""

    format: int
    status: Status
    reason: str | None = None
    results: list[Result] | None = None  # Only a simulation has them.
    experiments: dict[str, str] = {}  # The folders of a live mesh's other experiments.
    warnings: list[str] = []
    seconds: dict[str, float | None] = {}


def results_of(document: dict[str, Any]) -> list[Result]:
    """Each policy's part of a run's or a simulation's summary. Raises if a field is wrong."""
    results = msgspec.convert(document, Summary).results
    return [msgspec.convert(document, Result)] if results is None else results
