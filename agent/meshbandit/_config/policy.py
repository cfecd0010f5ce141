"""Which policy a run uses, and how it is set."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._config.declaration import about


# fmt: off
class PolicyTuning(Struct, frozen=True, kw_only=True):
    """The settings of policies that are flags, and may also stand in a spec's brackets."""

    delta: Annotated[float, about(
        "Policy", "P", "A bound on the chance, over the whole run, of certifying a wrong arm.",
        ge=1e-100, lt=1)] | None = None
    radius: Annotated[Literal["paper", "tight"], about(
        "Policy", "KIND", "drrb's elimination test: paper, or tight, which decides far sooner.",
        is_rare=True)] = "paper"
    mixing: Annotated[Literal["metropolis", "perron", "given"], about(
        "Policy", "KIND", "The mixing weights of drrb and of your own policy: metropolis, perron,"
        " or given, which are the graph file's edge weights.", is_rare=True)] = "metropolis"
    perron_beta: Annotated[float, about(
        "Policy", "B", "The beta of Perron weights. Without it, 1/(largest degree + largest"
        " weight), where an edge with no weight has 1.",
        is_rare=True, gt=0, le=1e9)] | None = None
    q: Annotated[float, about(
        "Policy", "Q", "Q in the paper's radius. Without it, the root of N; less may void the"
        " error bound.", is_rare=True, ge=0, le=1e9)] | None = None
    goal: Annotated[Literal["reward", "decide"], about(
        "Policy", "GOAL", "tally's aim: reward loses least on the way, decide certifies soonest.",
        )] = "reward"
    tolerance: Annotated[float, about(
        "Policy", "E", "tally and split accept an arm that is certainly within this of the best, in"
        " your units.", is_usual=True, ge=0, le=1e300)] = 0.0
    interval: Annotated[Literal["variance", "bernoulli"], about(
        "Policy", "KIND", "tally's intervals: variance uses the sites' real variance, bernoulli"
        " assumes the worst.", is_rare=True)] = "variance"
    period: Annotated[float, about(
        "Policy", "SECONDS", "The longest that live split keeps to one set of shares.",
        needs=("live",), ge=0.2, le=1e9)] = 600.0
    min_duration: Annotated[float, about(
        "Policy", "TIME", "split drops and certifies nothing until its evidence spans this long"
        " in real traffic. Without it, 7d when an application is served, and otherwise 0.",
        by_use=True, is_usual=True, ge=0, le=1e9)] = 0.0
    watch: Annotated[float, about(
        "Policy", "SHARE", "The share of requests with which split goes on testing after a"
        " certificate. If another arm overtakes the winner, the contest opens again.",
        ge=0, le=0.5)] = 0.0
# fmt: on


class PolicySettings(PolicyTuning, frozen=True):
    """One policy as it runs. Policies work in [0, 1], so ``tolerance`` is a share of the range."""

    name: str = "drrb"
    options: dict[str, str] = {}  # The settings that are the policy's alone, as text.
    # Of Gaussian rewards, as a share of the range. None: bounded ones.
    sigma: Annotated[float, Meta(ge=1e-6, le=1e6)] | None = None

    def __post_init__(self) -> None:
        if self.tolerance > 1:
            raise ValueError("its tolerance is more than the whole range")

    @property
    def is_custom(self) -> bool:
        """Whether the name is that of a user's class, ``MODULE:CLASS``."""
        return ":" in self.name
