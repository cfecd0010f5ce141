"""What agents that go through rounds believe. Unlike those of a tree, they may decide apart."""

from collections.abc import Sequence

import msgspec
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


def agreed(views: Sequence[Estimates]) -> Sequence[Estimates]:
    """The sites' views with only what all have proved, from the slot at which the last did.

    An arm has left when it has left everywhere, and a certificate stands if all have the same.
    """
    if len({(view.decided_at, *view.left_at) for view in views}) <= 1:
        return views
    left_at = np.array([view.left_at for view in views])
    common = (left_at.max(axis=0) * left_at.all(axis=0)).tolist()
    slots = [view.decided_at for view in views if view.decided_at is not None]
    is_decided = len(slots) == len(views) and len({view.leader for view in views}) == 1
    decided_at = max(slots) if is_decided else None
    return [msgspec.structs.replace(view, left_at=common, decided_at=decided_at) for view in views]
