"""The settings of a mesh and its experiments, as the coordinator hands them to agents."""

from typing import Annotated

from msgspec import Meta, Struct

from meshbandit._base import Count, limits
from meshbandit._config.experiment import ExperimentConfig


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
