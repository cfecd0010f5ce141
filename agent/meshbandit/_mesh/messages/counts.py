"""What became of a site's choices and rewards, as it reports that to the coordinator."""

from operator import add
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshbandit._base import Count

_Mean = Annotated[float, Meta(ge=-1e10, le=1e10)]  # On the scale on which the range is 0 to 1.


class IgnoredRewards(Struct):
    """The rewards for which no choice was waiting."""

    late: Count = 0  # The window had passed.
    repeated: Count = 0
    untracked: Count = 0  # The choice was made past a limit.
    unknown: Count = 0  # The site knows no such id or key.


class EventCounts(Struct):
    """The events of one name that came for an experiment's visitors."""

    counted: Count = 0  # Inside the window of some metric that they feed.
    late: Count = 0
    repeated: Count = 0  # Their id had come before.
    total: Annotated[float, Meta(ge=-1e300, le=1e300)] = 0.0  # The sum of the counted values.
    sent: Count = 0  # To the site that made the visitor's choice, which has them as ``received``.
    received: Count = 0  # They are also among the first three.

    def __add__(self, other: "EventCounts") -> "EventCounts":
        return EventCounts(*map(add, *map(msgspec.structs.astuple, (self, other))))


class RewardChange(Struct, frozen=True):
    """An arm's latest ``count`` rewards at one site contradict its earlier ones."""

    arm: Count
    earlier: _Mean
    recent: _Mean
    count: Count
    # Where rewards may drift, only a leader that falls below an arm that it used to beat counts.
    rival: Count | None = None
    rival_mean: _Mean = 0.0
    is_rival_tried: bool = False  # Its mean is of the same time. If not, it is from before.


class RewardCounts(Struct):
    """Counts by arm. A served choice is rewarded, missing or untracked, or else it is pending.

    An empty column stands for zeros.
    """

    served: list[Count]
    rewarded: list[Count]
    clipped: list[Count]
    clipped_bad: list[Count]  # The clipped ones that were worse than the range allows.
    refused: list[Count]
    missing: list[Count]
    defaulted: list[Count]  # The missing ones that were counted as the worst reward.
    imputed: list[Count] = []  # The missing ones that were counted as any reward.
    untracked: list[Count] = []
    counted: list[Count] = []  # Those with a reward, of their own or not, that went to the policy.
    timeouts: list[Count] = []  # The missing ones that were measurements which took too long.
    abandoned: list[Count] = []  # The missing ones for which every measurement failed.
    shift: list[_Mean] = []  # How refused and clipped values, as measured, would move the mean.
    ignored: IgnoredRewards = msgspec.field(default_factory=IgnoredRewards)
    changes: list[RewardChange] = []
    mismatched: list[Count] = []  # The arms that were not drawn by their shares.
    events: dict[str, EventCounts] = {}
    odd_contexts: dict[str, Count] = {}  # By attribute, the values that were missing or odd.

    def __post_init__(self) -> None:
        for name in (*COUNT_COLUMNS, "shift"):
            if not getattr(self, name):
                setattr(self, name, [0] * len(self.served))

    @classmethod
    def zeros(cls, arms: int) -> "RewardCounts":
        return cls([0] * arms, [], [], [], [], [], [])

    def with_arms(self, arms: int) -> "RewardCounts":
        """A copy, with zeros for the arms that have been added since."""
        added = [0] * (arms - len(self.served))
        return RewardCounts(
            **{name: getattr(self, name) + added for name in (*COUNT_COLUMNS, "shift")},
            ignored=msgspec.structs.replace(self.ignored),
            changes=list(self.changes),
            mismatched=list(self.mismatched),
            events={name: msgspec.structs.replace(each) for name, each in self.events.items()},
            odd_contexts=dict(self.odd_contexts),
        )

    def pending(self) -> list[int]:
        columns = zip(self.served, self.rewarded, self.missing, self.untracked, strict=True)
        return [served - sum(settled) for served, *settled in columns]

    def fits(self, arms: int) -> bool:
        """A site may not have heard of the latest arms yet."""
        own = len(self.served)
        named = [*self.mismatched, *(max(each.arm, each.rival or 0) for each in self.changes)]
        return (
            own <= arms
            and all(len(getattr(self, name)) == own for name in (*COUNT_COLUMNS, "shift"))
            and all(arm < own for arm in named)
        )


COUNT_COLUMNS = RewardCounts.__struct_fields__[: RewardCounts.__struct_fields__.index("shift")]
"""The fields that hold a count for each arm."""
