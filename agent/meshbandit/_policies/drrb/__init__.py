"""DRRB-bandit, the paper's algorithm: neighbours average their estimates, and drop arms at once."""

from dataclasses import replace

from meshbandit._config import PolicySettings
from meshbandit._policies.description import Abilities, Claims, Description, Needs, Parameters
from meshbandit._policies.drrb.learner import DrrbLearner
from meshbandit._policies.drrb.policy import NO_LABEL, Drrb
from meshbandit._policies.drrb.prediction import predict
from meshbandit._policies.drrb.radius import DrrbOptions, is_anytime
from meshbandit._policies.drrb.variants import make_drrb
from meshbandit._policies.lockstep import describe_lockstep

__all__ = ["DESCRIPTIONS", "NO_LABEL", "Drrb"]

_USUAL = {
    "drrb": PolicySettings("drrb"),
    "drrb[radius=tight]": PolicySettings("drrb", radius="tight"),
}


def _is_as_in_the_paper(settings: PolicySettings) -> bool:
    is_usual = settings.delta is None and settings.sigma is None and not is_anytime(settings)
    return settings.radius == "paper" and is_usual


DESCRIPTIONS = (
    Description(
        name="drrb",
        learner=DrrbLearner,
        simulator=replace(
            describe_lockstep("drrb", make_drrb).simulator, predict=predict, usual=_USUAL
        ),
        parameters=Parameters(
            ("delta", "radius", "mixing", "perron_beta", "q"),
            conditions={"q": ("radius", "paper"), "perron_beta": ("mixing", "perron")},
            options=DrrbOptions,
        ),
        needs=Needs(
            mixing=True,
            consensus_error=lambda settings: settings.radius == "tight" or settings.q is not None,
            bounded_rewards=lambda settings: settings.radius == "tight",
        ),
        can=Abilities(serve_live=True),
        claims=Claims(has_paper_bounds=_is_as_in_the_paper),
    ),
)
