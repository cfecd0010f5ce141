"""The counts of choices and rewards, added up over sites and under the arms' own names."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add
from typing import Annotated, Any

import msgspec

from meshbandit._mesh.messages import COUNT_COLUMNS, EventCounts, IgnoredRewards, RewardCounts
from meshbandit._results.answer import doc
from meshbandit._results.flat import Flat


class ArmCounts(msgspec.Struct, frozen=True, kw_only=True):
    """What became of an arm's choices. ``served`` is the sum of the next four.

    A count is null only in a stored result that did not record it.
    """

    served: int
    rewarded: int
    missing: Annotated[int, doc("Passed the window with no reward.")]
    untracked: Annotated[int, doc("Made past a limit, so they wait for no reward.")]
    pending: Annotated[int, doc("Still waiting for a reward.")]
    counted: Annotated[
        int | None, doc("The rewarded and defaulted choices that went to the policy.")
    ]
    defaulted: Annotated[int | None, doc("The missing ones that got --default-reward.")]
    clipped: Annotated[int, doc("The rewards that were moved into the range.")]
    refused: Annotated[int, doc("The rewards that were refused, for being outside the range.")]


class Counts(Flat, frozen=True, kw_only=True):
    """What became of choices and rewards. None where no site has such counts, or tells them."""

    rewards: Annotated[dict[str, ArmCounts] | None, doc("By arm. A status has its own site's.")]
    ignored_rewards: IgnoredRewards | None
    events: Annotated[dict[str, EventCounts] | None, doc("By name, those of its visitors.")]
    odd_contexts: Annotated[
        dict[str, int] | None, doc("By attribute, the visitors whose value was missing or odd.")
    ]


def add_counts(counts: Iterable[RewardCounts], arms: int) -> RewardCounts:
    """The sum of all that can be added up."""
    sites = [each.with_arms(arms) for each in counts] or [RewardCounts.zeros(arms)]
    total = RewardCounts(*[_sum([getattr(site, name) for site in sites]) for name in COUNT_COLUMNS])
    total.ignored = IgnoredRewards(*_sum([msgspec.structs.astuple(site.ignored) for site in sites]))
    for site in sites:
        for name, events in site.events.items():
            total.events[name] = total.events.get(name, EventCounts()) + events
        for name, count in site.odd_contexts.items():
            total.odd_contexts[name] = total.odd_contexts.get(name, 0) + count
    return total


def _sum(rows: Sequence[Sequence[int]]) -> Any:
    return reduce(lambda total, row: [*map(add, total, row)], rows)


def counts_of(counts: RewardCounts | None, arms: Sequence[str]) -> Counts:
    if counts is None:
        return Counts(rewards=None, ignored_rewards=None, events=None, odd_contexts=None)
    counts = counts.with_arms(len(arms))
    pending = counts.pending()
    rewards = {
        name: ArmCounts(
            served=counts.served[arm],
            rewarded=counts.rewarded[arm],
            missing=counts.missing[arm],
            untracked=counts.untracked[arm],
            pending=pending[arm],
            counted=counts.counted[arm],
            defaulted=counts.imputed[arm],
            clipped=counts.clipped[arm],
            refused=counts.refused[arm],
        )
        for arm, name in enumerate(arms)
    }
    return Counts(
        rewards=rewards,
        ignored_rewards=counts.ignored,
        events=counts.events,
        odd_contexts=counts.odd_contexts,
    )
