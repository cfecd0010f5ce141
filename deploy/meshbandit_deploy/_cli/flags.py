"""Gives a command the scenario's settings as flags, from their one declaration."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from meshbandit_coordinator._settings import SETTINGS, Setting, flag

Command = TypeVar("Command", bound=Callable[..., None])


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Replace a command's ``**settings`` by the named flags, or by all that are meant for it.

    Values arrive as typed, or None, so that flags and scenario files go through the same checks.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        chosen = names or [
            name for name, each in SETTINGS.items() if command.__name__ in each.commands
        ]
        added = [_parameter(SETTINGS[name]) for name in chosen]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return command

    return decorate


def default_text(setting: Setting) -> str:
    default = setting.default
    if default is None or default is False:
        return ""
    if isinstance(default, list):
        return ",".join(default)
    return f"{default:g}" if isinstance(default, float) else str(default)


def _parameter(setting: Setting) -> inspect.Parameter:
    default = default_text(setting)
    option = typer.Option(
        flag(setting.name),
        help=setting.text.replace("[", "\\[") + (f" Default: {default}." if default else ""),
        metavar=setting.value,
        rich_help_panel=setting.group,
        show_default=False,
    )
    kind: Any = bool if setting.value is None else list[str] if setting.name == "policy" else str
    return inspect.Parameter(
        setting.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )
