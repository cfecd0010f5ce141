"""The names of sites, arms and nodes: which are allowed, and which look alike."""

from collections.abc import Iterable, Iterator, Sequence
from unicodedata import normalize

from meshbandit._base import InputError, checked_name

LOOK_ALIKE = "differ only in letter case, width or spacing; if they are one, spell them alike"


def cause_of(error: Exception) -> str:
    """A library's message, which may hold a user's text, made as safe to show."""
    return ascii(str(error))[1:-1][:200].rstrip(".")


def check_name(name: str, what: str, place: str) -> None:
    """Refuse a name that breaks the rule for names, and say where it stands."""
    try:
        checked_name(name, what)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def twin_of_each(names: Iterable[str]) -> list[str]:
    """For each name, the first that differs from it at most in letter case, width or spacing."""
    seen: dict[str, str] = {}
    return [seen.setdefault(" ".join(normalize("NFKC", x).casefold().split()), x) for x in names]


def case_twins(names: Sequence[str], places: Iterable[str], what: str) -> Iterator[str]:
    """A sentence for each name that looks like an earlier one, typed in another letter case."""
    for name, place, first in zip(names, places, twin_of_each(names), strict=True):
        if first != name:
            yield (f"the {what}s {name!r} ({place}) and {first!r} {LOOK_ALIKE}")
