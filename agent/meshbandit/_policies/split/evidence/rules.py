"""An experiment's settings as its test needs them, and how its error is divided."""

from math import log
from typing import Annotated

import msgspec

from meshbandit._config import Launch
from meshbandit._mesh.messages import SplitTest

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    """``tolerance`` is a share of the range of rewards."""

    delta: _Share
    tolerance: float = 0.0
    min_duration: float = 0.0  # In seconds.
    watch: _Share = 0.0
    is_exact: bool = False  # Each request pays its exact cost, and not that of the worst residual.
    is_amount: bool = False  # The deciding metric is no rate, which moves the stake to larger bets.
    launch: Launch | None = None
    is_steady: bool = False  # One arm is best throughout, so arms are dropped by duels.

    @property
    def test(self) -> SplitTest:
        return "steady" if self.is_steady else "drift"

    @property
    def guardrails(self) -> list[int]:
        return [] if self.launch is None else self.launch.guardrails

    @property
    def error_of_each_kind(self) -> float:
        """With guardrails there are three: in a drop, in calling an arm safe, and harmful."""
        return self.delta / 3 if self.guardrails else self.delta

    def drop_threshold(self, arms: int, part: float = 1.0) -> float:
        """For one test of a pair, in a comparison that may spend this part of the error.

        Without guardrails only the best arm needs protecting. With them so does every arm that is
        better than the best harmless one, since it may drop that one and then be dropped itself.
        """
        pairs = arms * arms // 4 if self.guardrails else arms - 1
        return log(max(pairs, 1) / (self.error_of_each_kind * part))


def part_of_error(arm: int, field: int, first_part: float) -> float:
    """``first_part`` for one of the first ``field`` arms, and 1/(j(j + 1)) for the j-th added."""
    added = arm - field + 1
    return first_part if added < 1 else 1 / (added * (added + 1))
