"""What ``meshbandit plan`` says: how long an experiment will take, from simulated runs of it."""

from collections import deque
from dataclasses import dataclass, replace
from math import ceil, inf, isfinite
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed

from meshbandit._config import Metric, PolicySettings
from meshbandit._policies.split import served_rules
from meshbandit._stats import Floats
from meshbandit_lab._launches.history import PastValues
from meshbandit_lab._launches.simulator import DAY_SECONDS, SimulatedExperiment

CHANCES = (50, 80, 95)
_TRIALS, _PILOTS = 300, 9
_MOST_WORKERS = 8  # More would take longer to start than they save.
_PAIRS = 120  # Of the trials, those that are repeated on the same visitors with no covariate.


@dataclass(frozen=True)
class Planner:
    """One arm has the ``lift``, and the others are as the history says."""

    history: PastValues
    metric: Metric
    policy: PolicySettings
    arms: int
    lift: float
    per_day: float | None

    def forecast(self) -> dict[str, Any]:
        """By chance, the requests and days to a certificate. None is too many to simulate.

        ``saving`` is the share of the requests that the history's covariates save.
        """
        visitors = self.history.visitors(self.metric.scale, self.arms, self.lift)
        rules = served_rules(self.policy, self.arms, None, self.metric.scale)
        paced = _paced(
            SimulatedExperiment(rules, [self.metric], visitors, self.per_day or DAY_SECONDS)
        )
        needs, saving = _needs(paced, _TRIALS) if paced else np.array([inf]), 0.0
        if paced and len(visitors.covariates):
            plain = replace(visitors, covariates=visitors.covariates[:0])
            without = _needs(replace(paced, visitors=plain), _PAIRS)
            most = paced.most_requests
            saving = 1 - needs[:_PAIRS].clip(max=most).sum() / without.clip(max=most).sum()
        return self._times(needs) | {"saving": max(round(float(saving), 2), 0.0)}

    def _times(self, needs: Floats) -> dict[str, Any]:
        """The last request that counts must still wait out its window."""
        requests, days = dict[str, int | None](), dict[str, float | None]()
        for chance in CHANCES:
            need, key = float(np.quantile(needs, chance / 100, method="higher")), str(chance)
            requests[key] = ceil(need) if isfinite(need) else None
            days[key] = None
            if self.per_day and isfinite(need):
                exact = need / self.per_day + (self.metric.window or 0) / DAY_SECONDS
                days[key] = ceil(100 * exact - 1e-6) / 100
        return {"requests": requests, "days": days}


def _paced(experiment: SimulatedExperiment) -> SimulatedExperiment | None:
    """With short periods only where a run may well end. None if most runs never do."""
    pilots = _needs(replace(experiment, first_period=10, growth=0.6), _PILOTS)
    if not isfinite(usual := float(np.median(pilots))):
        return None
    first = ceil(usual / 256)
    most = min(experiment.most_requests, ceil(100 * usual))
    return replace(
        experiment, first_period=first, quick_until=64 * first, growth=0.12, most_requests=most
    )


def _needs(experiment: SimulatedExperiment, trials: int) -> Floats:
    """The requests that each trial takes. Many are spread over the cores."""
    parallel = Parallel(1 if trials <= _PILOTS else min(cpu_count(), _MOST_WORKERS))
    return np.array(parallel(delayed(_need)(experiment, trial) for trial in range(trials)))


def _need(experiment: SimulatedExperiment, trial: int) -> float:
    """Real periods are shorter, so a run is taken to end anywhere in its last."""
    random = np.random.default_rng(trial)
    part = random.random()
    last = deque(experiment.run(random), maxlen=2)
    if last[-1].winner is None:
        return inf
    before, after = last[0].requests, last[-1].requests
    minimum = experiment.requests_in(experiment.rules.min_duration)
    return max(before + part * (after - before), minimum)
