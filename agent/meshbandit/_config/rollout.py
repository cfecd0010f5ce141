"""Which keys take part in an experiment now."""

from hashlib import blake2b
from typing import Annotated

from msgspec import Meta, Struct

from meshbandit._base import Count

BUCKETS = 100_000
Slices = tuple[tuple[Count, Count], ...]
"""Runs of buckets, each from its first up to its end."""


class Rollout(Struct, frozen=True):
    """A key falls into one of ``BUCKETS``, by the hash of its layer or experiment."""

    slices: Slices = ((0, BUCKETS),)  # In the order in which they were added.
    former: Slices = ()  # Those that a lower exposure has taken away.
    is_paused: bool = False
    pauses: Annotated[int, Meta(ge=0)] = 0  # So that a site which was away still learns of one.

    @property
    def is_for_everyone(self) -> bool:
        return not self.is_paused and self.slices == ((0, BUCKETS),)


def bucket_of(key: str, salt: str) -> int:
    """The same at every site. Arms are drawn from sites' secrets, so it says nothing of them."""
    digest = blake2b(f"{len(salt)} {salt}{key}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) % BUCKETS


def is_in(bucket: int, slices: Slices) -> bool:
    return any(first <= bucket < end for first, end in slices)
