"""Reads what OpenFeature gets for each arm. A value is kept as its JSON text.

An application asks for a flag as one type, and shows its own default for a value of any other. So
every arm has a value, and all are of one type, for as long as the experiment lasts.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from meshbandit._base import InputError, limits, listing, position_of, quoted, suggestion

_BOOLEANS = ("true", "false")
_KINDS = {
    bool: "a boolean",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
}
_LARGEST_INTEGER = 2**53  # JavaScript would read a larger one as another.
_ADVICE = """a string needs double quotes, and so the shell needs single ones: '"blue"'"""


def read_values(text: str | None, arms: Sequence[str]) -> tuple[str, ...]:
    """By arm. There are none if each arm's value is its name.

    >>> read_values("low=1, high=2.5", ["high", "low"]), read_values(None, ["false", "true"])
    (('2.5', '1.0'), ('false', 'true'))
    """
    if text is None:
        return tuple(arms) if set(arms) == set(_BOOLEANS) else ()
    try:
        _require_room(text)
        values = {arm: arm == "true" for arm in arms if arm in _BOOLEANS} | _pairs(text, arms)
        if lacking := [arm for arm in arms if arm not in values]:
            raise InputError(f"every arm needs a value, and there is none for {listing(lacking)}")
        kind = float if float in map(type, values.values()) else type(values[arms[0]])
        return tuple(_text_of(values[arm], kind, arm) for arm in arms)
    except InputError as error:
        raise InputError(f"--values: {error}") from None


def with_value(values: Sequence[str], arm: str, text: str | None) -> list[str]:
    """An experiment's values once it has a further arm, for which ``text`` was given."""
    if not values:
        if text is not None:
            raise InputError("--value is for an experiment that was started with --values")
        return []
    kind = type(json.loads(values[0]))
    if text is None and not (kind is bool and arm in _BOOLEANS):
        raise InputError(f"each arm's value is {_KINDS[kind]}; give this one's with --value")
    text = arm if text is None else text
    _require_room("".join([*values, text]))
    value, rest = _first_value(text, arm)
    if rest:
        raise InputError(f"the value of {quoted(arm)} is followed by {quoted(rest)}")
    return [*values, _text_of(value, kind, arm)]


def _pairs(text: str, arms: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    while text := text.strip():
        arm, text = _first_arm(text, arms)
        if arm in values:
            raise InputError(f"{quoted(arm)} is given more than once")
        values[arm], text = _first_value(text, arm)
        if text[:1] not in ("", ","):
            raise InputError(f"the value of {quoted(arm)} is followed by {quoted(text)}")
        text = text[1:]
    return values


def _first_arm(text: str, arms: Sequence[str]) -> tuple[str, str]:
    """An arm's name may itself hold commas and equals signs, so the longest that fits is meant."""
    signs = [each.start() for each in re.finditer("=", text[: 2 * limits.NAME_CHARACTERS])]
    if not signs:
        raise InputError(f"write it as ARM=JSON,..., as in low=5,high=10, and not {quoted(text)}")
    for sign in reversed(signs):
        if (place := position_of(text[:sign].strip(), arms)) is not None:
            return arms[place], text[sign + 1 :]
    name = text[: signs[0]].strip()
    raise InputError(f"{quoted(name)} is not an arm; {suggestion(name, arms)}")


def _first_value(text: str, arm: str) -> tuple[Any, str]:
    try:
        value, end = json.JSONDecoder().raw_decode(text := text.strip())
    except (ValueError, RecursionError):
        raise InputError(
            f"the value of {quoted(arm)} is not JSON: {quoted(text)}; {_ADVICE}"
        ) from None
    if value is None:
        raise InputError(f"the value of {quoted(arm)} is null, which no flag can be")
    return value, text[end:].strip()


def _text_of(value: Any, kind: type, arm: str) -> str:
    _require_portable(value, arm, limits.VALUE_DEPTH)
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind:
        raise InputError(
            f"a flag has one type, but the value of {quoted(arm)} is {_KINDS[type(value)]} and"
            f" another is {_KINDS[kind]}"
        )
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False).encode().decode()
    except ValueError:
        raise InputError(
            f"the value of {quoted(arm)} holds a number that is not finite, or half a character"
        ) from None


def _require_portable(value: Any, arm: str, depth: int) -> None:
    if isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        raise InputError(f"the value of {quoted(arm)} has a whole number past 2^53; use a string")
    if isinstance(value, dict | list):
        if not depth:
            raise InputError(f"the value of {quoted(arm)} is over {limits.VALUE_DEPTH} levels deep")
        for each in value.values() if isinstance(value, dict) else value:
            _require_portable(each, arm, depth - 1)


def _require_room(text: str) -> None:
    if len(text) > limits.VALUE_CHARACTERS:
        raise InputError(f"an experiment's values may have {limits.VALUE_CHARACTERS:,} characters")
