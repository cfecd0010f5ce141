"""What a run of split would cost, from one in which every period gives what is expected of it."""

import numpy as np

from meshbandit._base import limits
from meshbandit._policies import Job, Prediction
from meshbandit._policies.split.evidence import PRIOR_SAMPLES, Evidence, PeriodTotals
from meshbandit._policies.split.findings import rules_of
from meshbandit._policies.split.schedule import imbalance, period_end, served
from meshbandit._stats import Floats, Purpose, generator

_PROBES = 2_000  # Rewards of each arm at each site, from which its variance is estimated.


def predict(job: Job) -> Prediction:
    """Real runs scatter around it: about half of them decide sooner."""
    variances, spreads = _variances(job)
    weights, rate = job.rates / job.rates.sum(), float(job.rates.sum())
    evidence, pulls = Evidence.begin(job.arms, rules_of(job.policy)), np.zeros(job.arms)
    slot = periods = 0
    regret = 0.0
    while evidence.winner is None and slot < limits.HORIZON:
        allocation, end = evidence.allocation(), period_end(slot, job.arms, rate)
        requests = int((served(end, job.rates) - served(slot, job.rates)).sum())
        counts, own = requests * allocation.shares, np.outer(weights, pulls)
        # A guess is off by the noise of the site's own mean, and by its pull toward the mesh's.
        misses = (own * variances + PRIOR_SAMPLES**2 * spreads) / (own + PRIOR_SAMPLES) ** 2
        squares = counts * (weights @ (variances + misses))
        totals = PeriodTotals(requests, requests * job.means, squares, 0, imbalance(end, job.rates))
        evidence = evidence.count(allocation, totals)
        within = min(max(job.horizon - slot, 0) / (end - slot), 1)
        regret += within * float(counts @ job.gaps) / job.agents
        slot, periods, pulls = end, periods + (within > 0), pulls + counts
    decided_at = None if evidence.winner is None else slot
    return Prediction(decided_at, periods * 2 * (job.agents - 1), regret)


def _variances(job: Job) -> tuple[Floats, Floats]:
    """By site and arm: the rewards' variance, and the squared distance from the mesh's mean."""
    cells = np.arange(job.agents * job.arms)
    random = generator(job.seed, Purpose.BATCH)
    drawn = job.rewards.totals(cells, 0 * cells, np.full_like(cells, _PROBES), random)
    means, squares = (
        each.reshape(job.agents, job.arms) / _PROBES for each in (drawn.sums, drawn.squares)
    )
    return np.maximum(squares - means**2, 0), (means - job.means) ** 2
