"""The names of sites, arms and nodes: which are allowed, and which look alike."""

import re
from collections.abc import Iterable, Iterator
from unicodedata import normalize

from meshbandit._base import InputError, limits

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def quoted(text: str) -> str:
    """A user's text for a message: short, and with no character that a terminal would obey."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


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


def case_twins(names: Iterable[str], places: Iterable[str], what: str) -> Iterator[str]:
    """A warning for each name that looks like an earlier one, typed in another letter case."""
    seen: dict[str, str] = {}
    for name, place in zip(names, places, strict=True):
        first = seen.setdefault(" ".join(normalize("NFKC", name).casefold().split()), name)
        if first != name:
            yield (
                f"{name!r} ({place}) and {first!r} are different {what}s, though they differ "
                "only in letter case or spacing; if they are one, spell them alike"
            )
