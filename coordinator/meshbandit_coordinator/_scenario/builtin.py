"""The built-in scenario's means."""

from collections.abc import Sequence

import numpy as np

from meshbandit._inputs.tables import RewardTable
from meshbandit._stats import Purpose, streams, uniform

WORST, BEST = 0.30, 0.75


def builtin_table(
    sites: Sequence[str], arms: int, gap: float | None, heterogeneity: float, seed: int
) -> RewardTable:
    """Evenly spaced global means in a random order, and sites that stray from them at random.

    The strays of an arm add up to nothing, so its global mean is exact, and the largest is
    ``heterogeneity``, or as much as [0, 1] leaves room for.
    """
    if gap is None:
        means = np.linspace(WORST, BEST, arms)
    else:
        means = np.append(np.linspace(BEST - gap, min(WORST, BEST - gap), arms - 1), BEST)
    numbers = np.arange(arms)
    means = means[np.argsort(uniform(streams(seed, Purpose.INSTANCE), numbers))]
    strays = uniform(streams(seed, Purpose.INSTANCE, np.arange(len(sites))[:, None]), numbers)
    strays -= strays.mean(axis=0)
    reach = np.minimum(heterogeneity, np.minimum(means, 1 - means))
    values = np.clip(means + strays * reach / np.maximum(np.abs(strays).max(axis=0), 1e-12), 0, 1)
    return RewardTable(
        sites=tuple(sites),
        arms=tuple(f"arm-{arm}" for arm in numbers),
        values=values.ravel(),
        offsets=np.arange(values.size + 1),
    )
