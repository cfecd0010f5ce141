"""The names of sites, arms and nodes: which are allowed, and when two are the same."""

import re
from collections.abc import Iterable, Iterator
from unicodedata import normalize

from meshbandit._base import InputError, limits

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def quoted(text: str) -> str:
    """A user's text for a message: short, and with no character that a terminal would obey."""
    return repr(text if len(text) <= 40 else text[:40] + "…")


def canonical(name: str) -> str:
    """The form in which names are compared. An accent is the same however it is encoded.

    >>> canonical("Zu\\u0308rich") == canonical("Z\\u00fcrich")
    True
    """
    return normalize("NFC", name)


def position_of(name: str, names: Iterable[str]) -> int | None:
    """Where a name stands among others. Release 0.1 could store two forms, so the exact one wins.

    >>> position_of("Zu\\u0308rich", ["Bern", "Z\\u00fcrich"]), position_of("bern", ["Bern"])
    (1, None)
    """
    known = list(names)
    if name not in known:
        name, known = canonical(name), [*map(canonical, known)]
    return known.index(name) if name in known else None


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
