"""The settings of a simulation: how often it is repeated, and the world that it models."""

from typing import Annotated, Literal

from msgspec import Struct

from meshbandit._base import limits
from meshbandit._config import about
from meshbandit_coordinator._settings.mesh import BUILT_IN


# fmt: off
class SimulationSettings(Struct, frozen=True, kw_only=True):
    """What only ``simulate`` and ``sweep`` use."""

    trials: Annotated[int, about(
        "Simulation", "R", "Number of trials.", ("simulate",), ge=1, le=1_000_000)] = 50
    delay: Annotated[int, about(
        "Simulation", "SLOTS", "Every reward arrives this many slots after its pull.",
        ("simulate",), ge=0, le=limits.HORIZON)] = 0
    traffic: Annotated[float, about(
        "Simulation", "RATIO", "The first site makes this many times the choices of the last. The"
        " horizon is the first's, so the others have fewer slots to lose reward in.",
        ("simulate",), ge=1, le=1e6)] = 1.0
    rule: Annotated[Literal["horizon", "live"], about(
        "Simulation", "RULE", "Learn as with a horizon, or as live: tally then goes on testing"
        " until it can certify, and split uses its test for drift. Without it, live with --delay or"
        " --traffic, and for split with --drift.", ("simulate",))] | None = None
    link_loss: Annotated[float, about(
        "Simulation", "P", "The chance that a message is lost, and sent again after a round trip.",
        ("simulate",), ge=0, le=0.99)] = 0.0
    link_delay: Annotated[int, about(
        "Simulation", "SLOTS", "A hop takes this many slots. Without it, 1 for tally and 0 for the"
        " others.", ("simulate",), ge=0, le=10**9)] | None = None
    link_up: Annotated[float, about(
        "Simulation", "P", "The chance that a link is there in a round. A message on an absent link"
        " is gone, and the round goes on. Not for tally and split.",
        ("simulate",), ge=0, le=1)] = 1.0
    personal: Annotated[float, about(
        "Simulation", "ALPHA", "Regret is against each site's own best arm, by ALPHA times its own"
        " means plus the rest times the global ones.", ("simulate",), ge=0, le=1)] = 0.0
    drift: Annotated[str, about(
        "Simulation", "SPEC", "Means and traffic change in time: daily[day=SLOTS], trend[] or"
        " change[at=SLOT], with by=X or traffic=F in the brackets, and arm=NAME or site=NAME to"
        " narrow it. Join several with +.", ("simulate",),
        needs=(BUILT_IN, "means"))] | None = None
# fmt: on
