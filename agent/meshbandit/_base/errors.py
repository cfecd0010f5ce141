"""The errors that meshbandit raises, sorted by whose fault they are."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches


class MeshbanditError(Exception):
    """Base of every error that meshbandit raises on purpose. Its text is meant for a person."""


class InputError(MeshbanditError, ValueError):
    """A setting, a file or an argument is wrong. The command line exits with 2."""


class UnknownChoiceError(InputError):
    """A reward names a choice that this agent never made, or a key that it does not hold."""


class UnknownExperimentError(InputError):
    """A request names an experiment that this agent does not know."""


class OutOfRangeError(InputError):
    """A reward is outside the experiment's range. Its choice goes on waiting."""


class RunError(MeshbanditError):
    """A run could not start or go on. The command line exits with 1."""


class PeerError(MeshbanditError):
    """Another process sent something that breaks the protocol. It is logged and dropped."""


def blame(error: Exception) -> RunError:
    """An unexpected error, often from a user's own code, as one line that says where it arose."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    wrapped = RunError(f"{type(error).__name__}: {error}{place}")
    wrapped.__cause__ = error
    return wrapped


def listing(names: Iterable[object], most: int = 30) -> str:
    """Join names for a message, and count those that do not fit.

    >>> listing("abcd", most=2)
    'a, b and 2 more'
    """
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, thing: str) -> str:
    """A count with its noun.

    >>> counted(1, "site"), counted(1_000, "site")
    ('1 site', '1,000 sites')
    """
    return f"{count:,} {thing}" if count == 1 else f"{count:,} {thing}s"


def number(value: float | None) -> str:
    """Four significant digits, and all of them for a count.

    >>> number(0.123456), number(12345.6), number(None)
    ('0.1235', '12,346', '')
    """
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    choices = list(known)
    nearest = get_close_matches(word, choices, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {listing(choices, 60)}"
