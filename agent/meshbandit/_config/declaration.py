"""Declares a setting once, as a field of a Struct, for flags, files, Python calls and the manual.

A field's type says what values it takes, and ``about`` says how and where it is offered.
"""

import csv
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from meshbandit._base import InputError, parse_time, suggestion, time_text

# The commands that offer a setting of a scenario as a flag.
EVERY = ("run", "coordinator", "check", "simulate")
SOCKETS = ("run", "coordinator")


def about(
    group: str,
    value: str | None,
    text: str,
    commands: tuple[str, ...] = EVERY,
    *,
    in_join: bool = False,
    has_no: bool = False,
    **bounds: Any,
) -> msgspec.Meta:
    """Describe a field. The arguments are those of ``Setting``, and then msgspec's constraints."""
    extra: dict[str, object] = {"group": group, "value": value, "commands": commands}
    extra |= {"in_join": in_join, "has_no": has_no}
    return msgspec.Meta(description=text, extra=extra, **bounds)


@dataclass(frozen=True)
class Setting:
    """One declared setting."""

    name: str
    type: Any
    default: Any
    text: str
    group: str  # Its heading in help.
    # What help calls its value; None for a switch. SECONDS and TIME also take 90s, 15m, 12h and 7d.
    # A list is written with commas if this has one, and else by repeating the flag.
    value: str | None
    commands: tuple[str, ...]
    in_join: bool  # Whether ``meshbandit.join`` takes it as a keyword.
    has_no: bool  # Whether ``--no-NAME`` turns it off. A switch is then False, others "".

    @property
    def kind(self) -> Any:
        """The type without its description and constraints."""
        return get_args(self.type)[0]

    @property
    def is_required(self) -> bool:
        return self.default is msgspec.NODEFAULT

    @property
    def is_repeated(self) -> bool:
        return get_origin(self.kind) is list and "," not in (self.value or "")

    @property
    def default_text(self) -> str:
        """The default as one would type it, or nothing if there is none to show."""
        default = self.default
        if default is None or default is False or self.is_required:
            return ""
        if isinstance(default, list):
            return ",".join(default)
        if self.value == "TIME" and default:
            return time_text(default)
        return f"{default:g}" if isinstance(default, float) else str(default)

    def convert(self, value: Any, place: str) -> Any:
        """Check a value, which may be text as typed. ``place`` starts any message."""
        if value is False and self.has_no:
            return False if self.value is None else ""
        if isinstance(value, Path):
            value = str(value)
        elif hasattr(value, "tolist"):  # A number or array of numpy's, as notebooks make them.
            value = value.tolist()
        if self.name == "range" and isinstance(value, list | tuple):
            value = ":".join(map(str, value))
        typed = self._from_text(value, place) if isinstance(value, str) else value
        try:
            return msgspec.convert(typed, self.type, strict=False, dec_hook=_as_path)
        except msgspec.ValidationError as error:
            choices = get_args(self.kind)
            is_choice = choices and isinstance(choices[0], str)
            cause = suggestion(str(value), choices) if is_choice else _in_words(str(error))
            if float in choices:
                cause = f"expected a number or {' or '.join(get_args(choices[1]))}"
            raise InputError(f"{place} cannot be {value!r:.80}: {cause}") from None

    def _from_text(self, text: str, place: str) -> Any:
        if self.is_repeated:
            return [text]
        if get_origin(self.kind) is list:
            cells = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
            return [cell.strip() for cell in cells]
        if self.value in ("SECONDS", "TIME"):
            return parse_time(text, place)
        if float in get_args(self.kind):  # A number, or a word in its place.
            with suppress(ValueError):
                return float(text)
        return text.replace("_", "") if self.kind is int and text[:1].isdigit() else text


def _as_path(kind: Any, value: Any) -> Path:
    """msgspec calls this for the one type of setting that it does not know."""
    try:
        return Path(value)
    except TypeError:
        raise TypeError("Expected a path") from None


def _in_words(message: str) -> str:
    words = {"int": "a whole number", "float": "a number", "bool": "true or false"}
    words |= {"str": "text", "array": "a list"}
    for kind, name in words.items():
        message = message.partition(", got")[0].replace(f"`{kind}`", name)
    return message[0].lower() + message[1:]


def settings_of(declared: type[msgspec.Struct]) -> dict[str, Setting]:
    """The described fields, group by group. Inherited ones come last in their group."""
    fields = msgspec.structs.fields(declared)
    settings = []
    for field in sorted(fields, key=lambda each: each.name not in declared.__annotations__):
        is_optional = get_origin(field.type) is Union
        annotated = get_args(field.type)[0] if is_optional else field.type
        if get_origin(annotated) is Annotated:
            meta, make = get_args(annotated)[1], field.default_factory
            default = field.default if make is msgspec.NODEFAULT else make()
            settings.append(Setting(field.name, annotated, default, meta.description, **meta.extra))
    groups = [each.group for each in settings]
    return {each.name: each for each in sorted(settings, key=lambda each: groups.index(each.group))}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_companions(given: Collection[str], needs: Mapping[str, tuple[str, ...]]) -> None:
    """Refuse a setting that would have no effect, because none of those it needs is given."""
    for name, needed in needs.items():
        if name in given and not any(each in given for each in needed):
            raise InputError(f"{flag(name)} is used only with {' or '.join(map(flag, needed))}")
