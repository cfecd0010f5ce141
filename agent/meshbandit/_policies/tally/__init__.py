"""Tally: exact sums come up a spanning tree in growing batches, and the next plan goes down."""

from meshbandit._config import PolicySettings
from meshbandit._mesh.messages import Estimates
from meshbandit._policies import Description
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


DESCRIPTIONS = (
    Description(
        name="tally",
        learner=TallyLearner,
        simulate=simulate_tally,
        predict=predict,
        usual={
            "tally": PolicySettings("tally"),
            "tally[goal=decide]": PolicySettings("tally", goal="decide"),
        },
        settings=("delta", "goal", "tolerance", "interval"),
        serves_live=True,
        has_live_rule=True,
        can_be_private=True,
        aims_to_decide=lambda settings: settings.goal == "decide",
        caveats=_caveats,
    ),
)
