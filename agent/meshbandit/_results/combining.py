"""One view from those of several agents."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from meshbandit._mesh.messages import Estimates


def combine(views: Sequence[Estimates]) -> Estimates | None:
    """One view from those of agents in the same round. Averaging valid intervals keeps them so.

    Agents may decide apart. An arm has left when it has left everywhere, and a certificate stands
    if all have the same. Each dates from the slot at which the last agent had it.
    """
    import numpy as np

    if not views or all(view == views[0] for view in views):
        return views[0] if views else None
    exits = np.array([view.left_at for view in views])
    left_at = exits.max(axis=0) * exits.all(axis=0)
    slots = [view.decided_at for view in views if view.decided_at is not None]
    is_decided = len(slots) == len(views) and len({view.leader for view in views}) == 1
    first = next((view for view in views if view.holds), views[0])  # A site may have objected.
    known = np.array([view.means for view in views], float)
    counts = (~np.isnan(known)).sum(axis=0)
    means = np.nansum(known, axis=0) / np.maximum(counts, 1)
    low = high = None
    leader = Counter(view.leader for view in views).most_common(1)[0][0]
    if all(view.low and view.high for view in views):
        low, high = np.mean([(view.low, view.high) for view in views], axis=0).tolist()  # type: ignore[arg-type]
        leader = int(np.where(left_at == 0, means, -np.inf).argmax())
    averaged = [mean if count else None for mean, count in zip(means.tolist(), counts, strict=True)]
    agreed = replace(first, left_at=left_at.tolist(), decided_at=max(slots) if is_decided else None)
    return replace(agreed, leader=leader, means=averaged, low=low, high=high)
