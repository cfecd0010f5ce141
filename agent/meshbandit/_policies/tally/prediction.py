"""What a run of tally would cost."""

from dataclasses import replace
from math import ceil

import numpy as np

from meshbandit._base import limits
from meshbandit._policies import Job, Prediction
from meshbandit._policies.tally.simulator import simulate_tally

_MOST_TRIALS, _TRIAL_CELLS = 15, 50_000


def predict(job: Job) -> Prediction:
    """From a few simulated trials, which take well under a second whatever the horizon."""
    trials = range(max(1, min(_MOST_TRIALS, _TRIAL_CELLS // (job.agents * job.arms))))
    within = simulate_tally(job, trials)
    unhurried = simulate_tally(replace(job, horizon=limits.HORIZON), trials, to_median=True)
    slots = np.median([(each.view and each.view.decided_at) or np.inf for each in unhurried])
    messages = float(np.mean([each.messages for each in within]))
    regret = float(np.mean([each.regret[:, -1].mean() for each in within]))
    to_decide = float(np.median([each.messages for each in unhurried]))
    return Prediction(ceil(slots) if slots <= limits.HORIZON else None, messages, regret, to_decide)
