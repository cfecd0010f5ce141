"""An experiment's settings: as a user gives them, and as the coordinator hands them to agents.

A new setting that agents need as it was given is one field of ``ExperimentTerms``. It is then a
flag of every command and of ``experiment start``, a key of scenario files and a row of the manual.
It reaches agents in ``ExperimentConfig``, and a restart with another value is refused.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._base import Count, limits
from meshbandit._config.declaration import SOCKETS, about
from meshbandit._config.launch import Launch
from meshbandit._config.policy import PolicySettings, PolicyTuning
from meshbandit._config.rollout import Rollout
from meshbandit._config.scale import Scale

DEFAULT_EXPERIMENT = "default"
DEFAULT_STICKY_SECONDS = 30 * 86_400.0

Draw = Literal[
    "bernoulli", "beta", "gaussian", "sample", "in-order", "once", "counts-once", "whole"
]

_HAS_RANGE = ("means", "rewards", "arm_names")
_HAS_VISITORS = ("rewards", "counts", "arm_names")


# fmt: off
class ExperimentTerms(Struct, frozen=True, kw_only=True):
    """The settings that agents are told just as they were given."""

    clip: Annotated[bool, about(
        "Rewards", None, "Move a value outside the range to its nearer end, or refuse it. Without"
        " either, live and measured values are clipped, and a table is refused.",
        needs=_HAS_RANGE, by_use=True, has_no=True)] | None = False  # None is "without either".
    private: Annotated[bool, about(
        "Policy", None, "Mask what tally and split send, so that members and the coordinator learn"
        " only the whole mesh's totals. It needs three sites, and a graph that stays connected"
        " without any one. On with a horizon when the rewards are at the sites, if the graph allows"
        " it.", (*SOCKETS, "check"), by_use=True, has_no=True)] = False
    reward_window_seconds: Annotated[float, about(
        "Live", "SECONDS", "How long a choice waits for its reward; 24h unless given.",
        ("coordinator",), name="reward_window", needs=("live",), by_use=True, is_usual=True,
        gt=0, le=1e9)] = 300.0
    default_reward: Annotated[float, about(
        "Live", "X", "What a missing reward counts as, or skip to leave its request out. Without"
        " it, the worst value, or 0 if the range has 0 inside it.",
        ("coordinator",), needs=("live",), by_use=True, none_as="skip")] | None = None
    # With None, a key is kept while the experiment is undecided, and then for the default time.
    sticky_seconds: Annotated[float, about(
        "Live", "TIME", "How long a key keeps its choice. Without it, until an arm is certified"
        " and at least 30d.", ("coordinator",), name="sticky_for", needs=("live",), by_use=True,
        gt=0, le=1e9)] | None = DEFAULT_STICKY_SECONDS
    exposure: Annotated[float, about(
        "Live", "SHARE", "The share of keys that take part, such as 0.01. The others get the"
        " control, and are not counted.", ("coordinator",), needs=("live",), is_usual=True,
        ge=0, le=1)] = 1.0
    layer: Annotated[str, about(
        "Live", "NAME", "Experiments of one layer share no key. Their exposures add up to at most"
        " 1.", ("coordinator",), needs=("live",))] | None = None


class ExperimentSettings(ExperimentTerms, frozen=True, kw_only=True):
    """All that each experiment on a mesh has for itself. The coordinator works these into shape."""

    arm_names: Annotated[list[str], about(
        "Sites and arms", "A,B,C", "Arm names, when there is no table: the rewards are at the"
        " sites, measured or live.", is_usual=True)] | None = None
    values: Annotated[str, about(
        "Live", "ARM=JSON,...", "What OpenFeature gets for each arm, all of one type:"
        " low=5,high=10. Without it, the arm's name, or a boolean if the arms are true and false.",
        ("coordinator",), needs=("live",))] | None = None
    range: Annotated[str, about(
        "Rewards", "LOW:HIGH", "The range of rewards, in your units.",
        needs=_HAS_RANGE, is_usual=True)] = "0:1"
    minimize: Annotated[bool, about(
        "Rewards", None, "Smaller rewards are better, as with latency.", is_usual=True)] = False
    threshold: Annotated[float, about(
        "Rewards", "X", "Compare the share of rewards at or above X, or at or below it with"
        " --minimize. It needs no --range.", needs=("rewards", "arm_names"))] | None = None
    weights: Annotated[str, about(
        "Rewards", "HOW", "How much each site counts: equal, traffic (each request or logged row"
        " counts once), or a file of site,weight. Any but equal chooses the policy split.",
        )] = "equal"
    control: Annotated[str, about(
        "Metrics", "ARM", "The arm that you have today. Each other arm gets its difference and"
        " lift over it.", needs=_HAS_VISITORS, is_usual=True)] | None = None
    metric: Annotated[list[str], about(
        "Metrics", "SPEC", "A number for each visitor, made from events or a log's column:"
        " 'revenue[event=purchase,range=0:1000]'. The brackets also take combine, minimize,"
        " threshold and window. Repeat it: the first decides, and the others are reported.",
        needs=_HAS_VISITORS, is_usual=True, min_length=1)] | None = None
    guardrail: Annotated[list[str], about(
        "Metrics", "SPEC", "A metric on which no arm may be worse than the control by a margin:"
        " 'errors[minimize,margin=0.005,window=10m]', or margin=2%. May be repeated.",
        needs=_HAS_VISITORS, is_usual=True, min_length=1)] | None = None
    covariates: Annotated[list[str], about(
        "Metrics", "NAME,...", "Numbers in a request's context, or columns, that are known before"
        " the arm is drawn and predict a metric. They save visitors.",
        needs=_HAS_VISITORS, min_length=1)] | None = None
    segment: Annotated[list[str], about(
        "Metrics", "NAME=VALUES", "Look for exceptions among the values of this attribute of the"
        " context, or column: device=phone,desktop. May be repeated.",
        needs=_HAS_VISITORS, min_length=1)] | None = None
    policy: Annotated[list[str], about(
        "Policy", "SPEC", "split, tally or drrb, with any settings in brackets:"
        " 'drrb[radius=tight]'. With a horizon also gossip-ucb, dis-ucb, dpe2 or MODULE:CLASS, and"
        " in a simulation central. Repeat it there to compare. Without it,"
        " split when live, with --weights, or for logs at the sites; tally[goal=decide] for"
        " measurements; and otherwise drrb, or tally if private.",
        by_use=True, min_length=1)] | None = None
    tuning: PolicyTuning = PolicyTuning()  # For each of the policies that has a use for it.
# fmt: on


class ExperimentConfig(ExperimentTerms, frozen=True):
    """One experiment as it stands, which is the same at every site."""

    arms: Annotated[list[str], Meta(min_length=2, max_length=limits.ARMS)]
    policy: PolicySettings
    horizon: Annotated[int, Meta(ge=1, le=limits.HORIZON)] | None  # None when live.
    seed: Count
    scale: Scale
    draw: Draw
    number: Count = 0  # Permanent. The experiment that a mesh starts with has 0.
    name: str = DEFAULT_EXPERIMENT
    retired: list[Count] = []  # Arms keep their numbers, so ``arms`` only ever grows.
    arm_values: list[str] = []  # By arm, the JSON that OpenFeature gets. If empty, the arm's name.
    may_evict: bool = False  # A silent site may be left out of the next epoch.
    weights: str = "equal"  # How sites count in the mean: equal, traffic, or the name of a file.
    # By site, its weight over the largest. Empty when equal, or live.
    relative_weights: list[Annotated[float, Meta(ge=0, le=1)]] = []
    # While it is closing, sites make their counts final. It has ended once its result is written.
    state: Literal["running", "closing", "ended"] = "running"
    serve: Count | None = None  # The arm that is served after the end.
    # But for these segments and sites, as in "device=phone" and "site=lima". The first fit holds.
    serve_instead: dict[str, Count] = {}
    launch: Launch | None = None  # None if there is only a reward, and no control.
    rollout: Rollout = Rollout()

    @property
    def control(self) -> int | None:
        return None if self.launch is None else self.launch.control

    def __post_init__(self) -> None:
        named = *self.retired, *self.serve_instead.values(), self.serve or 0, self.control or 0
        if max(named) >= len(self.arms):
            raise ValueError("it names an arm that it does not have")
        if len(self.arm_values) not in (0, len(self.arms)):
            raise ValueError("only some of its arms have a value")
        if self.control is None and self.rollout != Rollout():
            raise ValueError("only an experiment with a control can hold visitors out")
