"""The names of sites, arms and nodes: which are allowed, and which look alike."""

import re
from collections.abc import Iterable, Iterator, Sequence
from unicodedata import normalize

from meshbandit._base import InputError, limits

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def quoted(text: str) -> str:
    """A user's text for a message: short, and with no character that a terminal would obey."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def cause_of(error: Exception) -> str:
    """A library's message, which may hold a user's text, made as safe to show."""
    return ascii(str(error))[1:-1][:200].rstrip(".")


def check_name(name: str, what: str, place: str) -> None:
    """Refuse a name that could not be shown or sent as it stands."""
    if not name:
        raise InputError(f"{place}: the {what} has no name")
    if len(name) > limits.NAME_CHARACTERS:
        raise InputError(
            f"{place}: the {what} name {quoted(name)} is longer than "
            f"{limits.NAME_CHARACTERS} characters"
        )
    if _CONTROL_CHARACTER.search(name):
        raise InputError(
            f"{place}: the {what} name {quoted(name)} holds a line break or a control character"
        )


def twin_of_each(names: Iterable[str]) -> list[str]:
    """For each name, the first that differs from it at most in letter case or spacing."""
    seen: dict[str, str] = {}
    return [seen.setdefault(" ".join(normalize("NFKC", x).casefold().split()), x) for x in names]


def case_twins(names: Sequence[str], places: Iterable[str], what: str) -> Iterator[str]:
    """A sentence for each name that looks like an earlier one, typed in another letter case."""
    for name, place, first in zip(names, places, twin_of_each(names), strict=True):
        if first != name:
            yield (
                f"{name!r} ({place}) and {first!r} are different {what}s, though they differ "
                "only in letter case or spacing; if they are one, spell them alike"
            )
