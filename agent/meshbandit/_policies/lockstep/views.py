"""What agents that go through rounds believe."""

import numpy as np

from meshbandit._mesh.messages import Estimates
from meshbandit._stats import Floats, Integers


def view_of(
    leader: int, means: Floats, low: Floats | None, high: Floats | None, left_at: Integers
) -> Estimates:
    """A lockstep policy's view. It has decided when one arm is left, which is then its leader."""
    left = np.flatnonzero(left_at == 0)
    return Estimates(
        leader=int(left[0]) if len(left) == 1 else leader,
        decided_at=int(left_at.max()) if len(left) == 1 else None,
        means=[None if np.isnan(mean) else mean for mean in np.asarray(means, float).tolist()],
        low=None if low is None else np.clip(low, 0.0, 1.0).tolist(),
        high=None if high is None else np.clip(high, 0.0, 1.0).tolist(),
        left_at=left_at.tolist(),
    )
