"""Gives an experiment the buckets of keys that its exposure asks for."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from meshbandit._base import InputError, listing
from meshbandit._config import BUCKETS, ExperimentConfig, Rollout, Slices
from meshbandit._stats import Integers


def exposed(
    config: ExperimentConfig, rollout: Rollout, exposure: float, running: Iterable[ExperimentConfig]
) -> Rollout:
    """A higher exposure keeps every bucket, and a lower one gives up those that came last."""
    wanted = max(round(exposure * BUCKETS), exposure > 0)
    layer = [
        each
        for each in running
        if config.layer is not None and each.layer == config.layer and each.number != config.number
    ]
    taken = _buckets(*(each.rollout.slices for each in layer))
    if wanted > BUCKETS - len(taken) + len(layer):  # Each exposure was rounded.
        raise InputError(
            f"the layer {config.layer} has room for an exposure of {1 - len(taken) / BUCKETS:.5g},"
            f" beside {listing(each.name for each in layer)}; lower one with `experiment set`"
        )
    had, used = (
        _buckets(rollout.slices, rollout.former),
        _buckets(*(e.rollout.former for e in layer)),
    )
    rank = np.full(BUCKETS, BUCKETS)  # Its own come first, and last those that others have had.
    rank[used], rank[had] = BUCKETS + 1, np.arange(len(had))
    order = np.argsort(rank, kind="stable")
    own = order[~np.isin(order, taken)][:wanted]
    return replace(rollout, slices=_slices(own), former=_slices(had[~np.isin(had, own)]))


def _buckets(*groups: Slices) -> Integers:
    runs = (np.arange(first, end) for slices in groups for first, end in slices)
    return np.concatenate([np.arange(0), *runs])


def _slices(buckets: Integers) -> Slices:
    runs = np.split(buckets, np.flatnonzero(np.diff(buckets) != 1) + 1)
    return tuple((int(run[0]), int(run[-1]) + 1) for run in runs if len(run))
