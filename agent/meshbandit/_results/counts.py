"""The counts of choices and rewards, added up over sites and under the arms' own names."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from meshbandit._mesh.messages import COUNT_COLUMNS, IgnoredRewards, RewardCounts


def add_counts(counts: Iterable[RewardCounts], arms: int) -> RewardCounts:
    """The sum of all that can be added up."""
    sites = [RewardCounts.zeros(arms), *(each.with_arms(arms) for each in counts)]
    columns = np.sum([[getattr(site, name) for name in COUNT_COLUMNS] for site in sites], axis=0)
    ignored = np.sum([msgspec.structs.astuple(site.ignored) for site in sites], axis=0)
    total = RewardCounts(*columns.tolist())
    total.ignored = IgnoredRewards(*ignored.tolist())
    return total


def count_facts(counts: RewardCounts | None, arms: Sequence[str]) -> dict[str, Any]:
    """The fields of a summary or a status that say what became of choices and rewards."""
    if counts is None:
        return {"rewards": None, "ignored_rewards": None}
    counts = counts.with_arms(len(arms))
    columns = {
        "served": counts.served,
        "rewarded": counts.rewarded,
        "missing": counts.missing,
        "untracked": counts.untracked,
        "pending": counts.pending(),
        "counted": counts.counted,
        "defaulted": counts.imputed,
        "clipped": counts.clipped,
        "refused": counts.refused,
    }
    return {
        "rewards": {
            name: {kind: values[arm] for kind, values in columns.items()}
            for arm, name in enumerate(arms)
        },
        "ignored_rewards": msgspec.structs.asdict(counts.ignored),
    }
