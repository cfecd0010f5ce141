"""What a live site tells its users: the confirmed evidence, and what keeps it from learning."""

from meshbandit._base import InputError, limits
from meshbandit._config import ExperimentConfig
from meshbandit._policies.split.evidence import Evidence

LACKS_EVIDENCE = (
    "counting has stopped, because only sites that have been evicted hold the newest evidence."
    " Bring one of them back, or give that evidence up with `meshbandit site remove`"
)
LOST_EVIDENCE = (
    "the mesh went on from older evidence than this site had seen, so some of the requests that it"
    " reports as counted are no longer in the evidence"
)
TOO_MANY_PERIODS = (
    f"{limits.OPEN_PERIODS:,} periods are open, so the current one goes on until the oldest is"
    " counted. If no site is down, --period is too short for --reward-window"
)
OTHER_ARMS = (
    "requests are not being counted, because the mesh's shares are for other arms than this site"
    " has heard of. That lasts until every site has heard of the last change of arms"
)


def as_heard(evidence: Evidence, config: ExperimentConfig) -> Evidence | None:
    """The evidence as it will be for the arms that this site has heard of. It is never stored.

    A site may hear of a change before the evidence does. Even so, a retired arm must not lead, and
    a certificate does not cover an added one. None if the evidence has arms that it cannot name.
    """
    if evidence.arms > len(config.arms):
        return None
    try:
        return evidence.with_arms(len(config.arms), config.retired)
    except InputError:  # Between them, the evidence and this site have retired every arm.
        return None
