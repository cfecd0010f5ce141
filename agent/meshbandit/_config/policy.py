"""Which policy a run uses, and how it is set."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from meshbandit._base import Unit


class PolicySettings(Struct, frozen=True):
    """A policy spec with every default filled in. The scenario documents each setting."""

    name: str = "drrb"
    delta: Annotated[float, Meta(ge=1e-100, lt=1)] | None = None
    radius: Literal["paper", "tight"] = "paper"
    mixing: Literal["metropolis", "perron"] = "metropolis"
    perron_beta: Unit | None = None
    q: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    goal: Literal["reward", "decide"] = "reward"
    tolerance: Unit = 0.0  # As a share of the range.
    interval: Literal["variance", "bernoulli"] = "variance"
    options: dict[str, str] = {}  # The settings that are the policy's alone, as text.
    period: Annotated[float, Meta(gt=0, le=1e9)] = 600.0  # The longest one, in seconds.
    min_duration: Annotated[float, Meta(ge=0, le=1e9)] = 0.0  # In seconds.
    watch: Annotated[float, Meta(ge=0, le=0.5)] = 0.0  # A share of the requests.
    # Of Gaussian rewards, as a share of the range. None: bounded ones.
    sigma: Annotated[float, Meta(ge=1e-6, le=1e6)] | None = None

    @property
    def is_custom(self) -> bool:
        """Whether the name is that of a user's class, ``MODULE:CLASS``."""
        return ":" in self.name
