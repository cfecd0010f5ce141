"""Whether another arm beats the leader in one segment or at one site of a log.

Two tests share the error. One goes by the variance, and suits skewed values. The other goes by
relative entropy, and suits few rows and rates near 0 or 1.
"""

import math
from collections.abc import Iterable
from statistics import NormalDist

import numpy as np

from meshbandit._config import Launch
from meshbandit._policies.split.whole.margins import margin, pairs_among
from meshbandit._policies.split.whole.parts import MeshLog
from meshbandit._stats import relative_entropy


def exception(
    place: MeshLog,
    leader: int,
    arms: Iterable[int],
    delta: float,
    sites: int,
    launch: Launch | None,
) -> int | None:
    """The best of these arms that is shown to. All sites and segments together risk ``delta``."""
    count, places = len(place.means), sites + (len(launch.segments) if launch else 0)
    share = delta / places / 2
    # A leader that goes by its mean alone is not chosen for looking bad in some place.
    leaders = count if launch and (launch.guardrails or launch.covariates) else 1
    ahead = (arm for arm in arms if place.means[arm] > place.means[leader])
    for arm in sorted(ahead, key=lambda arm: -place.means[arm]):
        by_entropy = _chance_of_lead(place, arm, leader) <= share / (leaders * (count - 1))
        if by_entropy or _passes_margin(place, arm, leader, share / pairs_among(count)):
            return arm
    return None


def _chance_of_lead(place: MeshLog, ahead: int, behind: int) -> float:
    """A bound on the chance of such a lead, for an arm that is no better."""
    pair = [ahead, behind]
    means, rows = place.means[pair].clip(0, 1), 1 / place.row_weights[:, pair].max(axis=0)
    pooled = np.average(means, weights=rows).clip(1e-15, 1 - 1e-15)
    entropies = relative_entropy(means, pooled) + relative_entropy(1 - means, 1 - pooled)
    surprise = max(float(rows @ entropies), 0.0)
    return (1 + surprise) * math.exp(-surprise)


def _passes_margin(place: MeshLog, ahead: int, behind: int, chance: float) -> bool:
    """No margin is less than a normal one, which is far quicker to work out."""
    lead = float(place.means[ahead] - place.means[behind])
    error = math.sqrt(place.variances[ahead] + place.variances[behind])
    is_likely = lead > -NormalDist().inv_cdf(chance / 2) * error
    return is_likely and lead > margin(place, ahead, behind, chance)
