"""Every key of ``summary.json`` and ``instance.json``, for runs and simulations alike.

Writers build these types, and readers get them back. A test holds docs/formats.md to them.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._config import PolicySettings
from meshbandit._results import Answer, Basis, Counts, Coverage, Flat, Question

FORMAT = 1

Names = Annotated[list[str], Meta(min_length=1)]
Number = int | float  # A mean over trials is written as a whole number where it is one.
RunStatus = Literal["complete", "running", "failed", "interrupted"]


class Instance(Struct, kw_only=True):
    """``instance.json``: the sites, arms, graph and true means that a result is about."""

    format: int
    sites: Names
    arms: Names
    range: tuple[float, float]
    minimize: bool
    threshold: float | None
    threshold_side: str | None
    weights: str
    paces: list[Annotated[float, Meta(ge=0)]] | None
    directed: bool
    edges: list[tuple[int, int]]
    means: list[list[float]] | None
    drifted_means: list[float] | None  # The global ones at the end, under --drift.
    policies: dict[str, PolicySettings]


class GraphMeasures(Struct, frozen=True):
    """The graph of the last epoch. λ₂ is None where no mixing weights can be found."""

    diameter: Annotated[int, Meta(ge=0)]
    lambda2: Annotated[float, Meta(ge=0)] | None
    edges: int


class Regrets(Struct, frozen=True):
    """Regret of the average site, of the worst, and of all together."""

    individual_mean: float
    individual_max: float
    group: float


class OverTrials(Struct, frozen=True, kw_only=True):
    """One statistic, such as the mean, of each figure of a simulation's trials."""

    decided_at: Number | None
    requests: Number | None
    requests_to_decision: Number | None
    regret: Regrets
    communication: dict[str, Number]


class Trials(Flat, frozen=True, kw_only=True):
    """A policy's simulated trials. With one trial, some keys are also its ``Answer``'s."""

    trials: Annotated[int, Meta(ge=1)]
    decided_trials: int
    wrong_trials: int
    ran_out_trials: int
    error_bound: float | None
    tolerance: float
    question: Question
    decided_at: Number | None  # This and the next two are means.
    requests: Number | None
    requests_to_decision: Number | None
    sd: OverTrials
    regret_tail: dict[str, float]


class EpochSummary(Struct, frozen=True, kw_only=True):
    """A part of a run with one set of sites and links."""

    epoch: int
    start_slot: int
    sites: Names
    cuts: list[list[str]]
    reason: str | None
    error_bound: float | None


class Privacy(Struct, frozen=True):
    """How well ``--private`` hid the sites' numbers, and what that has cost."""

    colluders: int
    most_exposed_site: str
    discarded_periods: int


class MeshRun(Flat, frozen=True, kw_only=True):
    """What only a run of real agents has."""

    epochs: list[EpochSummary]
    experiment: str
    counts: Counts
    alarms: dict[str, list[str]]
    incomplete_sites: dict[str, str]
    private: Privacy | None


class Result(Flat, frozen=True, kw_only=True):
    """One policy's part of a summary: a run, or simulated trials.

    A run and a single trial have an ``answer`` and ``pulls``.
    """

    policy: str
    agents: int
    answer: Answer | None = None
    basis: Basis
    graph: GraphMeasures
    regret: Regrets | None
    communication: dict[str, Number]
    pulls: dict[str, dict[str, int]] | None = None  # By site and arm.
    coverage: Coverage | None = None
    run: MeshRun | None = None
    simulated: Trials | None = None
    status: RunStatus | None = None  # A single trial's. That of a run is its summary's.

    @property
    def question(self) -> Question:
        source = self.answer or self.simulated
        assert source is not None
        return source.question

    def pulls_of(self, arm: str) -> int:
        return sum(each.get(arm, 0) for each in (self.pulls or {}).values())

    def __post_init__(self) -> None:
        if self.answer is None and self.simulated is None:
            raise ValueError("a result has neither `best_arm` nor `trials`")
        if self.answer and self.answer.decided and self.answer.decided_at is None:
            raise ValueError("its decision has no slot")


class Summary(Flat, frozen=True, kw_only=True):
    """``summary.json``. That of a mesh with no default experiment has no result."""

    format: int = FORMAT
    status: RunStatus
    reason: str | None
    of_run: Result | None = None
    results: list[Result] | None = None  # Of a simulation, by policy.
    experiments: dict[str, str] | None = None  # The folders of a live mesh's other experiments.
    warnings: list[str]
    seconds: dict[str, float | None] | None = None

    @property
    def all_results(self) -> list[Result]:
        return [self.of_run] if self.of_run else self.results or []

    @property
    def single(self) -> Result | None:
        """The only result, if it is one run or one trial and so has an answer."""
        results = self.all_results
        return results[0] if len(results) == 1 and results[0].answer else None

    def __post_init__(self) -> None:
        if not all(each.simulated and each.regret for each in self.results or ()):
            raise ValueError("a simulated result lacks `trials` or `regret`")
