"""DRRB-bandit, the paper's algorithm: neighbours average their estimates, and drop arms at once."""

from dataclasses import replace

from meshbandit._config import PolicySettings
from meshbandit._policies.drrb.learner import DrrbLearner
from meshbandit._policies.drrb.policy import NO_LABEL, Drrb, make_drrb
from meshbandit._policies.drrb.prediction import predict
from meshbandit._policies.lockstep import describe_lockstep

__all__ = ["DESCRIPTIONS", "NO_LABEL", "Drrb"]

DESCRIPTIONS = (
    replace(
        describe_lockstep("drrb", make_drrb),
        learner=DrrbLearner,
        predict=predict,
        usual={
            "drrb": PolicySettings("drrb"),
            "drrb[radius=tight]": PolicySettings("drrb", radius="tight"),
        },
        settings=("delta", "radius", "mixing", "perron_beta", "q"),
        setting_needs={"q": ("radius", "paper"), "perron_beta": ("mixing", "perron")},
        needs_consensus_error=lambda settings: settings.radius == "tight" or settings.q is not None,
        needs_bounded_rewards=lambda settings: settings.radius == "tight",
        serves_live=True,
        has_paper_bounds=lambda settings: (
            settings.radius == "paper" and settings.delta is None and settings.sigma is None
        ),
    ),
)
