"""Reads settings from flags and scenario files, and writes them back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from meshbandit._base import InputError, suggestion
from meshbandit._config import flag
from meshbandit_coordinator._settings.mesh import TABLES
from meshbandit_coordinator._settings.scenario import FORMAT, SETTINGS, Scenario

_MOST_BYTES = 4 * 2**20
_PATHS = (*TABLES, "out", "state")
_OF_THIS_RUN = ("out", "state", "durable")  # A repeat must not land on the same folders.


def load_scenario(path: Path | None, flags: Mapping[str, Any], format: int = FORMAT) -> Scenario:
    """The file's settings, if there is one, overridden by those flags that are not None.

    ``format`` is for flags that were read from a file elsewhere.
    """
    _require_known(format, "")
    given = {}
    for name, value in flags.items():
        if name not in SETTINGS:
            raise InputError(f"there is no setting {name!r}; {suggestion(name, SETTINGS)}")
        if value is not None:
            given[name] = SETTINGS[name].convert(value, flag(name))
    stored, format = ({}, format) if path is None else _read(path)
    if given.keys() & set(TABLES):
        stored = {name: value for name, value in stored.items() if name not in TABLES}
    settings = {
        name: value
        for name, value in (stored | given).items()
        if value is not False or SETTINGS[name].has_no  # Any other switch is off unless given.
    }
    return Scenario.of(settings, {}, format)


def _read(path: Path) -> tuple[dict[str, Any], int]:
    import tomllib  # Most commands have no file.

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
        hint = "; give a table with --means or --rewards" if path.suffix in (".csv", ".tsv") else ""
        raise InputError(f"{path}: not a TOML scenario file: {error}{hint}") from None
    if not text.strip():  # As a failed download leaves it. It would play the built-in scenario.
        raise InputError(f"{path}: the scenario file is empty")
    _require_known(format := document.pop("format", FORMAT), f"{path}: ")
    settings: dict[str, Any] = {}
    for key, value in document.items():
        name, place = key.replace("-", "_"), f"{path}{_line_of(key, text)}"
        if name not in SETTINGS:
            known = [each.replace("_", "-") for each in SETTINGS]
            raise InputError(f"{place}: unknown key {key!r}; {suggestion(key.lower(), known)}")
        if name in settings:
            raise InputError(f"{place}: {key} is set twice")
        settings[name] = SETTINGS[name].convert(value, f"{place}: {key}")
    if format < FORMAT:
        from meshbandit._storage.migrations import convert_scenario

        settings = convert_scenario(settings)
    anchored = {name: _anchored(name, value, path.parent) for name, value in settings.items()}
    return anchored, int(format)


def _require_known(format: object, place: str) -> None:
    if format not in range(1, FORMAT + 1):
        raise InputError(f"{place}this release reads the scenario formats 1 to {FORMAT} only")


def _line_of(key: str, text: str) -> str:
    keys = [line.partition("=")[0].strip(" \t\"'[]") for line in text.splitlines()]
    return f", line {keys.index(key) + 1}" if key in keys else ""


def _anchored(name: str, value: Any, folder: Path) -> Any:
    """A setting with any path in it taken as relative to ``folder``."""
    is_file = name == "weights" and value not in ("equal", "traffic")
    if name == "topology":
        from meshbandit_coordinator._graphs import is_generated  # It loads numpy.

        is_file = not is_generated(value)
    if (name in _PATHS and value) or is_file:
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
    mesh = scenario.mesh
    shaping = {
        **scenario.defaults,
        "seed": mesh.seed,
        "horizon": None if mesh.live else mesh.horizon,
    }
    settings = {**shaping, "policy": None, **scenario.given}  # A result names its own policies.
    return {
        name: _anchored(name, settings[name], Path.cwd())
        for name in SETTINGS
        if settings.get(name) is not None and name not in _OF_THIS_RUN
    }


def scenario_text(settings: Mapping[str, Any]) -> str:
    keyed = {name.replace("_", "-"): value for name, value in settings.items()}
    return msgspec.toml.encode({"format": FORMAT, **keyed}).decode()
