"""Which policy a run uses, and how it is set."""

from typing import Literal

import msgspec


class PolicySettings(msgspec.Struct, frozen=True):
    """A policy spec with every default filled in. The scenario documents each setting."""

    name: str = "drrb"
    delta: float | None = None
    radius: Literal["paper", "tight"] = "paper"
    mixing: Literal["metropolis", "perron"] = "metropolis"
    perron_beta: float | None = None
    q: float | None = None
    goal: Literal["reward", "decide"] = "reward"
    tolerance: float = 0.0  # As a share of the range.
    interval: Literal["variance", "bernoulli"] = "variance"
    options: dict[str, str] = {}  # The settings that are the policy's alone, as text.
    period: float = 600.0  # The longest one, in seconds.
    min_duration: float = 0.0  # In seconds.
    watch: float = 0.0  # A share of the requests.
    sigma: float | None = None  # Of Gaussian rewards, as a share of the range. None: bounded ones.

    @property
    def is_custom(self) -> bool:
        """Whether the name is that of a user's class, ``MODULE:CLASS``."""
        return ":" in self.name
