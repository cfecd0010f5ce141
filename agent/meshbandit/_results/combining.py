"""One view from those of several agents."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from meshbandit._mesh.messages import Estimates


def combine(views: Sequence[Estimates]) -> Estimates | None:
    """One view from those of agents in the same round. Averaging valid intervals keeps them so."""
    import numpy as np

    if not views or all(view == views[0] for view in views):
        return views[0] if views else None
    first = next((view for view in views if view.holds), views[0])  # A site may have objected.
    known = np.array([view.means for view in views], float)
    counts = (~np.isnan(known)).sum(axis=0)
    means = np.nansum(known, axis=0) / np.maximum(counts, 1)
    low = high = None
    leader = Counter(view.leader for view in views).most_common(1)[0][0]
    if all(view.low and view.high for view in views):
        low, high = np.mean([(view.low, view.high) for view in views], axis=0).tolist()  # type: ignore[arg-type]
        leader = int(np.where(np.array(first.left_at) == 0, means, -np.inf).argmax())
    averaged = [mean if count else None for mean, count in zip(means.tolist(), counts, strict=True)]
    return replace(first, leader=leader, means=averaged, low=low, high=high)
