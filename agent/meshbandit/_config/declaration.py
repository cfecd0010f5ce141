"""Declares a setting once, as a field of a Struct, for flags, files, Python calls and the manual.

A field's type says what values it takes, and ``about`` says how and where it is offered. Structs
may nest, but users see one flat list of names. ``from_values`` and ``values_of`` translate.
"""

import csv
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from meshbandit._base import InputError, parse_time, suggestion, time_text

# The commands that offer a setting of a scenario as a flag.
EVERY = ("run", "coordinator", "check", "simulate")
SOCKETS = ("run", "coordinator")

# In the order in which help shows them.
_HEADINGS = (
    *("Joining", "Sites and arms", "Rewards", "Metrics", "Run"),
    *("Policy", "Live", "Recovery", "Simulation"),
)

Declared = TypeVar("Declared", bound=msgspec.Struct)


def about(
    heading: str, value: str | None, text: str, commands: tuple[str, ...] = EVERY, **more: Any
) -> msgspec.Meta:
    """Describe a field. The keywords are those of ``Setting``, and msgspec's constraints."""
    extra = {name: more.pop(name) for name in Setting.__dataclass_fields__ if name in more}
    extra |= {"heading": heading, "value": value, "commands": commands}
    return msgspec.Meta(description=text, extra=extra, **more)


@dataclass(frozen=True)
class Setting:
    """One declared setting."""

    name: str  # That of its field, unless ``about`` gives another.
    type: Any
    default: Any
    text: str
    heading: str
    # What help calls its value; None for a switch. SECONDS and TIME also take 90s, 15m, 12h and 7d.
    # A list is written with commas if this has one, and else by repeating the flag.
    value: str | None
    commands: tuple[str, ...]
    needs: tuple[str, ...] = ()  # It has no effect, and is refused, unless one of these is given.
    by_use: bool = False  # Its default depends on the use. The field's is for all other uses.
    is_usual: bool = False  # ``experiment start --help`` shows it first.
    is_rare: bool = False  # ``experiment start --help`` leaves it out.
    in_join: bool = False  # Whether ``meshbandit.join`` takes it as a keyword.
    has_no: bool = False  # Whether ``--no-NAME`` turns it off. A switch is then False, others "".
    none_as: str | None = None  # The word that a user writes for None.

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
        if default is None or default is False or self.is_required or self.by_use:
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
        if isinstance(value, str) and value == self.none_as:
            return value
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
            elif self.none_as:
                cause += f" or {self.none_as}"
            raise InputError(f"{place} cannot be {value!r:.80}: {cause}") from None

    def _from_text(self, text: str, place: str) -> Any:
        if self.is_repeated:
            return [text]
        if get_origin(self.kind) is list:
            cells = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
            return [cell.strip() for cell in cells]
        if self.value in ("SECONDS", "TIME"):
            return parse_time(text, place)
        if self.value == "SHARE" and text.endswith("%"):
            with suppress(ValueError):
                return float(text[:-1]) / 100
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


@cache
def _fields(declared: type[msgspec.Struct]) -> dict[str, Setting | type[msgspec.Struct]]:
    """The fields that are settings or nested Structs. Inherited ones come last."""
    fields = msgspec.structs.fields(declared)
    found: dict[str, Setting | type[msgspec.Struct]] = {}
    for field in sorted(fields, key=lambda each: each.name not in declared.__annotations__):
        is_optional = get_origin(field.type) is Union
        kind = get_args(field.type)[0] if is_optional else field.type
        if isinstance(kind, type(msgspec.Struct)):
            found[field.name] = field.type
        elif get_origin(kind) is Annotated and (meta := get_args(kind)[1]).extra:
            make = field.default_factory
            default = field.default if make is msgspec.NODEFAULT else make()
            described = {"name": field.name, "text": meta.description, **meta.extra}
            found[field.name] = Setting(type=kind, default=default, **described)
    return found


def _settings(declared: type[msgspec.Struct]) -> Iterator[Setting]:
    for each in _fields(declared).values():
        yield from [each] if isinstance(each, Setting) else _settings(each)


def settings_of(declared: type[msgspec.Struct]) -> dict[str, Setting]:
    """The settings of a Struct and of those nested in it, by name and in the order of help."""
    ordered = sorted(_settings(declared), key=lambda each: _HEADINGS.index(each.heading))
    return {each.name: each for each in ordered}


def from_values(declared: type[Declared], values: Mapping[str, Any], **others: Any) -> Declared:
    """A Struct with those of these settings that it declares. ``others`` are its other fields."""
    fields: dict[str, Any] = {}
    for field, each in _fields(declared).items():
        if field in others:
            continue
        if not isinstance(each, Setting):
            fields[field] = from_values(each, values)
        elif each.name in values:
            fields[field] = None if values[each.name] == each.none_as else values[each.name]
    return declared(**fields, **others)


def values_of(struct: msgspec.Struct) -> dict[str, Any]:
    """The settings in a Struct and in those nested in it, as a user would give them."""
    values = {}
    for field, each in _fields(type(struct)).items():
        value = getattr(struct, field)
        if isinstance(each, Setting):
            values[each.name] = each.none_as if value is None else value
        else:
            values |= values_of(value)
    return values


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_companions(
    given: Collection[str], settings: Mapping[str, Setting], more: Mapping[str, tuple[str, ...]]
) -> None:
    """Refuse a setting that would have no effect, because none of those it needs is given.

    ``more`` has the needs that hold for this command alone.
    """
    for name, setting in settings.items():
        needed = more.get(name, setting.needs)
        if name in given and needed and not any(each in given for each in needed):
            words = (flag(each) if each in settings else each for each in needed)
            raise InputError(f"{flag(name)} is used only with {' or '.join(words)}")
