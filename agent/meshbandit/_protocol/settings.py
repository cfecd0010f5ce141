"""Which policy a run uses, and how it is set."""

from typing import Literal

import msgspec

BUILT_IN = ("drrb", "tally", "gossip-ucb", "dis-ucb", "dpe2", "central")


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
    options: dict[str, str] = {}  # For a user's own policy.

    @property
    def is_custom(self) -> bool:
        return self.name not in BUILT_IN
