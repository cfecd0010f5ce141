"""Tally: exact sums come up a spanning tree in growing batches, and the next plan goes down."""

from meshbandit._config import PolicySettings
from meshbandit._mesh.messages import Estimates
from meshbandit._policies import Description
from meshbandit._policies.description import Abilities, Claims, Parameters, Simulator
from meshbandit._policies.tally.learner import TallyLearner
from meshbandit._policies.tally.prediction import predict
from meshbandit._policies.tally.simulator import simulate_tally

__all__ = ["DESCRIPTIONS"]


def _caveats(
    settings: PolicySettings, estimates: Estimates | None, horizon: int | None
) -> list[str]:
    is_undecided = estimates is not None and estimates.decided_at is None
    if settings.goal == "reward" and horizon and is_undecided:
        return ["tally's goal is reward, so it seldom certifies; --goal decide aims at that"]
    return []


_USUAL = {
    "tally": PolicySettings("tally"),
    "tally[goal=decide]": PolicySettings("tally", goal="decide"),
}

DESCRIPTIONS = (
    Description(
        name="tally",
        learner=TallyLearner,
        simulator=Simulator(simulate_tally, predict=predict, usual=_USUAL, has_live_rule=True),
        parameters=Parameters(("delta", "goal", "tolerance", "interval")),
        can=Abilities(serve_live=True, be_private=True),
        claims=Claims(aims_to_decide=lambda settings: settings.goal == "decide", caveats=_caveats),
    ),
)
