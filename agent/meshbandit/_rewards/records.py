"""What a journal holds of live choices. Names, tags and positions here are the format."""

import msgspec
from msgspec import Struct

from meshbandit._protocol import RewardCounts
from meshbandit._rewards.sampler import Pick


class Chosen(Struct, tag=0, array_like=True, gc=False):
    """A choice was made. The same record stands for it while it waits for its reward."""

    serial: int
    pick: Pick
    time: float
    is_waiting: bool


class Rewarded(Struct, tag=1, array_like=True, gc=False):
    """A waiting choice got its reward, from 0 to 1."""

    serial: int
    reward: float
    clipped: int  # -1 if it was worse than the range allows, and 1 if better.


class Expired(Struct, tag=2, array_like=True, gc=False):
    """A choice's window passed. It got the default reward, if there is one."""

    serial: int
    reward: float | None


class Refused(Struct, tag=3, array_like=True):
    """A reward was outside the range, and its choice goes on waiting."""

    arm: int


class Failed(Struct, tag=4, array_like=True):
    """A measurement gave nothing, and is tried again."""

    arm: int


class SamplerChanged(Struct, tag=5, array_like=True):
    """An event of the policy's sampler, which declares its type."""

    event: msgspec.Raw


class ArmsChanged(Struct, tag=6, array_like=True):
    """Arms were added or retired."""

    arms: int
    retired: list[int]


class Closed(Struct, tag=7, array_like=True):
    """The counts are final. With an arm, that one is served from now on."""

    arm: int | None


Event = Chosen | Rewarded | Expired | Refused | Failed | SamplerChanged | ArmsChanged | Closed


class TrackerState(Struct, forbid_unknown_fields=True):
    """A snapshot of one experiment's choices. The events that follow it bring it up to date."""

    serial: int
    counts: RewardCounts
    retired: list[int]
    closed: Closed | None
    waiting: list[Chosen]
    sampler: msgspec.Raw
