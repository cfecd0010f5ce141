"""What a run of split would cost, from one in which every period gives what is expected of it."""

import numpy as np

from meshbandit._base import limits
from meshbandit._policies import Job, Prediction
from meshbandit._policies.split.evidence import PRIOR_SAMPLES, Evidence, PeriodTotals
from meshbandit._policies.split.schedule import balanced, period_end
from meshbandit._policies.split.simulator import has_binary_rewards, rules_for
from meshbandit._stats import Floats, Moments, Purpose, Residuals, generator

_PROBES = 2_000  # Rewards of each arm at each site, from which its variance is estimated.


def predict(job: Job) -> Prediction:
    """Real runs scatter around it: about half of them decide sooner."""
    means, variances = _means_and_variances(job)
    spreads, rules = (means - job.means) ** 2, rules_for(job)
    weights, rate = job.rates / job.rates.sum(), float(job.rates.sum())
    evidence, pulls = Evidence.begin(job.arms, rules), np.zeros(job.arms)
    is_binary, sizes = has_binary_rewards(job), _sizes(means, weights)
    slot = periods = 0
    regret = 0.0
    while evidence.winner is None and slot < limits.HORIZON:
        allocation, end = evidence.allocation(), period_end(slot, job.arms, rate)
        requests = round(end * rate) - round(slot * rate)
        counts, own = requests * allocation.shares, np.outer(weights, pulls)
        # A guess is off by the noise of the site's own mean, and by its pull toward the mesh's.
        misses = (own * variances + PRIOR_SAMPLES**2 * spreads) / (own + PRIOR_SAMPLES) ** 2
        squares = counts * (weights @ (variances + misses))
        by_size = squares[:, None] * sizes if rules.is_exact and is_binary else None
        totals = PeriodTotals(requests, requests * job.means, squares, by_size=by_size)
        due = np.outer([slot, end], job.rates)
        totals = balanced(totals, means, due, due, rules.is_steady)
        evidence = evidence.count(allocation, totals)
        within = min(max(job.horizon - slot, 0) / (end - slot), 1)
        regret += within * float(counts @ job.gaps) / job.agents
        slot, periods, pulls = end, periods + (within > 0), pulls + counts
    decided_at = None if evidence.winner is None else slot
    return Prediction(decided_at, periods * 2 * (job.agents - 1), regret, test=rules.test)


def _sizes(means: Floats, weights: Floats) -> Floats:
    """By arm and knot, its part of the squared residuals, if rewards are 0 or 1."""
    rates = means.clip(1 / _PROBES, 1 - 1 / _PROBES)
    rewards = Moments.of(np.ones_like(rates), rates, rates) * weights[:, None]
    squares = Residuals.of_binary(rewards, rates).squares
    return np.asarray(squares / squares.sum(axis=1, keepdims=True))


def _means_and_variances(job: Job) -> tuple[Floats, Floats]:
    """Of the rewards, by site and arm."""
    cells = np.arange(job.agents * job.arms)
    random = generator(job.seed, Purpose.BATCH)
    drawn = job.rewards.totals(cells, 0 * cells, np.full_like(cells, _PROBES), random)
    means, squares = (
        each.reshape(job.agents, job.arms) / _PROBES for each in (drawn.sums, drawn.squares)
    )
    return means, np.maximum(squares - means**2, 0)
