"""What a run of DRRB would cost, worked out without simulating it."""

from dataclasses import replace
from math import ceil

import numpy as np

from meshbandit._base import limits
from meshbandit._policies import Job, Prediction
from meshbandit._policies.drrb.radius import make_radius
from meshbandit._policies.lockstep import batch_context
from meshbandit._stats import Floats


def predict(job: Job) -> Prediction:
    """Where the real elimination test would first hold if every estimate were exact."""
    needed = _samples_needed(job)
    slots = float(needed.sum())
    longer = job
    for _ in range(3):  # δ falls with the horizon, so a longer run needs a little longer still.
        if job.horizon < slots <= limits.HORIZON:
            longer = replace(longer, horizon=ceil(slots))
            slots = float(_samples_needed(longer).sum())
    low, high = 0.0, float(needed.max())
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if np.minimum(needed, middle).sum() <= job.horizon else (low, middle)
        )
    regret = float(np.minimum(needed, low) @ job.gaps)
    decided_at = ceil(slots) if slots <= limits.HORIZON else None
    return Prediction(decided_at, low * len(job.graph.arcs), regret)


def _samples_needed(job: Job) -> Floats:
    context = batch_context(job, np.arange(1))
    radius = make_radius(context, job.policy, job.consensus_error, 1.0)
    top = job.means.max(keepdims=True)
    needed = np.full(job.arms, float(limits.HORIZON))
    for samples in np.unique(np.geomspace(1, limits.HORIZON, 2_800).astype(np.int64)).tolist():
        waiting = np.flatnonzero((needed == limits.HORIZON) & (job.gaps > 0))
        if not len(waiting):
            break
        slot = np.minimum(needed, samples).sum().astype(np.int64)
        worse = radius.worse(job.means[waiting], top, samples, np.array(slot))
        needed[waiting[worse]] = samples + job.graph.diameter + 1
    best = job.means.argmax()
    needed[best] = np.delete(needed, best).max()
    return needed
