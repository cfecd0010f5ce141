"""Split in a live mesh, where many periods are open at once and sites and arms come and go.

A period's way through the modules: the ``root`` plans it. Each site's ``sampler`` draws its arms,
and a ``book`` for each metric totals their rewards. ``reporting`` says when those may go, and
``summing`` adds them up the tree. The root counts the period, and ``agreement`` brings the evidence
back to every site, which can then forget the period. The ``learner`` ties these together.

A period is *open* from its plan until the mesh has counted it or *passed it over*. A site *seals*
it to report it, and *releases* it at the end. A pause *cuts* whole periods out of the evidence, by
their times alone: cutting single visitors could depend on what they did, and so on their arms.
"""

from meshbandit._policies.split.live.learner import LiveLearner
from meshbandit._policies.split.live.sampler import PeriodSampler

__all__ = ["LiveLearner", "PeriodSampler"]
