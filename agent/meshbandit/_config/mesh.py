"""The settings of a mesh and its experiments, as the coordinator hands them to agents."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._base import Count, limits
from meshbandit._config.policy import PolicySettings
from meshbandit._config.scale import Scale

DEFAULT_EXPERIMENT = "default"
DEFAULT_STICKY_SECONDS = 30 * 86_400.0

Draw = Literal[
    "bernoulli", "beta", "gaussian", "sample", "in-order", "once", "counts-once", "whole"
]


class ExperimentConfig(Struct, frozen=True):
    """One experiment's settings, which are the same at every site."""

    arms: Annotated[list[str], Meta(min_length=2, max_length=limits.ARMS)]
    policy: PolicySettings
    horizon: Annotated[int, Meta(ge=1, le=limits.HORIZON)] | None  # None when live.
    seed: Count
    scale: Scale
    draw: Draw
    clip: bool | None = False  # None clips live and measured values, and refuses a table.
    reward_window_seconds: Annotated[float, Meta(gt=0)] = 300.0
    default_reward: float | None = None
    number: Count = 0  # Permanent. The experiment that a mesh starts with has 0.
    name: str = DEFAULT_EXPERIMENT
    retired: list[Count] = []  # Arms keep their numbers, so ``arms`` only ever grows.
    # With None, a key is kept while the experiment is undecided, and then for the default time.
    sticky_seconds: Annotated[float, Meta(gt=0)] | None = DEFAULT_STICKY_SECONDS
    may_evict: bool = False  # A silent site may be left out of the next epoch.
    weights: str = "equal"  # How sites count in the mean: equal, traffic, or the name of a file.
    paces: list[
        Annotated[float, Meta(ge=0, le=1)]
    ] = []  # By site, its weight over the largest. Empty when equal, or live.
    private: bool = False  # Sites mask what they send, and report nothing of their own rewards.
    # While it is closing, sites make their counts final. It has ended once its result is written.
    state: Literal["running", "closing", "ended"] = "running"
    serve: Count | None = None  # The arm that is served after the end.

    def __post_init__(self) -> None:
        if any(arm >= len(self.arms) for arm in (*self.retired, self.serve or 0)):
            raise ValueError("it names an arm that it does not have")


class MeshConfig(Struct, frozen=True):
    """What holds for the whole mesh. Sites keep their numbers, so ``sites`` only ever grows."""

    run: str
    sites: Annotated[list[str], Meta(max_length=limits.SOCKET_AGENTS)]
    is_live: bool
    experiments: Annotated[list[ExperimentConfig], Meta(max_length=limits.EXPERIMENTS)]
    revision: Count = 0  # Goes up with every change.
    patience_seconds: Annotated[float, Meta(gt=0)] = 60.0
    trace: bool = False
    durable: bool = False  # Every agent syncs its writes, as if it had been given --durable.
