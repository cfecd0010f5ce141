"""The split policy, which finds the arm that is best over all requests served.

Time is cut into periods. In each, every site draws each request's arm at random with the same
shares. The root adds the sites' totals to the evidence, which drops arms and sets later shares.

>>> import numpy as np
>>> from meshbandit._stats import Moments
>>> evidence = Evidence.begin(arms=2, rules=Rules(delta=0.05))
>>> while evidence.winner is None:
...     allocation = evidence.allocation()
...     counts = np.round(100 * allocation.shares)
...     sums = counts * [0.2, 0.8]  # Rewards are 0 or 1, so these are the sums of squares too.
...     guesses = np.full(2, 0.5)
...     totals = site_totals(allocation.shares, guesses, Moments.of(counts, sums, sums))
...     evidence = evidence.count(allocation, totals)
>>> evidence.winner, round(evidence.gaps()[0].mean, 2)
(1, 0.6)
"""

from typing import Any

from meshbandit._config import ExperimentConfig, PolicySettings
from meshbandit._policies import Description, Job, Prediction, Trial
from meshbandit._policies.description import Abilities, Parameters, Simulator
from meshbandit._policies.learning import Host, Learner
from meshbandit._policies.split.evidence import (
    Allocation,
    Evidence,
    PairGap,
    PeriodTime,
    PeriodTotals,
    Rules,
    draw_arms,
    guess,
    site_totals,
)
from meshbandit._policies.split.findings import estimates_of, served_rules
from meshbandit._policies.split.horizon import HorizonLearner, PeriodFiller
from meshbandit._policies.split.live import LiveLearner, PeriodSampler
from meshbandit._policies.split.prediction import predict
from meshbandit._policies.split.schedule import period_end
from meshbandit._policies.split.simulator import simulate_split
from meshbandit._policies.split.whole import WholeLearner, count_whole, part_length, predict_whole
from meshbandit._serving import Sampler, SamplerHost

__all__ = [
    "DESCRIPTIONS",
    "Allocation",
    "Evidence",
    "PairGap",
    "PeriodTime",
    "PeriodTotals",
    "Rules",
    "draw_arms",
    "estimates_of",
    "guess",
    "period_end",
    "served_rules",
    "site_totals",
]


def _learner(host: Host, source: Any) -> Learner:
    if host.config.horizon is None:
        return LiveLearner(host, source)
    return (WholeLearner if host.config.draw == "whole" else HorizonLearner)(host, source)


def _simulate(job: Job, trials: range) -> list[Trial]:
    if job.rewards.draw == "whole":
        return [count_whole(job)] * len(trials)
    return simulate_split(job, trials)


def _predict(job: Job) -> Prediction:
    return predict_whole(job) if job.rewards.draw == "whole" else predict(job)


def _sampler(host: SamplerHost, config: ExperimentConfig, secret: bytes) -> Sampler:
    if config.horizon is None:
        return PeriodSampler(host, len(config.arms), secret, config.launch)
    return PeriodFiller(host, len(config.arms), secret)


DESCRIPTIONS = (
    Description(
        name="split",
        learner=_learner,
        sampler=_sampler,
        simulator=Simulator(
            _simulate,
            predict=_predict,
            usual={"split": PolicySettings("split")},
            follows_drift=True,
            has_live_rule=True,
        ),
        parameters=Parameters(("delta", "tolerance", "period", "min_duration", "watch")),
        can=Abilities(
            serve_live=True,
            weigh_sites=True,
            be_private=True,
            keep_evidence=True,
            decide_launches=True,
            whole_log_words=part_length,
        ),
    ),
)
