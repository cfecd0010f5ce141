"""Answers for tests that only read or word them."""

from msgspec.structs import replace

from meshbandit._config import PolicySettings, Scale
from meshbandit._mesh.messages import Estimates
from meshbandit._results import NO_FINDINGS, Learned, Setup, answer_of

SETUP = Setup(
    label="split",
    policy=PolicySettings(),
    arms=["a", "b"],
    sites=["north", "south"],
    scale=Scale(),
    weights="equal",
)


def answer_with(gaps, **fields):
    """One in which a leads b, and is not certified."""
    view = Estimates(0, None, [0.6, 0.5], None, None, [0, 0])
    answer = answer_of(SETUP, Learned.of(view, NO_FINDINGS, 0.05, []))
    return replace(answer, comparison=replace(answer.comparison, gaps=gaps), **fields)
