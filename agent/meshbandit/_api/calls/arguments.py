"""Checks the arguments of an application's calls."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from meshbandit._base import (
    InputError,
    OutOfRangeError,
    UnknownExperimentError,
    limits,
    position_of,
    suggestion,
)
from meshbandit._config import DEFAULT_EXPERIMENT

_Experiment = TypeVar("_Experiment")


def find_experiment(name: str | None, by_name: Mapping[str, _Experiment]) -> _Experiment:
    name = DEFAULT_EXPERIMENT if name is None else name
    if isinstance(name, str):
        if name in by_name:
            return by_name[name]
        if (position := position_of(name, by_name)) is not None:
            return list(by_name.values())[position]
    hint = suggestion(str(name)[: limits.NAME_CHARACTERS], by_name)
    raise UnknownExperimentError(
        f"there is no experiment {name!r:.80}; {hint if by_name else 'none has begun'}"
    )


def number_of(value: Any, what: str = "a reward") -> float:
    try:
        if isinstance(value, (str, bytes, bytearray)):
            raise TypeError
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be a number, not {value!r:.40}") from None


def check_key(key: object, what: str = "a key") -> None:
    if not (isinstance(key, str) and 0 < len(key) <= limits.KEY_CHARACTERS):
        raise InputError(
            f"{what} must be text of 1 to {limits.KEY_CHARACTERS} characters, not {key!r:.40}"
        )
    try:
        key.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} must be valid Unicode, unlike {key!r:.40}") from None


def check_context(context: object) -> None:
    if context is not None and not isinstance(context, Mapping):
        raise InputError(f"a context must be a dict of names and values, not {context!r:.40}")


def checked_event(key: str, event: str, value: float, id: str | None) -> float:
    """Gives its value as a float."""
    check_key(key)
    check_key(event, "an event's name")
    if id is not None:
        check_key(id, "an event's id")
    value = number_of(value, "an event's value")
    if not abs(value) <= limits.EVENT_VALUE:
        raise OutOfRangeError(f"an event's value must be a finite number, not {value!r}")
    return value


def arm_names(among: Iterable[str] | None) -> list[str] | None:
    if among is None:
        return None
    if isinstance(among, str | bytes) or not isinstance(among, Iterable):
        raise InputError(f"among must be a list of arms' names, not {among!r:.40}")
    return list(among)


def arm_numbers(among: Iterable[str] | None, arms: Sequence[str]) -> list[int] | None:
    if among is None:
        return None
    numbers = []
    for name in arm_names(among) or ():
        arm = position_of(name, arms) if isinstance(name, str) else None
        if arm is None:
            hint = suggestion(str(name)[: limits.NAME_CHARACTERS], arms)
            raise InputError(f"among names {name!r:.80}, which is not an arm; {hint}")
        numbers.append(arm)
    return numbers
