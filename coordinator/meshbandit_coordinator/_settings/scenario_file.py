"""Reads settings from flags and scenario files, and writes them back."""

import csv
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec

from meshbandit._base import InputError, suggestion
from meshbandit_coordinator._settings.scenario import FORMAT, Scenario, flag

_MOST_BYTES = 4 * 2**20
_PATHS = ("means", "rewards", "out", "state")
_NAME_LISTS = ("sites", "arm_names", "columns")
_OF_THIS_RUN = ("out", "state", "durable")  # A repeat must not land on the same folders.


@dataclass(frozen=True)
class Setting:
    name: str
    type: Any
    default: Any
    text: str
    group: str
    value: str | None  # What to call its value in help. None for a switch.
    commands: tuple[str, ...]


def _setting(field: msgspec.structs.FieldInfo) -> Setting:
    annotated = field.type if get_origin(field.type) is Annotated else get_args(field.type)[0]
    meta = get_args(annotated)[1]
    default = getattr(Scenario(), field.name)
    return Setting(field.name, annotated, default, meta.description, **meta.extra)


SETTINGS = {each.name: _setting(each) for each in msgspec.structs.fields(Scenario)[:-1]}


def load_scenario(path: Path | None, flags: Mapping[str, Any]) -> Scenario:
    """The file's settings, if there is one, overridden by those flags that are not None."""
    given = {}
    for name, value in flags.items():
        if name not in SETTINGS:
            raise InputError(f"there is no setting {name!r}; {suggestion(name, SETTINGS)}")
        if value is not None:
            given[name] = convert(name, value, flag(name))
    stored = {} if path is None else _read(path)
    if given.keys() & {"means", "rewards"}:
        stored = {name: value for name, value in stored.items() if name not in ("means", "rewards")}
    settings = stored | given
    named = frozenset(name for name, value in settings.items() if value is not False)
    return Scenario(**settings, given=named)


def convert(name: str, value: Any, place: str) -> Any:
    """Check one setting's value, which may be text as typed. ``place`` starts any message."""
    if isinstance(value, Path):
        value = str(value)
    elif hasattr(value, "tolist"):  # A number or array of numpy's, as notebooks make them.
        value = value.tolist()
    if name in _NAME_LISTS and isinstance(value, str):
        value = [
            each.strip()
            for each in next(csv.reader([value.replace("\n", " ")], skipinitialspace=True), [])
        ]
    elif name == "policy" and isinstance(value, str):
        value = [value]
    elif name == "range" and isinstance(value, list | tuple):
        value = ":".join(map(str, value))
    setting = SETTINGS[name]
    typed = (
        value.replace("_", "")
        if isinstance(value, str) and value[:1].isdigit() and get_args(setting.type)[0] is int
        else value
    )
    try:
        return msgspec.convert(typed, setting.type, strict=False)
    except msgspec.ValidationError as error:
        choices = get_args(get_args(setting.type)[0])
        is_choice = choices and isinstance(choices[0], str)
        cause = suggestion(str(value), choices) if is_choice else _in_words(str(error))
        raise InputError(f"{place} cannot be {value!r:.80}: {cause}") from None


def _in_words(message: str) -> str:
    words = {"int": "a whole number", "float": "a number", "bool": "true or false"}
    words |= {"str": "text", "array": "a list"}
    for kind, name in words.items():
        message = message.partition(", got")[0].replace(f"`{kind}`", name)
    return message[0].lower() + message[1:]


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: a scenario file may have at most {_MOST_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: a scenario file must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; give a table with --means or --rewards" * (path.suffix in (".csv", ".tsv"))
        raise InputError(f"{path}: not a TOML scenario file: {error}{hint}") from None
    if not text.strip():  # As a failed download leaves it. It would play the built-in scenario.
        raise InputError(f"{path}: the scenario file is empty")
    if document.pop("format", FORMAT) != FORMAT:
        raise InputError(f"{path}: this release reads scenario format {FORMAT} only")
    settings: dict[str, Any] = {}
    for key, value in document.items():
        name, place = key.replace("-", "_"), f"{path}{_line_of(key, text)}"
        if name not in SETTINGS:
            known = [each.replace("_", "-") for each in SETTINGS]
            raise InputError(f"{place}: unknown key {key!r}; {suggestion(key.lower(), known)}")
        if name in settings:
            raise InputError(f"{place}: {key} is set twice")
        settings[name] = convert(name, value, f"{place}: {key}")
    return {name: _anchored(name, value, path.parent) for name, value in settings.items()}


def _line_of(key: str, text: str) -> str:
    keys = [line.partition("=")[0].strip(" \t\"'[]") for line in text.splitlines()]
    return f", line {keys.index(key) + 1}" if key in keys else ""


def _anchored(name: str, value: Any, folder: Path) -> Any:
    """A setting with any path in it taken as relative to ``folder``."""
    from meshbandit_coordinator._graphs import is_generated  # It loads numpy.

    if name in _PATHS or (name == "topology" and not is_generated(value)):
        return str(folder / Path(value).expanduser())
    if name == "policy":
        return [_anchored("pull", spec, folder) for spec in value]
    if name == "pull":
        module, colon, rest = value.partition(":")
        for file in (folder / module, folder / f"{module}.py"):
            if colon and file.suffix == ".py" and file.is_file():
                return f"{file}:{rest}"
    return value


def resolved_settings(scenario: Scenario) -> dict[str, Any]:
    """What repeats a run from any folder: all that was given, and the defaults that shape it."""
    names = scenario.given | {"seed"} | (set() if scenario.live else {"horizon"})
    return {
        name: _anchored(name, getattr(scenario, name), Path.cwd())
        for name in SETTINGS
        if name in names and name not in _OF_THIS_RUN
    }


def scenario_text(settings: Mapping[str, Any]) -> str:
    keyed = {name.replace("_", "-"): value for name, value in settings.items()}
    return msgspec.toml.encode({"format": FORMAT, **keyed}).decode()
