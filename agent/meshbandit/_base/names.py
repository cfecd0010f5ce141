"""The names of sites, arms, experiments and nodes: which are allowed, and which are the same."""

import re
from collections.abc import Iterable
from unicodedata import category, normalize

from meshbandit._base import limits
from meshbandit._base.errors import InputError

# Control characters, line and paragraph separators, the two marks that force a direction on the
# text that follows, and halves of characters, which cannot be stored or sent.
_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202d\u202e\ud800-\udfff]")

RETRY_MARK = "~retry"
"""Ends an event's id that is only there so that the event can be sent again."""


def checked_name(text: str, kind: str) -> str:
    """The canonical form of the name of a `kind` of thing, such as "site". Raises InputError.

    >>> checked_name("Zu\\u0308rich\\u00a0Nord", "site") == "Z\\u00fcrich\\u00a0Nord"
    True
    """
    name = canonical(text)
    if unfit := _UNFIT.search(name):
        cause = f"holds a line break or a control character (U+{ord(unfit[0]):04X})"
    elif all(category(character) in ("Zs", "Cf") for character in name):  # Nothing can be seen.
        raise InputError(f"the {kind} has no name")
    elif len(name) > limits.NAME_CHARACTERS:
        cause = f"is longer than {limits.NAME_CHARACTERS} characters"
    elif name != name.strip():
        cause = "has a space at its start or end"
    else:
        return name
    raise InputError(f"the {kind} name {quoted(name)} {cause}")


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
