"""The settings of a mesh and its experiments, as the coordinator hands them to agents."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from meshbandit._base import Count, limits
from meshbandit._config.experiment import ExperimentConfig


class Revision(Struct, frozen=True, array_like=True):
    """A version of the configuration. A restored coordinator can give a number a second time."""

    number: Count
    author: Annotated[str, Meta(max_length=64)] = ""  # Drawn by each coordinator when it starts.


def revision_in(history: Sequence[Revision], number: int) -> Revision:
    """``history`` has the first revision of each author.

    >>> revision_in([Revision(2, "x"), Revision(5, "y")], 4)
    Revision(number=4, author='x')
    """
    authors = (each.author for each in reversed(history) if each.number <= number)
    return Revision(number, next(authors, ""))


def has_passed(history: Sequence[Revision], number: int, earlier: Revision) -> bool:
    """Whether the revision with this number is ``earlier`` itself, or was made from it."""
    return earlier.number <= number and revision_in(history, earlier.number) == earlier


class MeshConfig(Struct, frozen=True):
    """What holds for the whole mesh. Sites keep their numbers, so ``sites`` only ever grows."""

    run: str
    sites: Annotated[list[str], Meta(max_length=limits.SOCKET_AGENTS)]
    is_live: bool
    experiments: Annotated[list[ExperimentConfig], Meta(max_length=limits.EXPERIMENTS)]
    revision: Count = 0  # Goes up with every change.
    history: list[Revision] = []  # As for ``revision_in``.
    patience_seconds: Annotated[float, Meta(gt=0)] = 60.0
    trace: bool = False
    durable: bool = False  # Every agent syncs its writes, as if it had been given --durable.
    ticket_secret: Annotated[bytes, Meta(max_length=64)] = b""  # Signs visitors' tickets.
