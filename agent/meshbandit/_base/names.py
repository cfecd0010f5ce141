"""When two names of sites, arms or nodes are the same."""

from collections.abc import Iterable
from unicodedata import normalize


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
