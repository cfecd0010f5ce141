"""What a live site tells its users: the confirmed evidence, and what keeps it from learning."""

from contextlib import suppress

from meshbandit._base import InputError, limits
from meshbandit._policies.split.evidence import Evidence
from meshbandit._policies.split.findings import estimates_of
from meshbandit._protocol import Estimates, ExperimentConfig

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


def view_of(evidence: Evidence, config: ExperimentConfig) -> Estimates | None:
    """The estimates, for the arms of this site's configuration. None while there are none.

    The site may hear of a change of arms before the evidence does. Even so, a retired arm must not
    lead, and a certificate does not cover an added one.
    """
    if evidence.arms > len(config.arms):
        return None
    with suppress(InputError):  # Every arm is retired, by a change that this site has half heard.
        evidence = evidence.with_arms(len(config.arms), config.retired)
    view = estimates_of(evidence)
    return view if evidence.requests or evidence.winner is not None else None
