"""Beliefs in the user's own names and units, as status and summaries show them."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from meshbandit._config import Scale
from meshbandit._mesh.messages import Estimates


def combine(views: Sequence[Estimates]) -> Estimates | None:
    """One view from those of agents in the same round. Averaging valid intervals keeps them so."""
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
    return Estimates(leader, first.decided_at, averaged, low, high, first.left_at, first.holds)


def question(scale: Scale, weights: str) -> dict[str, Any]:
    """The fields of a summary that say what "best" means.

    >>> question(Scale.parse(None, minimize=True, threshold=200), "traffic")["objective"]
    'share of rewards at or below 200 over sites, weighted by traffic'
    """
    facts = scale.facts()
    measure = "mean"
    if scale.threshold is not None:
        measure = f"share of rewards {facts['threshold_side']} {scale.threshold:.12g}"
    weighted = "equally" if weights == "equal" else f"by {weights}"
    return {"objective": f"{measure} over sites, weighted {weighted}", "weights": weights, **facts}


def answer(
    view: Estimates | None,
    arms: Sequence[str],
    scale: Scale,
    weights: str = "equal",
    retired: Collection[int] = (),
) -> dict[str, Any]:
    """The fields of a summary that say which arm is best, and in what sense.

    A retired arm is neither a candidate nor eliminated. If it leads, because the view is from a
    site that had not heard of that, there is no answer.
    """
    view = view and view.with_arms(len(arms))
    left_at = view.left_at if view else [0] * len(arms)
    in_play = [arm for arm in range(len(arms)) if arm not in retired]

    def in_units(values: Sequence[float | None] | None, arm: int) -> float | None:
        value = values[arm] if values else None
        return None if value is None else scale.from_unit(value)

    means, low, high = (view.means, view.low, view.high) if view else (None, None, None)
    if scale.of_means.minimize:
        low, high = high, low
    verdict = view if view and view.leader not in retired else None
    return {
        "best_arm": arms[verdict.leader] if verdict else None,
        "decided": bool(verdict and verdict.decided_at is not None),
        "decided_at": verdict.decided_at if verdict else None,
        **question(scale, weights),
        "candidates": [arms[arm] for arm in in_play if not left_at[arm]],
        "eliminated": {
            arms[arm]: left_at[arm]
            for arm in sorted(in_play, key=left_at.__getitem__)
            if left_at[arm]
        },
        "estimates": {
            name: {
                "mean": in_units(means, arm),
                "low": in_units(low, arm),
                "high": in_units(high, arm),
            }
            for arm, name in enumerate(arms)
        },
    }
